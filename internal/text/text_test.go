package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Line(`it's "größe" 日本`), `it's "größe" 日本`},
		{Line("a\tb\n\x1b[2J"), `a\tb\n\x1b[2J`},
		{Line("\u009b\u202e\xff"), `\u009b\u202e` + "\ufffd"},
		{Block("a\tb\r\n"), "a\tb\\r\n"},
		{Count(1, "node"), "1 node"},
		{Count(0, "node"), "0 nodes"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestClosest(t *testing.T) {
	choices := []string{"job", "json", "list", "num-cpus", "num-gpus", "run", "start-timeout", "status"}
	for word, want := range map[string]string{
		"lsit": "list", "rnu": "run", "stauts": "status", "NUM_GPUS": "num-gpus", "num-cpu": "num-cpus", "start-timout": "start-timeout",
		"j": "job", "jobid": "job", "python": "", "partition": "", "x": "", "": "",
	} {
		if got := Closest(word, choices); got != want {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("\x1b]0;title\a\x9b")
	f.Fuzz(func(t *testing.T, s string) {
		if line := Line(s); strings.ContainsFunc(line, unicode.IsControl) || !utf8.ValidString(line) || Line(line) != line {
			t.Errorf("%q became %q", s, line)
		}
	})
}
