package stage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/internal/transfer"
)

// A copy's users hold a shared lock on its folder, which ends with their processes. Whoever gets the exclusive lock
// may delete it. A copy outlives its users only if it has a seal, whose time is that of its last use.

const (
	slotPrefix = "berth-env-"
	sealFile   = "seal.json"
	// A user's sealed copies on a node are bounded in number and in age.
	keptCopies = 2
	keptTime   = 7 * 24 * time.Hour
)

// usualFolders are searched by every agent. A copy that lies elsewhere has a link in the first.
var usualFolders = []string{"/tmp", "/var/tmp"}

type seal struct {
	Host string `json:"host"`
	// Original and Copy are digests.
	Original string `json:"original"`
	Copy     string `json:"copy"`
}

// A slot is the folder of one copy.
type slot struct {
	path string
	lock *os.File
}

func newSlot(folder string) (*slot, error) {
	for {
		path := filepath.Join(folder, fmt.Sprintf("%s%016x", slotPrefix, rand.Uint64()))
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		s, err := hold(path, unix.LOCK_SH)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) { // a sweep came in between
			continue
		}
		if err == nil && !slices.Contains(usualFolders, folder) {
			_ = os.Symlink(path, pointerTo(path)) // without it, only jobs that use this folder find the copy
		}
		return s, err
	}
}

func pointerTo(path string) string { return filepath.Join(usualFolders[0], filepath.Base(path)) }

func hold(path string, how int) (*slot, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(lock.Fd()), how|unix.LOCK_NB); err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return &slot{path, lock}, nil
}

func (s *slot) release() {
	markUsed(s.path)
	s.lock.Close()
	sweep([]string{filepath.Dir(s.path)})
}

func markUsed(path string) { _ = os.Chtimes(filepath.Join(path, sealFile), time.Time{}, time.Now()) }

func (s *slot) digest(ctx context.Context) (string, error) {
	archive, err := transfer.Scan(ctx, transfer.Source{Path: s.path, Name: ".", Filter: func(e *transfer.Entry) bool {
		return e.Path != sealFile && !isCompiled(e.Path)
	}})
	if err != nil {
		return "", err
	}
	return digest(archive.Entries), nil
}

func (s *slot) seal(ctx context.Context, original string) error {
	own, err := s.digest(ctx)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	content, _ := json.Marshal(seal{host, original, own})
	return os.WriteFile(filepath.Join(s.path, sealFile), content, 0o600)
}

// A found is a copy of this user's. One without a seal was last used at the zero time.
type found struct {
	path string
	seal
	used time.Time
}

// find lists the copies in these folders, the last used first.
func find(folders []string) []found {
	var all []found
	for _, folder := range folders {
		if !filepath.IsAbs(folder) {
			continue
		}
		names, _ := fs.Glob(os.DirFS(folder), slotPrefix+"*")
		for _, name := range names {
			path, ok := ownFolder(filepath.Join(folder, name))
			if !ok || slices.ContainsFunc(all, func(other found) bool { return filepath.Base(other.path) == name }) {
				continue
			}
			f := found{path: path}
			content, _ := os.ReadFile(filepath.Join(path, sealFile))
			if info, err := os.Stat(filepath.Join(path, sealFile)); err == nil && json.Unmarshal(content, &f.seal) == nil {
				f.used = info.ModTime()
			}
			all = append(all, f)
		}
	}
	slices.SortFunc(all, func(a, b found) int { return b.used.Compare(a.used) })
	return all
}

// ownFolder follows a link of this user's, and removes one that leads nowhere. What is another user's, or merely
// has a name like a copy's, is left alone.
func ownFolder(path string) (string, bool) {
	info, err := os.Lstat(path)
	if err != nil || !owner.IsUser(info) || !slotName().MatchString(info.Name()) {
		return "", false
	}
	target, err := os.Readlink(path)
	if err != nil || path != pointerTo(target) || target == path {
		return path, info.IsDir()
	}
	if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(path)
	}
	return ownFolder(target)
}

var slotName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + slotPrefix + `[0-9a-f]{16}$`) })

// reuse holds a copy of the original, if there is one that nothing has changed: not a program that installed a
// package into it, and not the system's cleaner of old temporary files.
func reuse(ctx context.Context, folders []string, original string) *slot {
	host, _ := os.Hostname()
	for _, f := range find(folders) {
		if f.Original != original || f.Host != host {
			continue
		}
		s, err := hold(f.path, unix.LOCK_SH)
		if err != nil {
			continue
		}
		now, err := s.digest(ctx)
		if now == f.Copy {
			markUsed(s.path)
			return s
		} else if err == nil {
			_ = os.Remove(filepath.Join(s.path, sealFile))
		}
		s.lock.Close()
	}
	return nil
}

// Sweep deletes this user's copies that nobody uses and that are not worth keeping.
func Sweep() { sweep(nil) }

func sweep(folders []string) {
	kept := map[string]int{}
	for _, f := range find(slices.Concat(folders, usualFolders)) {
		if kept[f.Host]++; kept[f.Host] <= keptCopies && time.Since(f.used) < keptTime {
			continue
		}
		if s, err := hold(f.path, unix.LOCK_EX); err == nil {
			_ = os.Remove(filepath.Join(s.path, sealFile))
			if os.RemoveAll(s.path) == nil { // or else the next sweep tries again
				_ = os.Remove(pointerTo(s.path))
			}
			s.lock.Close()
		}
	}
}
