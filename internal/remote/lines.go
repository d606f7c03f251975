package remote

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"net"
	"slices"
)

const (
	// linePrefix tells data from what a site's prolog prints.
	linePrefix = "berth:"
	// lineBytes, once encoded, stays below the length at which a launcher breaks lines.
	lineBytes = 720
)

// OverLines carries a connection on a step's stdin and stdout, which pass on only whole lines of text.
func OverLines(in io.Reader, out io.WriteCloser) net.Conn {
	return AsConn(&lineReader{lines: bufio.NewScanner(in)}, lineWriter{out})
}

type lineWriter struct{ io.WriteCloser }

func (w lineWriter) Write(data []byte) (int, error) {
	var lines []byte
	for chunk := range slices.Chunk(data, lineBytes) {
		lines = append(base64.StdEncoding.AppendEncode(append(lines, linePrefix...), chunk), '\n')
	}
	if _, err := w.WriteCloser.Write(lines); err != nil {
		return 0, err
	}
	return len(data), nil
}

type lineReader struct {
	lines   *bufio.Scanner
	pending []byte
}

func (r *lineReader) Read(buffer []byte) (n int, err error) {
	for len(r.pending) == 0 {
		if !r.lines.Scan() {
			return 0, io.EOF
		}
		_, encoded, _ := bytes.Cut(r.lines.Bytes(), []byte(linePrefix))
		if r.pending, err = base64.StdEncoding.AppendDecode(nil, encoded); err != nil {
			r.pending = nil
		}
	}
	n = copy(buffer, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}
