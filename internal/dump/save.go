package dump

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/scheduler"
)

const suffix = ".tar.gz"

// A Draft is an archive's private file, which gets its name only when it is whole.
type Draft struct {
	file *os.File
	// partial is the file's name until it is whole. Where the filesystem allows, it has none while it is being
	// written, so that a kill leaves nothing.
	partial string
	unnamed bool
	path    string
	replace bool
}

// FreeName is a path in dir that no file has yet, for a dump of this run. The run may be the zero Run.
func FreeName(dir string, run scheduler.Run) string {
	stem := "berth-dump-" + cmp.Or(string(run.Job), time.Now().Format("20060102-150405"))
	path := filepath.Join(dir, stem+suffix)
	for i := 2; exists(path); i++ {
		path = filepath.Join(dir, fmt.Sprintf("%s.%d%s", stem, i, suffix))
	}
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// NewDraft fails at once if path cannot be written, or exists and is not to be replaced.
func NewDraft(path string, replace bool) (*Draft, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, exit.Usage.Errorf("%s exists, and is not a regular file", path)
	} else if err == nil && !replace {
		return nil, exit.Usage.Wrap(alreadyExists(path))
	}
	partial := filepath.Join(filepath.Dir(path), ".berth-dump-"+rand.Text()+".partial")
	file, err := os.OpenFile(filepath.Dir(path), os.O_RDWR|unix.O_TMPFILE, 0o600)
	unnamed := err == nil
	if !unnamed {
		file, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil, exit.Usage.Wrap(cannotWrite(path, err))
	} else if err != nil {
		return nil, cannotWrite(path, err)
	}
	return &Draft{file, partial, unnamed, path, replace}, nil
}

func alreadyExists(path string) error {
	return exit.Hint(fmt.Errorf("%s: %w", path, fs.ErrExist), "choose another name, or replace it with --force")
}

func cannotWrite(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Discard removes what is left of the draft. Call it after Save too.
func (f *Draft) Discard() {
	f.file.Close()
	_ = os.Remove(f.partial)
}

// Save writes the dump and gives it its name.
func (f *Draft) Save(ctx context.Context, d Dump) (Result, error) {
	result, err := d.Write(ctx, f.file, TopFolder(f.path), filepath.Dir(f.path))
	if err == nil && f.unnamed {
		err = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.file.Fd()), unix.AT_FDCWD, f.partial, unix.AT_SYMLINK_FOLLOW)
	}
	// A network filesystem may report a full disk only on closing.
	if err := cmp.Or(err, f.file.Close()); err != nil {
		return result, cannotWrite(f.path, err)
	}
	// Only link refuses to replace a file on every filesystem. Where there are no links, a look must do.
	if !f.replace && os.Link(f.partial, f.path) == nil {
		return result, nil
	}
	if !f.replace && exists(f.path) {
		return result, alreadyExists(f.path)
	}
	if err := os.Rename(f.partial, f.path); err != nil {
		return result, cannotWrite(f.path, err)
	}
	return result, nil
}

// TopFolder is the folder that an archive of this name unpacks to.
func TopFolder(path string) string {
	name := filepath.Base(path)
	top := strings.TrimSuffix(strings.TrimSuffix(name, suffix), ".tgz")
	if top == name { // the folder could not be made beside the file
		top += ".d"
	}
	return folderName(top)
}
