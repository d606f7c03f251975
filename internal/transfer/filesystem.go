package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A filesystem is one end of a copy.
type filesystem interface {
	Lstat(path string) (fs.FileInfo, error)
	ReadLink(path string) (string, error)
	// RealPath is absolute and has no links.
	RealPath(path string) (string, error)
	Glob(pattern string) ([]string, error)
	Names(folder string) ([]string, error)
	OpenFile(path string) (readableFile, error)

	// CreateFile fails if the name is taken.
	CreateFile(path string) (writableFile, error)
	MkdirAll(path string) error
	Mkdir(path string) error
	Symlink(target, path string) error
	PosixRename(from, to string) error
	Remove(path string) error
	Chmod(path string, mode fs.FileMode) error
	SetTime(path string, e Entry) error

	// originOf and isOrigin, at the two ends, find out that a destination is its own source.
	originOf(realPath string) origin
	isOrigin(realPath string, of origin) bool
	// isLocal reports whether a folder is known to be on storage of its machine alone.
	isLocal(folder string) bool
	// writers is how many small files are best written at once.
	writers() int
}

type readableFile interface {
	io.ReaderAt
	io.Closer
	Stat() (fs.FileInfo, error)
}

type writableFile interface {
	io.WriteCloser
	Chmod(fs.FileMode) error
}

func describe(path string, info fs.FileInfo) Entry {
	e := Entry{Source: path, Mode: keptMode(info.Mode()), ModTime: info.ModTime()}
	if e.Mode.IsRegular() {
		e.Size = info.Size()
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		e.Inode, e.Changed = stat.Ino, time.Unix(stat.Ctim.Unix())
	}
	return e
}

// reason is an error without the path and the call, which differ between filesystems and may name a temporary file.
func reason(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// disk is this machine's filesystem.
type disk struct{}

// Lstat first has a network filesystem ask its server: it caches attributes for up to a minute.
func (disk) Lstat(path string) (fs.FileInfo, error) {
	_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &unix.Statx_t{})
	return os.Lstat(path)
}

func (disk) RealPath(path string) (string, error) { return filepath.EvalSymlinks(path) }

func (disk) Names(folder string) ([]string, error) {
	file, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

func (disk) OpenFile(path string) (readableFile, error) { return open(path, unix.O_RDONLY) }

func (disk) CreateFile(path string) (writableFile, error) {
	return open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
}

// open saves the five system calls in which os.OpenFile finds out that a file cannot be polled.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}

// SetTime sets both times, because some FUSE filesystems ignore a call that sets one.
func (disk) SetTime(path string, e Entry) error {
	modified := unix.Timespec{Sec: e.ModTime.Unix(), Nsec: int64(e.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// PosixRename does without the look-up that os.Rename makes first.
func (disk) PosixRename(from, to string) error { return unix.Rename(from, to) }

func (disk) ReadLink(path string) (string, error)      { return os.Readlink(path) }
func (disk) Glob(pattern string) ([]string, error)     { return filepath.Glob(pattern) }
func (disk) MkdirAll(path string) error                { return os.MkdirAll(path, 0o777) }
func (disk) Mkdir(path string) error                   { return os.Mkdir(path, 0o700) }
func (disk) Symlink(target, path string) error         { return os.Symlink(target, path) }
func (disk) Remove(path string) error                  { return os.Remove(path) }
func (disk) Chmod(path string, mode fs.FileMode) error { return os.Chmod(path, mode) }
func (disk) writers() int                              { return 4 }
