package view

import (
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

const (
	longestHistory = 120
	// nearlyFull is the share of a memory limit from which its bar is red.
	nearlyFull = 0.9
)

// A gauge is one of the figures that have a bar and a history.
type gauge int

const (
	cpu gauge = iota
	memory
	gpu
	gauges
)

var gaugeNames = [gauges]string{"CPU", "memory", "GPU"}

func (g gauge) share(s usage.Snapshot) usage.Figure {
	switch g {
	case cpu:
		return s.CPUsUsed.Of(s.CPUsAllocated)
	case memory:
		return s.MemoryUsed.Of(s.MemoryLimit)
	default:
		return s.GPUPercent().Of(hundred)
	}
}

func (g gauge) describe(s usage.Snapshot) string {
	switch g {
	case cpu:
		return cpusOf(s.CPUsUsed, s.CPUsAllocated)
	case memory:
		return bytesOf(s.MemoryUsed, s.MemoryLimit)
	default:
		return text.Count(len(s.GPUs), "GPU")
	}
}

func (g gauge) look(share usage.Figure) look {
	if g == memory && share.Value >= nearlyFull {
		return alarming
	}
	return busy
}

// A track is a node's, or the whole job's, latest figures and their past.
type track struct {
	usage.Snapshot
	history    [gauges][]usage.Figure
	gpuHistory [][]usage.Figure
}

func (t *track) take(s usage.Snapshot) {
	remember := func(history *[]usage.Figure, share usage.Figure) {
		*history = append((*history)[max(len(*history)-longestHistory, 0):], share)
	}
	t.Snapshot = s
	for g := range gauges {
		remember(&t.history[g], g.share(s))
	}
	for i, device := range s.GPUs {
		if i == len(t.gpuHistory) {
			t.gpuHistory = append(t.gpuHistory, nil)
		}
		remember(&t.gpuHistory[i], device.Percent.Of(hundred))
	}
}
