// Package remote is the protocol between berth's commands and its agents.
//
// A service is an SSH session: the subsystem of that name on an agent, or "berth-agent call NAME" under sshd. Its
// stdin begins with the request. What follows on stdin and stdout is the service's own, as values or raw bytes. A
// failure is its exit status with the message on stderr.
//
// Values travel as gob, which unlike JSON keeps arguments and file names that are not UTF-8. Gob turns a pointer to
// a zero value into nil, so an optional number needs a flag beside it.
package remote

import (
	"bufio"
	"encoding/gob"
	"io"
	"sync"
)

// A Service names something that an agent does, and the types that it takes and sends.
type Service[Request, Reply any] string

// None is the request or reply of a service that has none.
type None bool

// A Stream is one end of a service's stdin and stdout. Raw bytes may come between values.
type Stream struct {
	In  *bufio.Reader
	Out io.Writer

	decoder *gob.Decoder
	sending sync.Mutex
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

// NewStream joins a reader and a writer.
func NewStream(in io.Reader, out io.Writer) *Stream {
	s := &Stream{In: bufio.NewReader(in), Out: out, buffer: bufio.NewWriter(out)}
	s.decoder, s.encoder = gob.NewDecoder(s.In), gob.NewEncoder(s.buffer)
	return s
}

// Send writes one value. Several goroutines may call it.
func Send[T any](s *Stream, value T) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := s.encoder.Encode(value); err != nil {
		return err
	}
	return s.buffer.Flush()
}

// Receive reads one value, or returns [io.EOF] after the last.
func Receive[T any](s *Stream) (T, error) {
	var value T
	err := s.decoder.Decode(&value)
	return value, err
}
