package execute

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// interleave writes drawn pieces to two nodes' stdout, and returns what each was given and what came out.
func interleave(t *rapid.T, format Format) (given [2]string, printed string) {
	var stdout bytes.Buffer
	o, _ := newOutput(Request{Format: format, Stdout: &stdout, Stderr: io.Discard}, []string{"0", "1"}, func(error) {})
	pieces := rapid.SampledFrom([]string{"\n", "a\nb\n\nc", "\x00\"\\", "\xc3", "\xa9", "\r", strings.Repeat("é", keptBytes/3)})
	for _, piece := range rapid.SliceOf(pieces).Draw(t, "pieces") {
		rank := rapid.IntRange(0, 1).Draw(t, "rank")
		stream, _ := o.streams(rank)
		_, _ = io.WriteString(stream, piece)
		given[rank] += piece
	}
	o.finish(0)
	o.finish(1)
	if err := o.close([]result{{code: 3}, {failure: errors.New("lost")}}); err != nil {
		t.Fatal(err)
	}
	return given, stdout.String()
}

func TestLinesStayWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given, printed := interleave(t, Prefixed)
		got := map[string]string{}
		for line := range strings.Lines(printed) {
			name, rest, _ := strings.Cut(line, ": ")
			got[name] += rest
		}
		for rank, name := range []string{"0", "1"} {
			if want := given[rank]; got[name] != want && (got[name] != want+"\n" || strings.HasSuffix(want, "\n")) {
				t.Fatalf("node %s gave %.200q, and %.200q came out", name, want, got[name])
			}
		}
	})
}

func TestJSONKeepsEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given, printed := interleave(t, JSON)
		var results []struct {
			Stdout string
			Exact  []byte `json:"stdout_base64"`
			Code   *int   `json:"exit_code"`
			Error  *string
		}
		if err := json.Unmarshal([]byte(printed), &results); err != nil || !utf8.ValidString(printed) {
			t.Fatalf("%v in %.300q", err, printed)
		}
		if *results[0].Code != 3 || results[0].Error != nil || results[1].Code != nil || *results[1].Error != "lost" {
			t.Fatalf("wrong ends in %.300q", printed)
		}
		for rank, result := range results {
			if !utf8.ValidString(given[rank]) {
				result.Stdout = string(result.Exact)
			}
			if result.Stdout != given[rank] {
				t.Fatalf("gave %.200q, and %.200q came out", given[rank], result.Stdout)
			}
		}
	})
}

func TestLateNodeGetsAllOfStdin(t *testing.T) {
	input := bytes.Repeat([]byte("0123456789"), trimBytes/4)
	b := newBroadcast(bytes.NewReader(input), 3, func(err error) { t.Error(err) })
	b.leave(2)
	for rank := range 2 {
		var got bytes.Buffer
		if !b.copyTo(&got, rank) || !bytes.Equal(got.Bytes(), input) {
			t.Errorf("node %d got %d bytes that differ from the input", rank, got.Len())
		}
	}
}

func TestBrokenStdinIsNoEndOfFile(t *testing.T) {
	var failure error
	b := newBroadcast(iotest.TimeoutReader(strings.NewReader("part")), 1, func(err error) { failure = err })
	if b.copyTo(io.Discard, 0) || !errors.Is(failure, iotest.ErrTimeout) {
		t.Errorf("the failure was %v", failure)
	}
}

func TestNodeThatIsListedTwiceHasTwoLogs(t *testing.T) {
	dir := t.TempDir()
	logs, err := createLogs(dir, []string{"a", "a"})
	if err != nil {
		t.Fatal(err)
	}
	logs[1].brief = true
	err = errors.Join(logs[0].write([]byte("x")), logs[1].write([]byte("y")), logs[1].write([]byte("z")), logs[0].close())
	if second, _ := os.ReadFile(filepath.Join(dir, "a.1.log")); err != nil || string(second) != "yz" {
		t.Errorf("got %q, %v", second, err)
	}
}
