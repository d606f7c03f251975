package exit

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func TestCodeOf(t *testing.T) {
	silent := fmt.Errorf("ask: %w", scheduler.ErrUnavailable)
	for _, c := range []struct {
		err            error
		fallback, want Code
	}{
		{nil, Failed, OK},
		{OK.Err(), Failed, OK},
		{Usage.Wrap(Hint(nil, "none")), Failed, OK},
		{io.EOF, Internal, Internal},
		{Code(42), Failed, 42},
		{Hint(Partial.Errorf("n01"), "look"), Failed, Partial},
		{Internal.Wrap(Usage.Wrap(io.EOF)), Failed, Internal},
		{errors.Join(io.EOF, Timeout), Failed, Timeout},
		{scheduler.ErrNoJob, Internal, Usage},
		{scheduler.ErrUnknownJob, Failed, Usage},
		{silent, Failed, TryAgain},
		{silent, Internal, Internal},
	} {
		if got := CodeOf(c.err, c.fallback); got != c.want {
			t.Errorf("CodeOf(%v, %d) = %d, want %d", c.err, c.fallback, got, c.want)
		}
	}
}

func TestPrint(t *testing.T) {
	hinted := fmt.Errorf("outer: %w", Hint(errors.New("bad \x1b[2J"), "try %d", 2))
	for err, want := range map[error]string{
		nil:                     "",
		Partial:                 "",
		Usage.Wrap(io.EOF):      "berth: EOF\n",
		hinted:                  "berth: outer: bad \\x1b[2J\nhint: try 2\n",
		Parse(Describe(hinted)): "berth: outer: bad \\x1b[2J\nhint: try 2\n",
		Parse("100% full\n"):    "berth: 100% full\n",
	} {
		var out strings.Builder
		if Print(&out, "berth", err); out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("failed\nhint: free 5%")
	f.Fuzz(func(t *testing.T, description string) {
		if got := Describe(Parse(description)); got != strings.TrimSpace(description) {
			t.Errorf("%q became %q", description, got)
		}
	})
}
