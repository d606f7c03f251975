package transfer

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"
)

// On a shared filesystem all nodes write the same files at once. Each therefore writes under a name of its own and
// renames, and takes a folder that another has just made as its own.

const (
	ownerBits fs.FileMode = 0o700
	// writeSize is several SFTP packets, which then travel together.
	writeSize = 512 << 10
)

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeSize) }}

func temporaryName() string { return ".berth-" + rand.Text()[:16] + ".part" }

func (p placement) failed(err error) error {
	if err == nil || errors.Is(err, errCutShort) {
		return err
	}
	return fmt.Errorf("write %q: %w", path.Clean(p.target), reason(err))
}

// inside makes a change in a folder that may be closed for a moment. Each node that finishes the same copy makes a
// read-only folder so again, some filesystems show a new folder before they have given it to its owner, and another
// copy's draft may take the place of one that is still empty.
func (u *unpacker) inside(f *folder, change func() error) error {
	const tries, pause = 100, 10 * time.Millisecond
	err := change()
	for try := 0; try < tries && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)); try++ {
		if !f.Mode.IsDir() || f.Mode&ownerBits == ownerBits || u.to.Chmod(f.target, f.Mode|ownerBits) != nil {
			time.Sleep(pause)
		}
		err = change()
	}
	return err
}

func (u *unpacker) makeRoot() error {
	if err := u.inside(u.folders["."], func() error { return u.to.MkdirAll(u.root) }); err != nil {
		return fmt.Errorf("make the folder %q: %w", path.Clean(u.root), reason(err))
	}
	u.alone = u.alone || u.to.isLocal(u.root)
	return nil
}

func (u *unpacker) makeFolder(p placement) error {
	f := &folder{placement: p}
	u.folders[p.Path] = f
	if p.isSource {
		return nil
	}
	u.ordered = append(u.ordered, f)
	if u.alone && u.isNew(p) {
		return u.beginDraft(f)
	}
	return p.failed(u.inside(p.parent, func() error {
		err := u.to.Mkdir(p.target)
		if f.fresh = err == nil; !f.fresh {
			info, missing := u.to.Lstat(p.target)
			if missing == nil && info.Mode().Type() == fs.ModeSymlink {
				_ = u.to.Remove(p.target)
				_ = u.to.Mkdir(p.target)
				info, missing = u.to.Lstat(p.target)
			}
			if missing != nil {
				return err
			} else if !info.IsDir() {
				return errors.New("it exists and is not a folder")
			}
		}
		// A folder that is somebody else's keeps its mode.
		_ = u.to.Chmod(p.target, p.Mode|ownerBits)
		return nil
	}))
}

func (u *unpacker) isNew(p placement) bool {
	_, err := u.to.Lstat(p.target)
	return errors.Is(err, fs.ErrNotExist)
}

// replace has build make a file or link under a temporary name, and then gives it the real one.
func (u *unpacker) replace(p placement, build func(temporary string) error) error {
	if !p.parent.fresh {
		if info, err := u.to.Lstat(p.target); err == nil && info.IsDir() {
			return p.failed(errors.New("it exists and is a folder"))
		} else if err == nil && !copyable(info.Mode()) {
			return p.failed(errors.New("it exists and is not a plain file"))
		}
	}
	folder, _ := path.Split(p.target)
	temporary := folder + temporaryName()
	if p.draft != nil {
		temporary = within(p.draft.path, path.Base(p.Path))
	}
	err := build(temporary)
	if err == nil {
		err = u.to.SetTime(temporary, p.Entry)
	}
	if err == nil && p.draft == nil {
		err = u.inside(p.parent, func() error { return u.to.PosixRename(temporary, p.target) })
	}
	if err != nil {
		_ = u.to.Remove(temporary)
	}
	return p.failed(err)
}

func (u *unpacker) writeFile(p placement, content io.Reader) error {
	return u.replace(p, func(temporary string) error {
		var file writableFile
		err := u.inside(p.parent, func() (err error) {
			file, err = u.to.CreateFile(temporary)
			return err
		})
		if err != nil {
			return err
		}
		if err = file.Chmod(p.Mode); err == nil {
			err = fill(file, content)
		}
		return errors.Join(err, file.Close())
	})
}

func fill(file io.Writer, content io.Reader) error {
	if small, ok := content.(io.WriterTo); ok {
		_, err := small.WriteTo(file)
		return err
	}
	buffer := writeBuffers.Get().(*bufio.Writer)
	defer writeBuffers.Put(buffer)
	buffer.Reset(struct{ io.Writer }{file}) // hides the file's ReadFrom, which would bypass the buffer
	if _, err := buffer.ReadFrom(content); err != nil {
		return err
	}
	return buffer.Flush()
}

// finish makes the links, and then gives the folders their modes and times, the deepest first.
func (u *unpacker) finish() error {
	for _, link := range u.links {
		if now, err := u.to.ReadLink(link.target); link.isSource || err == nil && now == link.Link {
			continue
		}
		err := u.replace(link, func(temporary string) error {
			return u.inside(link.parent, func() error { return u.to.Symlink(link.Link, temporary) })
		})
		if err != nil {
			return err
		}
	}
	for _, f := range slices.Backward(u.ordered) {
		err := u.to.SetTime(f.target, f.Entry)
		if err == nil && f.Mode&ownerBits != ownerBits {
			err = u.to.Chmod(f.target, f.Mode)
		}
		if err != nil && (f.fresh || !errors.Is(err, fs.ErrPermission)) {
			return f.failed(err)
		}
	}
	return nil
}
