package headnodes

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// A folder is all that the protocol does to the world, so that a simulation can stand in for it.
type folder interface {
	path(name string) string
	create() error
	list() ([]string, error)
	// contents returns a *DamageError for anything but a regular file of a sane size.
	contents(name string) ([]byte, error)
	modified(name string) (time.Time, error)
	touch(name string) error
	// write makes a new file and syncs it.
	write(name string, data []byte) error
	link(existing, name string) error
	remove(name string) error
	// tryLock returns nil and no error while somebody else holds the lock.
	tryLock() (unlock func(), err error)
	now() time.Time
	sleep(ctx context.Context, duration time.Duration) error
}

// disk is the real folder at this path.
type disk string

const (
	// Only the folder's mode decides who may use a registry, so the files' modes ignore the umask.
	fileMode = 0o644
	lockMode = 0o666 // on NFS, flock needs a descriptor that is open for writing
	// Whoever shares the folder can put a symbolic link or a pipe there.
	distrust = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
)

func (d disk) path(name string) string { return filepath.Join(string(d), name) }

// create is patient, because a folder that another user is making this instant is private until its chmod.
func (d disk) create() error {
	for pause := firstPause; ; pause *= 2 {
		err := makeFolder(d.path(""))
		if err == nil {
			if err = unix.Access(string(d), unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
				err = &fs.PathError{Op: "access", Path: string(d), Err: err}
			}
		}
		if !errors.Is(err, fs.ErrPermission) || pause > stuckAfter {
			return err
		}
		time.Sleep(pause)
	}
}

// makeFolder makes private folders, except below one that a group shares: setgid, and writable by the group.
func makeFolder(path string) error {
	// Unlike stat, mkdir does not trust this node's memory that a name is missing.
	err := os.Mkdir(path, 0o700)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := makeFolder(parent); err != nil {
			return err
		}
		err = os.Mkdir(path, 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	const shared = fs.ModeSetgid | 0o070
	if parent, err := os.Stat(filepath.Dir(path)); err != nil || parent.Mode()&shared != shared {
		return err
	}
	return os.Chmod(path, shared|0o700)
}

// list opens the folder anew each time, which makes NFS check its cache.
func (d disk) list() ([]string, error) {
	dir, err := os.OpenFile(string(d), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) && d.hiddenByCache() {
		return nil, &fs.PathError{Op: "open", Path: string(d), Err: syscall.ESTALE}
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// hiddenByCache reports whether the folder seems missing only because this node remembers that it once was.
func (d disk) hiddenByCache() bool {
	path := d.path("")
	if filepath.Dir(path) == path {
		return false
	}
	if info, err := os.Lstat(path); err == nil {
		return info.IsDir() // it has just appeared, or is a link to nothing
	}
	names, err := disk(filepath.Dir(path)).list()
	return errors.Is(err, syscall.ESTALE) || slices.Contains(names, filepath.Base(path))
}

func (d disk) contents(name string) ([]byte, error) {
	notRegular := &DamageError{d.path(name), errors.New("not a regular file")}
	file, err := os.OpenFile(d.path(name), os.O_RDONLY|distrust, 0)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENXIO) {
		return nil, notRegular
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, notRegular
	case info.Size() > maxFileBytes:
		return nil, &DamageError{d.path(name), errTooLarge}
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(file, maxFileBytes))
	return data.Bytes(), err
}

func (d disk) modified(name string) (time.Time, error) {
	info, err := os.Lstat(d.path(name))
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

func (d disk) newFile(name string, mode fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil {
		_ = file.Chmod(mode) // some filesystems have access lists only, and refuse this
	}
	return file, err
}

func (d disk) touch(name string) error {
	file, err := d.newFile(name, fileMode)
	if err != nil {
		return err
	}
	return file.Close()
}

func (d disk) write(name string, data []byte) error {
	file, err := d.newFile(name, fileMode)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (d disk) link(existing, name string) error { return os.Link(d.path(existing), d.path(name)) }

func (d disk) remove(name string) error {
	if err := syscall.Unlink(d.path(name)); err != nil { // os.Remove would also take a folder
		return &fs.PathError{Op: "remove", Path: d.path(name), Err: err}
	}
	return nil
}

func (d disk) tryLock() (func(), error) {
	if file, err := d.newFile(lockName, lockMode); err == nil {
		file.Close()
	}
	lock := flock.New(d.path(lockName), flock.SetFlag(os.O_RDWR|distrust))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

func (disk) now() time.Time { return time.Now() }

func (disk) sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return context.Cause(ctx)
}
