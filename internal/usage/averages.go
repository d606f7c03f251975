package usage

import (
	"maps"
	"math"
	"slices"
)

// A Mean is a weighted average of the figures that are known.
type Mean struct{ sum, weight float64 }

// Add takes one figure.
func (m *Mean) Add(f Figure, weight float64) {
	if f.Known {
		m.sum, m.weight = m.sum+f.Value*weight, m.weight+weight
	}
}

// Figure is the mean so far.
func (m Mean) Figure() Figure { return Figure{m.sum, true}.Of(Figure{m.weight, true}) }

// MarshalJSON writes the Figure.
func (m Mean) MarshalJSON() ([]byte, error) { return m.Figure().MarshalJSON() }

// CPU use is counted in steps of a twentieth of a CPU, up to maxSteps.
const (
	stepsPerCPU = 20
	maxSteps    = 4096 * stepsPerCPU
)

// Levels holds the seconds that were spent at each level of CPU use.
type Levels struct{ secondsByStep map[int32]float64 }

func (l *Levels) add(cpus Figure, seconds float64) {
	if l.secondsByStep == nil {
		l.secondsByStep = map[int32]float64{}
	}
	if cpus.Known {
		l.secondsByStep[int32(min(math.Round(cpus.Value*stepsPerCPU), maxSteps))] += seconds
	}
}

// Figure is the number of CPUs that was enough for 95% of the time.
func (l Levels) Figure() Figure {
	var total, below float64
	steps := slices.Sorted(maps.Keys(l.secondsByStep))
	for _, step := range steps {
		total += l.secondsByStep[step]
	}
	for _, step := range steps {
		if below += l.secondsByStep[step]; total > 0 && below >= 0.95*total {
			return Known(float64(step) / stepsPerCPU)
		}
	}
	return Figure{}
}

// MarshalJSON writes the Figure.
func (l Levels) MarshalJSON() ([]byte, error) { return l.Figure().MarshalJSON() }
