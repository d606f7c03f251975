package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A Writer appends pieces to an archive. Several goroutines may use it, each through its own [Inlet].
type Writer struct {
	spoolDir string
	// checkers bounds the memory for inflating, whatever the count of senders.
	checkers chan *gzip.Reader

	mutex sync.Mutex
	out   io.Writer
	err   error
}

// NewWriter starts an archive. Pieces too large for memory wait in nameless files in spoolDir.
func NewWriter(out io.Writer, spoolDir string) *Writer {
	w := &Writer{out: out, spoolDir: spoolDir, checkers: make(chan *gzip.Reader, runtime.GOMAXPROCS(0))}
	for range cap(w.checkers) {
		w.checkers <- new(gzip.Reader)
	}
	return w
}

// Err is the first failure on this side, after which the archive is of no use.
func (w *Writer) Err() error { return w.fail(nil) }

func (w *Writer) fail(err error) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err == nil {
		w.err = err
	}
	return w.err
}

func (w *Writer) append(piece io.Reader) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err == nil {
		_, w.err = io.Copy(w.out, piece)
	}
	return w.err
}

// Add writes a file that was made on this side.
func (w *Writer) Add(folder, name string, content []byte) error {
	inlet := w.Inlet(folder)
	defer inlet.Close()
	packer := NewPacker(folder, 1, inlet.Take)
	if err := packer.Add(File{name, int64(len(content)), time.Now()}, func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	}); err != nil {
		return err
	}
	return packer.Flush()
}

// Close writes the end of the archive.
func (w *Writer) Close() error {
	var end bytes.Buffer
	compressor := gzip.NewWriter(&end)
	_, _ = compressor.Write(make([]byte, 2*blockBytes))
	_ = compressor.Close()
	return w.append(&end)
}

// An Inlet takes one sender's pieces, and lets them name nothing outside one folder.
type Inlet struct {
	writer  *Writer
	folder  string
	spool   *os.File
	spooled int64
}

// Inlet returns the way into a folder.
func (w *Writer) Inlet(folder string) *Inlet { return &Inlet{writer: w, folder: folder} }

// Take accepts a chunk. A piece enters the archive only when it is whole and holds just the files that it lists.
func (in *Inlet) Take(chunk Chunk) error {
	if len(chunk.Files) == 0 {
		return in.writer.fail(in.hold(chunk.Data))
	}
	spooled := in.spooled
	in.spooled = 0
	piece := func() io.Reader {
		return io.MultiReader(io.NewSectionReader(in.spool, 0, spooled), bytes.NewReader(chunk.Data))
	}
	inflater := <-in.writer.checkers
	err := check(inflater, bufio.NewReader(piece()), in.folder, chunk.Files)
	in.writer.checkers <- inflater
	if err != nil {
		return fmt.Errorf("refused what it sent: %w", err)
	}
	return in.writer.append(piece())
}

func (in *Inlet) hold(data []byte) (err error) {
	if len(data) == 0 {
		return nil
	}
	if in.spool == nil {
		if in.spool, err = os.CreateTemp(in.writer.spoolDir, ".berth-dump-*"); err != nil {
			return err
		}
		_ = os.Remove(in.spool.Name())
	}
	_, err = in.spool.WriteAt(data, in.spooled)
	in.spooled += int64(len(data))
	return err
}

// Close drops an unfinished piece.
func (in *Inlet) Close() { in.spool.Close() }

func check(inflater *gzip.Reader, piece *bufio.Reader, folder string, files []File) error {
	if err := inflater.Reset(piece); err != nil {
		return err
	}
	inflater.Multistream(false)
	for _, file := range files {
		want, err := file.header(folder)
		if err != nil {
			return err
		}
		header := make([]byte, len(want))
		if _, err := io.ReadFull(inflater, header); err != nil || !bytes.Equal(header, want) {
			return fmt.Errorf("the entry for %q is not as declared", file.Name)
		}
		if _, err := io.CopyN(io.Discard, inflater, file.Size+file.padding()); err != nil {
			return fmt.Errorf("the content of %q is not as declared", file.Name)
		}
	}
	for _, rest := range []io.Reader{inflater, piece} {
		if _, err := io.ReadFull(rest, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.New("a piece does not end with its last file")
		}
	}
	return nil
}
