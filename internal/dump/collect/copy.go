package collect

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/dump/redact"
)

const stepBytes = 512 << 10

// A source is a file being read.
type source struct {
	io.ReaderAt
	archive.File
	// scan looks for errors in it.
	scan    bool
	failure error
}

func (c *collector) addLog(log log) error {
	file, err := log.open()
	if err != nil {
		c.fail(log.name, err)
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("no longer a regular file")
	}
	if err != nil {
		c.fail(log.name, err)
		return nil
	}
	if info.Size() < log.size {
		c.note(log.name, Cut, "it shrank after it was listed")
	}
	c.scanner.Begin(log.name, info.ModTime())
	return c.add(newSource(file, log.name, min(log.size, info.Size()), info.ModTime(), true), log.keep)
}

func newSource(content io.ReaderAt, name string, size int64, modified time.Time, scan bool) *source {
	return &source{ReaderAt: content, File: archive.File{Name: name, Size: size, Modified: modified}, scan: scan}
}

// add packs a file, or its start and end if it is larger than keep.
func (c *collector) add(s *source, keep int64) error {
	entry, head, tail, gap := s.File, s.Size, int64(0), ""
	if s.Size > keep {
		const longestGap = 64
		head = max(keep-longestGap, 0) / 2
		tail = head
		gap = fmt.Sprintf("\n[berth-dump left out %d bytes here]\n", s.Size-head-tail)
		entry.Size = head + int64(len(gap)) + tail
		c.note(s.Name, Cut, fmt.Sprintf("kept the first and last %s of %s", size(head), size(s.Size)))
	}
	return c.packer.Add(entry, func(out io.Writer) error {
		if err := c.copy(out, s, 0, head); err != nil {
			return err
		}
		if _, err := io.WriteString(out, gap); err != nil {
			return err
		}
		err := c.copy(out, s, s.Size-tail, s.Size)
		if errors.Is(s.failure, io.EOF) {
			c.note(s.Name, Cut, "it shrank while it was read; zero bytes stand for what was lost")
		} else if s.failure != nil {
			c.fail(s.Name, fmt.Errorf("zero bytes stand for what could not be read: %v", s.failure)) //nolint:errorlint // fail would keep only the cause
		}
		return err
	})
}

// copy gives exactly the bytes asked for, whatever becomes of the file. It reads each step with what surrounds it,
// so that a secret is found even where a step or a cut runs through it.
func (c *collector) copy(out io.Writer, s *source, from, to int64) error {
	if needed := int(min(stepBytes, to-from)) + 2*redact.Reach; len(c.window) < needed {
		c.window = make([]byte, min(2*needed, stepBytes+2*redact.Reach))
	}
	for ; from < to; from += stepBytes {
		start := max(from-redact.Reach, 0)
		first := int(from - start)
		last := first + int(min(stepBytes, to-from))
		n, err := s.ReadAt(c.window[:last+redact.Reach], start)
		c.secrets.Mask(c.window[:n])
		if s.scan && n > first {
			c.scanner.Scan(c.window[:n], first, last, start)
		}
		if n < last {
			clear(c.window[n:last])
			s.failure = err
		}
		if _, err := out.Write(c.window[first:last]); err != nil {
			return err
		}
	}
	return nil
}
