// Package report turns a recording into text, JSON, CSV or a page with charts.
package report

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/segmentio/encoding/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-hpc/berth/internal/usage"
)

const (
	// maxLineBytes is also the size of the pieces that are decoded side by side.
	maxLineBytes = 256 << 10
	maxDecoders  = 8
)

// A Damage is a line that no recorder can have written.
type Damage struct {
	Line  int
	Cause error
}

func (d *Damage) Error() string { return fmt.Sprintf("line %d: %v", d.Line, d.Cause) }

// A piece is a run of decoded lines.
type piece struct {
	lines []usage.Line
	// numbers has each line's number in the file.
	numbers []int
	err     error
}

// Read sums up a recording, and shows each sample to visit. A last line that was cut off is left out.
func Read(ctx context.Context, in io.Reader, visit func(*usage.Summary, *usage.Line) error) (*usage.Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces := make(chan chan piece, min(runtime.GOMAXPROCS(0), maxDecoders))
	go split(ctx, transform.NewReader(in, unicode.BOMOverride(transform.Nop)), pieces)
	summary := &usage.Summary{}
	for {
		var decoded chan piece
		select {
		case decoded = <-pieces:
		case <-ctx.Done():
		}
		if decoded == nil {
			break
		}
		p := <-decoded
		for i := range p.lines {
			line := &p.lines[i]
			if err := summary.Add(line); err != nil {
				return nil, &Damage{p.numbers[i], err}
			}
			if line.Kind == usage.Sample && visit != nil {
				if err := visit(summary, line); err != nil {
					return nil, err
				}
			}
		}
		if damage, ok := errors.AsType[*Damage](p.err); ok && summary.Nodes == nil {
			damage.Cause = fmt.Errorf("%w, or %w", usage.ErrNotRecording, damage.Cause)
		}
		if p.err != nil {
			return nil, p.err
		}
	}
	if summary.Nodes == nil && ctx.Err() == nil {
		return nil, &Damage{1, usage.ErrNotRecording}
	}
	return summary, context.Cause(ctx)
}

// split starts a decoder for each run of whole lines, and hands them over in order.
func split(ctx context.Context, in io.Reader, pieces chan<- chan piece) {
	defer close(pieces)
	send := func(decode func() piece) bool {
		decoded := make(chan piece, 1)
		select {
		case pieces <- decoded:
			go func() { decoded <- decode() }()
			return true
		case <-ctx.Done():
			return false
		}
	}
	runs := bufio.NewScanner(in)
	runs.Buffer(make([]byte, maxLineBytes), maxLineBytes)
	runs.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := bytes.LastIndexByte(data, '\n') + 1
		if atEOF {
			end = len(data)
		}
		if end == 0 || !atEOF && len(data) < maxLineBytes/2 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	next := 1
	for runs.Scan() {
		run, first := bytes.Clone(runs.Bytes()), next
		count := bytes.Count(run, []byte{'\n'})
		if next += count; !send(func() piece { return decode(run, first, count) }) {
			return
		}
	}
	if err := runs.Err(); errors.Is(err, bufio.ErrTooLong) {
		send(func() piece { return piece{err: &Damage{next, fmt.Errorf("it is longer than %d bytes", maxLineBytes)}} })
	} else if err != nil {
		send(func() piece { return piece{err: err} })
	}
}

func decode(run []byte, number, count int) piece {
	const shortestSample = 64
	p := piece{lines: make([]usage.Line, 0, min(count, len(run)/shortestSample)+1)}
	for number--; len(run) > 0; {
		var encoded []byte
		var whole bool
		encoded, run, whole = bytes.Cut(run, []byte{'\n'})
		if number++; len(bytes.TrimSpace(encoded)) == 0 {
			continue
		}
		p.lines = append(p.lines, usage.Line{})
		if err := json.Unmarshal(encoded, &p.lines[len(p.lines)-1]); err != nil {
			if p.lines = p.lines[:len(p.lines)-1]; whole {
				p.err = &Damage{number, fmt.Errorf("it is damaged: %.200s", err.Error())}
			}
			break
		}
		p.numbers = append(p.numbers, number)
	}
	return p
}
