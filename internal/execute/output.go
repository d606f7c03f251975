package execute

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// A Format is how the nodes' output is shown.
type Format int

const (
	// Prefixed streams whole lines, each after its node's name.
	Prefixed Format = iota
	// Plain streams whole lines and adds nothing.
	Plain
	// Grouped prints each distinct output once, at the end.
	Grouped
	// JSON prints an array of results, at the end.
	JSON
)

// output takes in every node's stdout and stderr. Its first failure ends the run.
type output struct {
	format Format
	names  []string
	// sinks are berth's own stdout and stderr. They are often one file, so one mutex guards both.
	sinks [2]*bufio.Writer
	mutex sync.Mutex
	nodes [][2]*stream
	logs  []*logFile

	failing sync.Once
	failure error
	stop    func(error)
}

// A stream is one node's stdout or stderr.
type stream struct {
	output *output
	sink   *bufio.Writer
	prefix string
	log    *logFile
	// held is the line that is not yet whole, or all of the output in a format that prints at the end.
	held spool
}

func newOutput(request Request, names []string, stop func(error)) (_ *output, err error) {
	const sinkBytes = 64 << 10
	o := &output{
		format: request.Format, names: names, stop: stop, nodes: make([][2]*stream, len(names)),
		sinks: [2]*bufio.Writer{bufio.NewWriterSize(request.Stdout, sinkBytes), bufio.NewWriterSize(request.Stderr, sinkBytes)},
	}
	if o.logs, err = createLogs(request.LogDir, names); err != nil {
		return nil, err
	}
	shared := newStore()
	for rank, name := range names {
		for i, sink := range o.sinks {
			o.nodes[rank][i] = &stream{output: o, sink: sink, log: o.logs[rank], held: spool{store: shared}}
			if o.format == Prefixed {
				o.nodes[rank][i].prefix = name + ": "
			}
		}
	}
	return o, nil
}

func (o *output) streams(rank int) (stdout, stderr io.Writer) {
	return o.nodes[rank][0], o.nodes[rank][1]
}

func (o *output) check(err error) {
	if err != nil {
		o.failing.Do(func() {
			o.failure = fmt.Errorf("write the output: %w", err)
			o.stop(o.failure)
		})
	}
}

// Write never fails, so that the session is read to its end while the run is being stopped.
func (s *stream) Write(data []byte) (int, error) {
	o, rest := s.output, data
	o.check(s.log.write(data))
	whole := bytes.LastIndexByte(data, '\n') + 1
	if o.format == Plain && len(o.nodes) == 1 { // nobody could come between the parts of a line
		whole = len(data)
	}
	if whole > 0 && o.format <= Plain {
		o.check(s.print(data[:whole]))
		rest = data[whole:]
	}
	_, err := s.held.Write(rest)
	o.check(err)
	return len(data), nil
}

// print writes what is held, and then these lines, the first of which completes it.
func (s *stream) print(lines []byte) error {
	s.output.mutex.Lock()
	defer s.output.mutex.Unlock()
	defer s.held.reset()
	// The sink keeps its first error for Flush.
	_, _ = s.sink.WriteString(s.prefix)
	_, err := io.Copy(s.sink, s.held.reader())
	prefix := ""
	for line := range bytes.Lines(lines) {
		_, _ = s.sink.WriteString(prefix)
		_, _ = s.sink.Write(line)
		prefix = s.prefix
	}
	if flushErr := s.sink.Flush(); flushErr != nil {
		return flushErr
	}
	return err
}

// finish ends a node's open lines, so that the next node's begin on their own.
func (o *output) finish(rank int) {
	for _, s := range o.nodes[rank] {
		if o.format <= Plain && !s.held.empty() {
			o.check(s.print([]byte("\n")))
		}
	}
	o.check(o.logs[rank].close())
}

// close prints what had to wait for the end.
func (o *output) close(results []result) error {
	if o.failure == nil && o.format == Grouped {
		o.check(errors.Join(o.printGroups(0), o.printGroups(1)))
	} else if o.failure == nil && o.format == JSON {
		o.check(o.printJSON(results))
	}
	return o.failure
}
