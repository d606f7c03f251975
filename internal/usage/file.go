package usage

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A file is a recording that is being written. A nil file keeps nothing. After an error it writes no more, so the
// damage is at its end, where a reader expects it.
type file struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *json.Encoder
}

// create never destroys an earlier recording, and never refuses because of one, since a requeued job comes back
// with the same name. It moves usage.jsonl to usage.1.jsonl, or the next free number.
func create(path string) (f *file, moved string, err error) {
	// A link to a recording must not get a second one appended. Those of the system, such as /dev/stdout, are streams.
	if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/proc/") {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		extension := filepath.Ext(path)
		for number := 1; err == nil; number++ {
			moved = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(path, extension), number, extension)
			_, err = os.Lstat(moved)
		}
		if err := os.Rename(path, moved); err != nil {
			return nil, "", err
		}
	}
	opened, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, moved, err
	}
	f = &file{file: opened, buffer: bufio.NewWriterSize(opened, 64<<10)}
	f.encoder = json.NewEncoder(f.buffer)
	f.encoder.SetEscapeHTML(false)
	return f, moved, nil
}

func (f *file) write(line *Line) {
	if f != nil {
		_ = f.encoder.Encode(line) // the buffer keeps the error
	}
}

func (f *file) flush() error {
	if f == nil {
		return nil
	}
	return f.buffer.Flush()
}

func (f *file) close() error {
	if f == nil {
		return nil
	}
	return cmp.Or(f.flush(), f.file.Close())
}
