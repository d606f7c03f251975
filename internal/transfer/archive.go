package transfer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	chunkSize = 128 << 10
	// Reads overlap this much, which hides the latency of a network filesystem or of SFTP.
	filesAhead  = 128
	chunksAhead = 16
	// filesAheadInTurn is for a process that writes many streams.
	filesAheadInTurn = 16
)

var errChanged = errors.New("it changed while it was being copied")

// An Archive is a list of entries that can be written as a stream, from any offset and several times at once.
type Archive struct {
	// Entries are sorted by path.
	Entries []Entry
	// Special lists the sockets, pipes and devices that were left out.
	Special []string

	from      filesystem
	mutex     sync.Mutex
	settled   []*settled
	missed    int
	firstMiss error
}

// settled is a file as it was when first opened. Every stream announces it so, which keeps their offsets equal.
type settled struct {
	Entry
	broken bool
}

// Size is the content of all files, in bytes.
func (a *Archive) Size() (bytes int64) {
	for _, e := range a.Entries {
		bytes += e.Size
	}
	return bytes
}

// Missed reports what could not be read so far, and is not in the stream.
func (a *Archive) Missed() error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.missed > 1 {
		return fmt.Errorf("%w (and %d more)", a.firstMiss, a.missed-1)
	}
	return a.firstMiss
}

func (a *Archive) miss(source string, err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.missed++; a.missed == 1 {
		a.firstMiss = fmt.Errorf("%q was not copied: %w", source, reason(err))
	}
}

// judge records a failure to read a file, and returns the verdict of all streams so far.
func (a *Archive) judge(file *settled, err error) byte {
	a.mutex.Lock()
	first := err != nil && !file.broken
	file.broken = file.broken || first
	verdict := whole
	if file.broken {
		verdict = broken
	}
	a.mutex.Unlock()
	if first {
		a.miss(file.Source, err)
	}
	return verdict
}

// A reading is an entry on its way into one stream. A small file is read whole and closed; a large one stays open.
type reading struct {
	*settled
	content []byte
	file    readableFile
}

func (a *Archive) begin(index int) reading {
	e := a.Entries[index]
	var r reading
	var err error
	if e.Mode.IsRegular() {
		var now Entry
		if r.file, now, err = a.open(e.Source); err == nil {
			e.Size, e.ModTime, e.Inode = now.Size, now.ModTime, now.Inode
		} else {
			e.Size = 0
		}
	}
	a.mutex.Lock()
	if a.settled[index] == nil {
		a.settled[index] = &settled{Entry: e}
	}
	r.settled = a.settled[index]
	a.mutex.Unlock()
	a.judge(r.settled, err)
	if r.file != nil && r.Size <= chunkSize {
		r.content = a.chunk(r, 0)
		a.finish(r)
		r.file = nil
	} else if local, ok := r.file.(*os.File); ok {
		// The kernel cuts each piece of advice to its read-ahead, which is often one chunk.
		for offset := int64(0); offset < min(r.Size, chunksAhead*chunkSize); offset += chunkSize {
			_ = unix.Fadvise(int(local.Fd()), offset, chunkSize, unix.FADV_WILLNEED)
		}
	}
	return r
}

func (a *Archive) open(path string) (readableFile, Entry, error) {
	file, err := a.from.OpenFile(path)
	if err != nil {
		return nil, Entry{}, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, Entry{}, err
	}
	return file, describe(path, info), nil
}

func (a *Archive) chunk(r reading, offset int64) []byte {
	chunk := make([]byte, min(chunkSize, r.Size-offset))
	if r.file == nil {
		return chunk
	}
	if n, err := r.file.ReadAt(chunk, offset); n < len(chunk) && errors.Is(err, io.EOF) {
		a.judge(r.settled, errChanged)
	} else if n < len(chunk) {
		a.judge(r.settled, err)
	}
	return chunk
}

// finish accepts a file that has only grown, such as a log: the copy is the file as it was.
func (a *Archive) finish(r reading) {
	if r.file == nil {
		return
	}
	defer r.file.Close()
	info, err := r.file.Stat()
	if err == nil {
		now := describe(r.Source, info)
		if now.Inode != r.Inode || now.Size < r.Size || now.Size == r.Size && !now.ModTime.Equal(r.ModTime) {
			err = errChanged
		}
	}
	a.judge(r.settled, err)
}

// locate finds the entry that holds an offset which some stream has reached.
func (a *Archive) locate(offset int64) (index int, rest int64) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for ; index < len(a.settled) && a.settled[index] != nil; index++ {
		e := a.settled[index]
		length := int64(len(e.encode()))
		if e.Mode.IsRegular() {
			length += e.Size + 1
		}
		if offset < length {
			break
		}
		offset -= length
	}
	return index, offset
}

// writeFrom writes the stream from an offset on, with so many files read ahead. Its errors are those of w.
func (a *Archive) writeFrom(w io.Writer, offset int64, ahead int) error {
	first, skip := a.locate(offset)
	out := &skipper{bufio.NewWriterSize(w, chunkSize), skip}
	var err error
	for r := range inOrder(len(a.Entries)-first, ahead, &err, func(i int) reading { return a.begin(first + i) }) {
		if err == nil {
			err = a.writeEntry(out, r)
		} else if r.file != nil {
			r.file.Close()
		}
	}
	_ = out.write(Entry{}.encode()) // the buffer keeps its first error
	return out.Flush()
}

func (a *Archive) writeEntry(out *skipper, r reading) error {
	err := out.write(r.encode())
	if !r.Mode.IsRegular() {
		return err
	}
	if r.content != nil {
		_ = out.write(r.content)
	} else {
		start := min(out.skip, r.Size)
		out.skip -= start
		chunks := int((r.Size - start + chunkSize - 1) / chunkSize)
		for chunk := range inOrder(chunks, chunksAhead, &err, func(i int) []byte { return a.chunk(r, start+int64(i)*chunkSize) }) {
			err = out.write(chunk)
		}
		a.finish(r)
	}
	return out.write([]byte{a.judge(r.settled, nil)})
}

// A skipper drops the first bytes that it is given.
type skipper struct {
	*bufio.Writer
	skip int64
}

func (s *skipper) write(data []byte) error {
	dropped := min(s.skip, int64(len(data)))
	s.skip -= dropped
	_, err := s.Write(data[dropped:])
	return err
}

// inOrder yields produce(0) to produce(count-1), with up to ahead of them under way. Once *failure is set it starts
// no more, but still yields those that it has started.
func inOrder[T any](count, ahead int, failure *error, produce func(int) T) func(func(T) bool) {
	return func(yield func(T) bool) {
		var started []chan T
		for next := 0; ; started = started[1:] {
			for ; next < count && len(started) < ahead && *failure == nil; next++ {
				result := make(chan T, 1)
				go func(i int) { result <- produce(i) }(next)
				started = append(started, result)
			}
			if len(started) == 0 || !yield(<-started[0]) {
				return
			}
		}
	}
}
