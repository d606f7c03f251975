package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
)

// A draft is a new folder under a temporary name, while the small files that directly follow it in the stream are
// written. They take their own names at once, so one rename stands for those of them all, which are a quarter of a
// small file's cost.
type draft struct {
	*folder
	path string
}

// holds reports whether an entry can be written into the draft.
func (d *draft) holds(e Entry) bool {
	return d != nil && e.Mode.IsRegular() && e.Size <= chunkSize && e.Path != "" && path.Dir(e.Path) == d.Path
}

func (u *unpacker) beginDraft(f *folder) error {
	f.fresh = true
	d := &draft{f, within(f.parent.target, temporaryName())}
	if err := u.inside(f.parent, func() error { return u.to.Mkdir(d.path) }); err != nil {
		return f.failed(err)
	}
	u.draft = d
	return f.failed(u.to.Chmod(d.path, f.Mode|ownerBits))
}

// publish gives the draft, if there is one, its name. It holds only whole files, so this is right after a failure too.
func (u *unpacker) publish() error {
	d := u.draft
	if d == nil {
		return nil
	}
	u.draft = nil
	u.unwritten.Wait()
	err := u.inside(d.parent, func() error { return u.to.PosixRename(d.path, d.target) })
	if errors.Is(err, fs.ErrExist) {
		err = u.merge(d)
	}
	return d.failed(err)
}

// merge moves a draft's files into the folder that another copy has made meanwhile.
func (u *unpacker) merge(d *draft) error {
	d.fresh = false
	names, err := u.to.Names(d.path)
	for _, name := range names {
		err = cmp.Or(err, u.inside(d.folder, func() error { return u.to.PosixRename(within(d.path, name), within(d.target, name)) }))
	}
	return cmp.Or(err, u.to.Remove(d.path))
}
