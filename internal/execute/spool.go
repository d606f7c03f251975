package execute

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// keptBytes is the most that one spool holds in memory.
const keptBytes = 32 << 10

// A store is one nameless temporary file for any number of spools. It is made when it is first needed.
type store struct {
	file func() (*os.File, error)
	size atomic.Int64
}

func newStore() *store {
	return &store{file: sync.OnceValues(func() (*os.File, error) {
		file, err := os.CreateTemp("", "berth-exec-")
		if err != nil {
			return nil, err
		}
		return file, os.Remove(file.Name())
	})}
}

type extent struct{ offset, length int64 }

func (s *store) append(data []byte) (extent, error) {
	length := int64(len(data))
	place := extent{s.size.Add(length) - length, length}
	file, err := s.file()
	if err == nil {
		_, err = file.WriteAt(data, place.offset)
	}
	if err != nil {
		return place, fmt.Errorf("keep data in TMPDIR: %w", err)
	}
	return place, nil
}

func (s *store) reader(place extent) io.Reader {
	file, _ := s.file() // whoever has an extent has written to it
	return io.NewSectionReader(file, place.offset, place.length)
}

// free gives the space back, on filesystems that can.
func (s *store) free(place extent) {
	file, _ := s.file()
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, place.offset, place.length)
}

// A spool is a buffer of any size in bounded memory.
type spool struct {
	store  *store
	stored []extent
	tail   []byte
}

func (s *spool) Write(data []byte) (int, error) {
	if s.tail = append(s.tail, data...); len(s.tail) >= keptBytes {
		place, err := s.store.append(s.tail)
		if s.tail = s.tail[:0]; err != nil {
			return 0, err
		}
		if last := len(s.stored) - 1; last >= 0 && s.stored[last].offset+s.stored[last].length == place.offset {
			s.stored[last].length += place.length
		} else {
			s.stored = append(s.stored, place)
		}
	}
	return len(data), nil
}

func (s *spool) empty() bool { return len(s.stored) == 0 && len(s.tail) == 0 }

func (s *spool) reader() io.Reader {
	var parts []io.Reader
	for _, place := range s.stored {
		parts = append(parts, s.store.reader(place))
	}
	if parts == nil {
		return bytes.NewReader(s.tail)
	}
	return io.MultiReader(append(parts, bytes.NewReader(s.tail))...)
}

func (s *spool) reset() {
	for _, place := range s.stored {
		s.store.free(place)
	}
	s.stored, s.tail = nil, s.tail[:0]
}
