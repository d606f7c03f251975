package findings

import (
	"slices"
	"strings"
	"testing"
	"time"
)

var modified = time.Date(2026, 1, 1, 13, 0, 0, 0, time.Local)

func scan(logs ...string) []Finding {
	var s Scanner
	for _, log := range logs {
		s.Begin("log", modified)
		s.Scan([]byte(log), 0, len(log), 0)
	}
	return s.Findings()
}

func TestErrorsAreFoundInRaysFormats(t *testing.T) {
	var got []string
	for _, found := range scan(`[2026-01-01 12:00:01,000 I 1 1] (raylet) a.cc:1: error count: 0
[2026-01-01 12:00:02,000 E 1 1] (raylet) core.cc:2: Failed to establish connection to the metrics exporter agent
[2026-01-01 12:00:05,500 C 1 1] (raylet) a.cc:3: Check failed: worker 17
[2026-01-01 12:00:06,000 C 1 1] (raylet) a.cc:3: Check failed: worker 18
`, "2026-01-01 12:00:03,000\tERROR agent.py:4 -- broken\r\nTraceback:\n    raise KeyError(name)\nKeyError: 'a'\n",
		"2026-01-01 12:00:00,000\tERROR event_agent.py:103 -- Report event failed\nNonHttpUrlClientError: a\n",
		"\x1b[31mray.exceptions.RayTaskError(ValueError)\x1b[0m: bad\nno Error: here\n") {
		got = append(got, found.Time.Format("15:04:05.0 ")+found.Text)
	}
	want := []string{
		"12:00:03.0 agent.py:4 -- broken", "12:00:03.0 KeyError: 'a'", "12:00:05.5 (raylet) a.cc:3: Check failed: worker 17",
		"13:00:00.0 ray.exceptions.RayTaskError(ValueError): bad",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestALogInTwoPartsGivesTheSameFindings(t *testing.T) {
	const log = "no KeyError: a\n[2026-01-01 12:00:05,500 C 1 1] b\n\nValueError: c"
	for cut := range len(log) {
		var s Scanner
		s.Begin("log", modified)
		s.Scan([]byte(log), 0, cut, 0)
		s.Scan([]byte(log), cut, len(log), 0)
		if got := s.Findings(); len(got) != 2 || s.errors != 2 || !slices.Equal(got, scan(log)) {
			t.Errorf("cut at %d: %v", cut, got)
		}
	}
}

func TestTheCauseIsFoundBehindManyEarlierErrors(t *testing.T) {
	var noise strings.Builder
	for _, word := range strings.Fields("a b c d e f g h") {
		noise.WriteString("[2026-01-01 12:00:01,000 E 1 1] lost " + word + "\n")
	}
	groups := Merge(map[string][]Finding{
		"n01": scan(noise.String(), "OSError: [Errno 24] Too many open files\n"),
		"n02": scan("[2026-01-01 12:00:00,000 E 7 7] lost a\n"),
	})
	if !slices.Equal(groups[0].Nodes, []string{"n02", "n01"}) {
		t.Errorf("the earliest error is on %v", groups[0].Nodes)
	}
	if cause, evidence, _ := Cause(groups); cause.Name != "Ray ran out of file descriptors" || evidence.Nodes[0] != "n01" {
		t.Errorf("got %q from %v", cause.Name, evidence)
	}
	groups = append(groups, Group{Finding{Text: "oom-kill: 1", Fact: true}, []string{"n03"}})
	if cause, _, _ := Cause(groups); cause.Name != "memory ran out" {
		t.Errorf("a log outranks the kernel: %q", cause.Name)
	}
}

func FuzzScan(f *testing.F) {
	f.Add("[2026-01-01 12:00:05,500 C 1 1] a\nKeyError: b")
	f.Fuzz(func(t *testing.T, log string) {
		for _, found := range scan(log) {
			if len(found.Text) > maxLine || strings.Contains(found.Text, "\n") {
				t.Errorf("%q is not one short line", found.Text)
			}
		}
	})
}
