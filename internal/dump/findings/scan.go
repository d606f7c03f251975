// Package findings picks the errors out of logs, and says what they have in common.
package findings

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/diagnose"
)

const (
	// Shown is how many of the earliest errors a summary has.
	Shown   = 5
	maxLine = 400
	// A log that is all errors costs no more than its first ones.
	maxPerFile  = 2000
	maxDistinct = 100
	maxPerNode  = 2000
	// tracebackBytes is how far after a line with a time an exception still belongs to it.
	tracebackBytes = 8 << 10
	stampLayout    = "2006-01-02 15:04:05,000"
)

// A Finding is an error on a node.
type Finding struct {
	File   string
	Offset int64
	// Time is the file's last change, and Rough is set, if the line has none.
	Time  time.Time
	Rough bool
	Text  string
	// Fact marks what the kernel says, which outranks any log.
	Fact bool

	cause string
}

var (
	// signs spare most lines that begin with no time, or with a colour, the slow expressions below.
	signs = [][]byte{[]byte("Error"), []byte(" error"), []byte("Exception"), []byte("*** SIG"), []byte("what():"), []byte("\tERR"), []byte("CRITICAL")}
	// unstamped matches Python's exceptions, and the last words of a process that crashed.
	unstamped = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:[\w.]*(?:Error|Exception)(?:\([\w.]*\))?(?::|$)|\*\*\* SIG|  what\(\):|Fatal Python error|Bus error)`)
	})
	colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*m") })
	// harmless errors are in the logs of clusters that work.
	harmless = []string{"metrics exporter", "Failed to export metrics", "Report event failed", "Get dashboard http address failed"}
)

// A Scanner gathers one node's findings.
type Scanner struct {
	earliest map[string]Finding
	file     string
	modified time.Time
	// The counts and the last error with a time are the current file's.
	errors, distinct int
	last             time.Time
	lastHarmless     bool
	lastOffset       int64
}

// Begin starts a file.
func (s *Scanner) Begin(file string, modified time.Time) {
	*s = Scanner{earliest: s.earliest, file: file, modified: modified}
	if s.earliest == nil {
		s.earliest = map[string]Finding{}
	}
}

// Scan looks at the lines that begin in window[from:to]. The window begins at offset in the file.
func (s *Scanner) Scan(window []byte, from, to int, offset int64) {
	// A line that has begun before belongs to the part before.
	for start := max(from-1, 0); start < to && s.errors < maxPerFile && s.distinct < maxDistinct; {
		length := bytes.IndexByte(window[start:], '\n')
		if length < 0 {
			length = len(window) - start
		}
		if line := window[start : start+min(length, maxLine)]; start >= from && mayBeError(line) {
			s.consider(line, offset+int64(start))
		}
		start += length + 1
	}
}

// mayBeError is quick, since it sees every line.
func mayBeError(line []byte) bool {
	if _, rest, stamped := cutStamp(line); stamped {
		return len(rest) > 1 && rest[1] != 'I' && rest[1] != 'W' && rest[1] != 'D'
	}
	return slices.ContainsFunc(signs, func(sign []byte) bool { return bytes.Contains(line, sign) })
}

func cutStamp(line []byte) (stamp, rest []byte, stamped bool) {
	line = bytes.TrimPrefix(line, []byte("["))
	if len(line) <= len(stampLayout) || line[4] != '-' || line[13] != ':' {
		return nil, nil, false
	}
	return line[:len(stampLayout)], line[len(stampLayout):], true
}

func (s *Scanner) consider(line []byte, offset int64) {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = colours().ReplaceAll(line, nil)
	}
	when, text, isError := parse(bytes.TrimRight(line, "\r"))
	if !isError {
		return
	}
	s.errors++
	found := Finding{File: s.file, Offset: offset, Time: when, Text: text}
	isHarmless := slices.ContainsFunc(harmless, func(part string) bool { return strings.Contains(text, part) })
	switch {
	case !when.IsZero():
		s.last, s.lastOffset, s.lastHarmless = when, offset, isHarmless
	case !s.last.IsZero() && offset-s.lastOffset < tracebackBytes:
		found.Time, isHarmless = s.last, s.lastHarmless
	default:
		found.Time, found.Rough = s.modified, true
	}
	if isHarmless {
		return
	}
	key := kind(text)
	known, seen := s.earliest[key]
	if seen && !found.Time.Before(known.Time) || !seen && len(s.earliest) >= maxPerNode {
		return
	}
	cause, _ := diagnose.Line(text)
	found.cause = cause.Name
	s.earliest[key] = found
	s.distinct++
}

// parse reads "[TIME E PID TID] text" from Ray's C++, "TIME\tERROR text" from its Python, or a line with no time.
func parse(line []byte) (when time.Time, text string, isError bool) {
	stamp, rest, stamped := cutStamp(line)
	if !stamped {
		return when, string(line), unstamped().Match(line)
	}
	level, text, _ := strings.Cut(strings.TrimLeft(string(rest), " \t"), " ")
	if !slices.Contains([]string{"E", "C", "ERR", "ERROR", "CRITICAL"}, level) {
		return when, "", false
	}
	if _, after, found := strings.Cut(text, "] "); line[0] == '[' && found {
		text = after
	}
	when, _ = time.ParseInLocation(stampLayout, string(stamp), time.Local)
	return when, text, true
}

// kind is an error without the numbers and ids by which its repeats differ.
func kind(text string) string {
	words := strings.Fields(text)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") }), " ")
}

// Findings returns the earliest errors, and the first sign of each known cause.
func (s *Scanner) Findings() []Finding {
	var kept []Finding
	causes := map[string]bool{"": true}
	for i, found := range slices.SortedFunc(maps.Values(s.earliest), earlier) {
		if i < Shown || !causes[found.cause] {
			kept, causes[found.cause] = append(kept, found), true
		}
	}
	return kept
}
