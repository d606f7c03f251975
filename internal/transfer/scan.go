package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
)

// A Source is a file or folder to copy. If it is a link, what it points to is copied.
type Source struct {
	Path string
	// Name is that of the copy. "." puts a folder's content straight into the destination.
	Name string
	// Filter, if set, may change an entry below the source, or leave it out by returning false.
	Filter func(*Entry) bool
}

// sourceAt names a copy after the last part of its source. A relative path starts from dir.
func sourceAt(dir, operand string) Source {
	name := path.Base(operand)
	if name == ".." || name == "/" {
		name = "."
	}
	return Source{Path: within(dir, operand), Name: name}
}

// within does not clean the path, as path.Join would: ".." after a link is not the folder before it.
func within(dir, operand string) string {
	if dir == "" || path.IsAbs(operand) {
		return operand
	}
	return dir + "/" + operand
}

// lookups is how many names are looked up at once. On a network filesystem each is a round trip.
const lookups = 128

type scanner struct {
	ctx     context.Context
	slots   chan struct{}
	working sync.WaitGroup
	mutex   sync.Mutex
	archive *Archive
}

// Scan lists files of this machine, by absolute path, for copying.
func Scan(ctx context.Context, sources ...Source) (*Archive, error) {
	return scan(ctx, disk{}, sources)
}

func scan(ctx context.Context, from filesystem, sources []Source) (*Archive, error) {
	s := &scanner{ctx: ctx, slots: make(chan struct{}, lookups), archive: &Archive{from: from}}
	var err error
	for _, source := range sources {
		if err = s.start(source); err != nil {
			err = fmt.Errorf("%q: %w", source.Path, reason(err))
			break
		}
	}
	s.working.Wait()
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	entries := s.archive.Entries
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	for i, e := range entries {
		if i > 0 && e.Path == entries[i-1].Path {
			return nil, fmt.Errorf("%q and %q would both be copied to %q", entries[i-1].Source, e.Source, e.Path)
		}
	}
	s.archive.settled = make([]*settled, len(entries))
	return s.archive, nil
}

func (s *scanner) start(source Source) error {
	from := s.archive.from
	resolved, err := from.RealPath(source.Path)
	if err != nil {
		return err
	}
	e, err := s.look(resolved, source.Name)
	switch {
	case err != nil:
		return err
	case !copyable(e.Mode):
		return errors.New("not a file or a folder")
	case e.Mode.IsRegular():
		file, err := from.OpenFile(resolved)
		if err != nil {
			return err
		}
		file.Close()
	}
	if e.origin.named = true; e.Path != "." {
		s.add(e)
	}
	return s.descend(e, source.Filter)
}

func (s *scanner) look(source, name string) (Entry, error) {
	from := s.archive.from
	info, err := from.Lstat(source)
	if err != nil {
		return Entry{}, err
	}
	e := describe(source, info)
	if e.Path = name; e.Mode.Type() == fs.ModeSymlink {
		e.Link, err = from.ReadLink(source)
	} else if !strings.Contains(name, "/") {
		e.origin = from.originOf(source)
	}
	return e, err
}

func (s *scanner) descend(folder Entry, filter func(*Entry) bool) error {
	if !folder.Mode.IsDir() {
		return nil
	}
	names, err := s.archive.from.Names(folder.Source)
	for _, name := range names {
		if s.ctx.Err() != nil {
			break
		}
		// An SFTP server can list any name.
		if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return fmt.Errorf("it lists the impossible name %q", name)
		}
		s.spawn(func() { s.visit(path.Join(folder.Source, name), path.Join(folder.Path, name), filter) })
	}
	return err
}

// spawn does the work itself when no slot is free, so that a deep tree cannot deadlock.
func (s *scanner) spawn(work func()) {
	select {
	case s.slots <- struct{}{}:
		s.working.Go(func() {
			work()
			<-s.slots
		})
	default:
		work()
	}
}

func (s *scanner) visit(source, name string, filter func(*Entry) bool) {
	e, err := s.look(source, name)
	if err == nil && (filter == nil || filter(&e)) {
		s.add(e)
		err = s.descend(e, filter)
	}
	// What was deleted since its folder was listed is no longer part of the source.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.archive.miss(source, err)
	}
}

func (s *scanner) add(e Entry) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if copyable(e.Mode) {
		s.archive.Entries = append(s.archive.Entries, e)
	} else {
		s.archive.Special = append(s.archive.Special, e.Source)
	}
}
