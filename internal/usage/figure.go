// Package usage is the client side of berth's account of a job: what the nodes report, the recording of it, and
// the summary. Package probe is the node's side; view and report are for people.
package usage

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Figure is a number that may be unavailable, which its zero value is. In JSON it is a number or null.
type Figure struct {
	Value float64
	Known bool
}

// largestFigure is the last number that float64 counts up to exactly.
const largestFigure = 1 << 53

// Known makes a figure, to a thousandth.
func Known[T ~int | ~int64 | ~uint64 | ~float64](value T) Figure {
	whole, fraction := math.Modf(float64(value))
	if fraction == 0 {
		return Figure{whole, true}
	}
	return Figure{math.Round(float64(value)*1000) / 1000, true}
}

// Max is the higher of two figures, or the one that is known.
func (f Figure) Max(other Figure) Figure {
	if !f.Known || other.Known && other.Value > f.Value {
		return other
	}
	return f
}

// Plus is the sum of those figures that are known.
func (f Figure) Plus(other Figure) Figure {
	return Figure{f.Value + other.Value, f.Known || other.Known}
}

// Of is f as a share of whole, where 1 is all of it.
func (f Figure) Of(whole Figure) Figure {
	if !f.Known || whole.Value <= 0 {
		return Figure{}
	}
	return Figure{f.Value / whole.Value, true}
}

// MarshalJSON writes a number with no exponent, so that counts of bytes are integers to every reader.
func (f Figure) MarshalJSON() ([]byte, error) {
	if !f.Known {
		return []byte("null"), nil
	}
	return f.Append(nil), nil
}

// UnmarshalJSON accepts null, and numbers that a node could have measured.
func (f *Figure) UnmarshalJSON(encoded []byte) error {
	if string(encoded) == "null" {
		*f = Figure{}
		return nil
	}
	value, err := strconv.ParseFloat(string(encoded), 64)
	if err != nil || value < 0 || value > largestFigure {
		return fmt.Errorf("%.40s is not a figure", encoded)
	}
	*f = Figure{value, true}
	return nil
}

// Figures has one figure for each GPU.
type Figures []Figure

// At is unavailable past the end.
func (f Figures) At(index int) Figure {
	if index >= len(f) {
		return Figure{}
	}
	return f[index]
}

// String is the bare number, or empty.
func (f Figure) String() string { return string(f.Append(nil)) }

// Append adds String to a text.
func (f Figure) Append(text []byte) []byte {
	if !f.Known {
		return text
	}
	if whole := int64(f.Value); float64(whole) == f.Value {
		return strconv.AppendInt(text, whole, 10)
	}
	return strconv.AppendFloat(text, Known(f.Value).Value, 'f', -1, 64)
}

// NotAvailable stands for an unavailable figure in text.
const NotAvailable = "n/a"

// CPUs writes a number of CPUs in use.
func (f Figure) CPUs() string {
	if f.Value >= 10 {
		return f.format("%.1f", 1)
	}
	return f.format("%.2f", 1)
}

// Count writes a number that is usually whole.
func (f Figure) Count() string { return f.format("%.6g", 1) }

// Percent writes a figure that is in percent.
func (f Figure) Percent() string { return f.format("%.0f%%", 1) }

// Share writes the result of Of in percent.
func (f Figure) Share() string { return f.format("%.0f%%", 100) }

// Bytes writes a size.
func (f Figure) Bytes() string {
	if !f.Known {
		return NotAvailable
	}
	return humanize.IBytes(uint64(f.Value))
}

func (f Figure) format(verb string, scale float64) string {
	if !f.Known {
		return NotAvailable
	}
	return fmt.Sprintf(verb, f.Value*scale)
}

// Span writes a length of time in seconds as people do: 2.5s, 3m10s, 48h.
func Span(seconds float64) string {
	span := time.Duration(seconds * float64(time.Second))
	switch {
	case span < 10*time.Second:
		return span.Round(100 * time.Millisecond).String()
	case span.Round(time.Second) < time.Hour:
		return strings.Replace(span.Round(time.Second).String(), "m0s", "m", 1)
	}
	return strings.Replace(strings.TrimSuffix(span.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}
