// Package transfer copies files to and from nodes.
//
// Every copy is one stream: an [Archive] writes it from a filesystem, and unpack reads it into another. A filesystem
// is this machine's, or a host's through SFTP. Between agents the stream is relayed from node to node.
//
// The stream is a series of entries, each folder before its content. A file's entry is followed by its bytes and a
// verdict on them. An entry with no path ends the stream.
package transfer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// An Entry is a file, a folder or a symbolic link.
type Entry struct {
	// Path is relative to the destination.
	Path    string
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	Link    string

	// These stay with the sender.
	Source  string
	Inode   uint64
	Changed time.Time

	// origin is set at the top of the tree.
	origin origin
}

// The verdicts. A file that could not be read is padded to its announced size, so that the others still arrive.
const (
	whole byte = iota + 1
	broken
)

var errCutShort = errors.New("the data ended early")

// keptMode drops set-user-id and its like, since a copy has another owner.
func keptMode(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode & (fs.ModeDir | fs.ModePerm | fs.ModeSetgid | fs.ModeSticky)
	}
	return mode & (fs.ModeType | fs.ModePerm)
}

// header is the fixed part of an entry. Its texts follow it.
type header struct {
	Size, Seconds int64
	Inode         uint64
	Nanoseconds   uint32
	Mode          fs.FileMode
	Lengths       [4]uint16
	Shared, Named bool
}

func (e *Entry) texts() [4]*string {
	return [4]*string{&e.Path, &e.Link, &e.origin.path, &e.origin.volume}
}

func (e Entry) encode() []byte {
	h := header{
		Size: e.Size, Seconds: e.ModTime.Unix(), Nanoseconds: uint32(e.ModTime.Nanosecond()), Mode: e.Mode,
		Inode: e.origin.inode, Shared: e.origin.shared, Named: e.origin.named,
	}
	for i, text := range e.texts() {
		h.Lengths[i] = uint16(len(*text)) // no filesystem takes a longer path
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, &h)
	for _, text := range e.texts() {
		encoded = append(encoded, *text...)
	}
	return encoded
}

func decodeEntry(r io.Reader) (Entry, error) {
	var h header
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return Entry{}, cutShort(err)
	}
	e := Entry{
		Mode: keptMode(h.Mode), Size: h.Size, ModTime: time.Unix(h.Seconds, int64(h.Nanoseconds)),
		origin: origin{inode: h.Inode, shared: h.Shared, named: h.Named},
	}
	for i, text := range e.texts() {
		raw := make([]byte, h.Lengths[i])
		if _, err := io.ReadFull(r, raw); err != nil {
			return e, cutShort(err)
		}
		*text = string(raw)
	}
	if !copyable(e.Mode) || e.Size < 0 {
		return e, fmt.Errorf("refused %q: it is not a file, a folder or a link", e.Path)
	}
	return e, nil
}

func copyable(mode fs.FileMode) bool {
	return mode.IsRegular() || mode.Type() == fs.ModeDir || mode.Type() == fs.ModeSymlink
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}
