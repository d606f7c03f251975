package stage

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/transfer"
)

// list is the environment as it is to be on a node.
func (l Layout) list(ctx context.Context) (*transfer.Archive, error) {
	var sources []transfer.Source
	for _, root := range l.Roots {
		sources = append(sources, transfer.Source{Path: root.Path, Name: root.Name, Filter: func(e *transfer.Entry) bool {
			return l.adapt(root, e)
		}})
	}
	archive, err := transfer.Scan(ctx, sources...)
	if err != nil {
		return nil, err
	}
	// Python compiles into the copy, berth edits its scripts, and in the end it is deleted.
	for i, e := range archive.Entries {
		if archive.Entries[i].Mode |= 0o600; e.Mode.IsDir() {
			archive.Entries[i].Mode |= 0o700
		}
	}
	return archive, archive.Missed()
}

func (l Layout) adapt(root Root, e *transfer.Entry) bool {
	below := strings.TrimPrefix(e.Path, root.Name+"/")
	const othersRead = 0o004
	switch {
	case isCompiled(e.Path) && e.Mode.IsRegular() && filepath.Ext(below) != ".pyc": // one that is being written
		return false
	case isCompiled(e.Path) && isSeldomRead(below):
		return false
	case root.Venv && !root.copies(below) && e.Mode.IsRegular(): // the files of a project that is its own venv
		return false
	case e.Mode.Type() == fs.ModeSymlink:
		e.Link = l.relink(root, below, e)
	case !root.copies(below), e.Mode.IsRegular() && isSeldomRead(below),
		e.Mode&othersRead == 0 && unix.Access(e.Source, unix.R_OK) != nil:
		e.Mode, e.Link, e.Size = fs.ModeSymlink, e.Source, 0
	}
	return true
}

// relink keeps a link within the environment within the copy, and one that leaves it on its target.
func (l Layout) relink(root Root, below string, e *transfer.Entry) string {
	target := e.Link
	if !filepath.IsAbs(target) {
		if filepath.IsLocal(filepath.Join(filepath.Dir(below), target)) {
			return target
		}
		target = filepath.Join(root.Path, filepath.Dir(below), target)
	}
	resolved, _ := filepath.EvalSymlinks(e.Source)
	if other, otherBelow, ok := l.locate(resolved); ok && other.copies(otherBelow) {
		target, _ = filepath.Rel(filepath.Dir(e.Path), filepath.Join(other.Name, otherBelow))
	}
	return target
}

// isCompiled is true of Python's caches. They come and go as it runs, and it checks them against their sources.
func isCompiled(path string) bool { return strings.Contains(path+"/", "/__pycache__/") }

// digest changes with any file. It takes in the time of the inode's last change, which nobody can set back.
func digest(entries []transfer.Entry) string {
	hash := sha256.New()
	for _, e := range entries {
		if isCompiled(e.Path) {
			continue
		}
		fmt.Fprintf(hash, "%s\x00%s\x00%s\x00%d\x00", e.Source, e.Path, e.Link, e.Mode)
		if e.Mode.IsRegular() {
			fmt.Fprintln(hash, e.Size, e.Inode, e.ModTime.UnixNano(), e.Changed.UnixNano())
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// settled is false while a file could change again without changing its times, as it can where those are whole seconds.
func settled(entries []transfer.Entry, listed time.Time) bool {
	const margin = 3 * time.Second
	return !slices.ContainsFunc(entries, func(e transfer.Entry) bool {
		return e.Mode.IsRegular() && !isCompiled(e.Path) && e.Changed.Nanosecond() == 0 && listed.Sub(e.Changed) < margin
	})
}

// witness is equal on two nodes if their paths lead to the same environment, and not to one each.
func (l Layout) witness() string {
	var seen strings.Builder
	for _, root := range l.Roots {
		packages, _ := fs.Glob(os.DirFS(root.Path), "lib/python*/site-packages")
		for _, name := range append(packages, "bin") {
			if info, err := os.Stat(filepath.Join(root.Path, name)); err == nil {
				stat := info.Sys().(*syscall.Stat_t)
				fmt.Fprintln(&seen, name, stat.Ino, stat.Ctim)
			}
		}
	}
	return seen.String()
}
