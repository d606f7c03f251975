package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
)

// Totals count what a copy brought. Links count as files.
type Totals struct {
	Files int
	Bytes int64
	// Untouched means that the destination is the source itself.
	Untouched bool
}

// An unpacker writes a stream below a root folder, and nowhere else whatever the stream holds: an entry must lie in
// a folder that the stream has made or checked, and links are made last.
type unpacker struct {
	to   filesystem
	root string
	// trusted lets the stream say that a link at the top of the destination is to be followed.
	trusted bool
	// alone means that no other writer is expected below the root, so that drafts pay.
	alone bool
	// progress hears of each part of a file that has come.
	progress func(bytes int64)

	folders map[string]*folder
	ordered []*folder
	links   []placement
	totals  Totals
	wrote   bool
	draft   *draft
	// unwritten counts the small files that wait for a writer or are with one.
	unwritten sync.WaitGroup
}

// A folder is one that the stream may write into.
type folder struct {
	placement
	// fresh is true of a folder that this copy made, where no name needs checking.
	fresh bool
}

// A placement is an entry and the place of its copy.
type placement struct {
	Entry
	parent *folder
	target string
	// isSource means that the target is the entry's own source, and must be left alone.
	isSource bool
	// draft is set if the parent is still a draft.
	draft *draft
}

type smallFile struct {
	placement
	content []byte
}

var errBroken = errors.New("the sender could not read it")

func (u *unpacker) unpack(ctx context.Context, stream io.Reader) (Totals, error) {
	u.folders = map[string]*folder{".": {placement: placement{target: u.root}}}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	small := make(chan smallFile, u.to.writers())
	defer close(small)
	for range u.to.writers() {
		go u.writeSmall(ctx, small, fail)
	}
	err := u.readAll(ctx, bufio.NewReaderSize(stream, chunkSize), small)
	u.unwritten.Wait()
	err = cmp.Or(context.Cause(ctx), err, u.publish())
	if err == nil {
		err = u.finish()
	}
	u.totals.Untouched = u.totals.Files > 0 && !u.wrote
	return u.totals, err
}

func (u *unpacker) writeSmall(ctx context.Context, small <-chan smallFile, fail context.CancelCauseFunc) {
	for file := range small {
		if ctx.Err() == nil {
			if err := u.writeFile(file.placement, bytes.NewReader(file.content)); err != nil {
				fail(err)
			}
		}
		u.unwritten.Done()
	}
}

func (u *unpacker) readAll(ctx context.Context, in *bufio.Reader, small chan<- smallFile) error {
	for first := true; ctx.Err() == nil; first = false {
		e, err := decodeEntry(in)
		if err != nil {
			return err
		}
		// The root waits for the stream, so that a sender with nothing to copy leaves no empty folder.
		if first {
			if err := u.makeRoot(); err != nil {
				return err
			}
		}
		if !u.draft.holds(e) {
			err = u.publish()
		}
		if err != nil || e.Path == "" {
			return err
		}
		p, err := u.place(e)
		if err != nil {
			return err
		}
		u.wrote = u.wrote || !p.isSource
		switch e.Mode.Type() {
		case fs.ModeDir:
			err = u.makeFolder(p)
		case fs.ModeSymlink:
			u.links = append(u.links, p)
			u.totals.Files++
		default:
			err = u.readFile(p, &content{ctx, in, e.Size, u.progress}, small)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (u *unpacker) place(e Entry) (placement, error) {
	parent := u.folders[path.Dir(e.Path)]
	if name := path.Base(e.Path); parent == nil || e.Path != path.Clean(e.Path) || name == "." || name == ".." {
		return placement{}, fmt.Errorf("refused %q: it lies outside the destination", e.Path)
	}
	p := placement{Entry: e, parent: parent, target: within(parent.target, path.Base(e.Path)), isSource: parent.isSource, draft: u.draft}
	if strings.Contains(e.Path, "/") || e.Mode.Type() == fs.ModeSymlink {
		return p, nil
	}
	if resolved, err := u.to.RealPath(p.target); err == nil {
		if p.isSource = u.to.isOrigin(resolved, e.origin); u.trusted && e.origin.named {
			p.target = resolved
		}
	}
	return p, nil
}

func (u *unpacker) readFile(p placement, from io.Reader, small chan<- smallFile) (err error) {
	switch {
	case p.isSource:
		_, err = io.Copy(io.Discard, from)
	case p.Size > chunkSize:
		err = u.writeFile(p, from)
	default:
		data := bytes.NewBuffer(make([]byte, 0, p.Size+bytes.MinRead))
		if _, err = data.ReadFrom(from); err == nil {
			u.unwritten.Add(1)
			small <- smallFile{p, data.Bytes()}
		}
	}
	if errors.Is(err, errBroken) { // the sender reports it
		return nil
	}
	u.totals.Files++
	u.totals.Bytes += p.Size
	return err
}

// content reads one file out of the stream. It ends with io.EOF only if the file is whole.
type content struct {
	ctx      context.Context
	in       *bufio.Reader
	left     int64
	progress func(int64)
}

func (c *content) Read(buffer []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	if c.left > 0 {
		n, err := c.in.Read(buffer[:min(int64(len(buffer)), c.left)])
		c.left -= int64(n)
		c.progress(int64(n))
		return n, cutShort(err)
	}
	if verdict, err := c.in.ReadByte(); err != nil {
		return 0, cutShort(err)
	} else if verdict != whole {
		return 0, errBroken
	}
	return 0, io.EOF
}
