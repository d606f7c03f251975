// Package archive builds one .tar.gz from pieces that many machines compressed.
//
// A gzip file may be a series of gzip streams. Each piece is one such stream, and holds whole tar entries, so the
// receiver appends pieces in any order and never compresses them again.
package archive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const blockBytes = 512

// A File is a regular file in a folder of the archive. There is no other kind of entry.
type File struct {
	Name     string
	Size     int64
	Modified time.Time
}

// A Chunk is part of a piece. The last one lists the piece's files.
type Chunk struct {
	Data  []byte
	Files []File
}

// SafeName escapes the bytes of a path that a terminal or another system would act on.
func SafeName(path string) string {
	var safe strings.Builder
	for path != "" {
		r, size := utf8.DecodeRuneInString(path)
		if r == utf8.RuneError || r == '\\' || !unicode.IsGraphic(r) {
			fmt.Fprintf(&safe, "%%%X", path[:size])
		} else {
			safe.WriteString(path[:size])
		}
		path = path[size:]
	}
	return safe.String()
}

// header is the same on both ends, so that the receiver can compare bytes and need not parse the sender's.
func (f File) header(folder string) ([]byte, error) {
	if !fs.ValidPath(f.Name) || f.Name == "." || f.Name != SafeName(f.Name) {
		return nil, fmt.Errorf("%q is not a name inside the node's folder", f.Name)
	}
	var header bytes.Buffer
	err := tar.NewWriter(&header).WriteHeader(&tar.Header{
		Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: folder + "/" + f.Name, Size: f.Size, Mode: 0o600,
		ModTime: time.Unix(f.Modified.Unix(), 0),
	})
	return header.Bytes(), err
}

func (f File) padding() int64 { return -f.Size & (blockBytes - 1) }
