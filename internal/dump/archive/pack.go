package archive

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
)

const (
	// pieceBytes is enough for small files to compress well together, and little to lose at a deadline.
	pieceBytes = 1 << 20
	level      = 1
	// transitBytes is for the chunks of all senders together, which the receiver may have in memory at once.
	transitBytes                    = 8 << 20
	leastChunkBytes, mostChunkBytes = 16 << 10, 1 << 20
)

// A Packer compresses files into pieces.
type Packer struct {
	folder string
	out    *chunker
	gzip   *gzip.Writer
	files  []File
	packed int64
}

// NewPacker returns a packer for one folder of an archive that has so many senders. Send must not keep the chunk.
func NewPacker(folder string, senders int, send func(Chunk) error) *Packer {
	out := &chunker{send: send, chunkBytes: min(max(transitBytes/max(senders, 1), leastChunkBytes), mostChunkBytes)}
	compressor, _ := gzip.NewWriterLevel(out, level) // it fails only for a wrong level
	return &Packer{folder: folder, out: out, gzip: compressor}
}

// Add packs a file, of which write must give exactly the size.
func (p *Packer) Add(file File, write func(io.Writer) error) error {
	header, err := file.header(p.folder)
	if err != nil {
		return err
	}
	if p.packed+file.Size > pieceBytes {
		if err := p.Flush(); err != nil {
			return err
		}
	}
	if _, err := p.gzip.Write(header); err != nil {
		return err
	}
	if err := write(p.gzip); err != nil {
		return err
	}
	p.files, p.packed = append(p.files, file), p.packed+int64(len(header))+file.Size
	_, err = p.gzip.Write(make([]byte, file.padding()))
	return err
}

// Flush ends the current piece.
func (p *Packer) Flush() error {
	if len(p.files) == 0 {
		return nil
	}
	if err := p.gzip.Close(); err != nil {
		return err
	}
	err := p.out.flush(p.files)
	p.files, p.packed = nil, 0
	p.gzip.Reset(p.out)
	return err
}

type chunker struct {
	waiting    bytes.Buffer
	send       func(Chunk) error
	chunkBytes int
}

func (c *chunker) Write(data []byte) (int, error) {
	if c.waiting.Len() >= c.chunkBytes {
		if err := c.flush(nil); err != nil {
			return 0, err
		}
	}
	return c.waiting.Write(data)
}

func (c *chunker) flush(files []File) error {
	defer c.waiting.Reset()
	return c.send(Chunk{c.waiting.Bytes(), files})
}
