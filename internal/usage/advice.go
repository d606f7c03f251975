package usage

import (
	"math"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/backend"
	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	headroom     = 1.2
	timeHeadroom = 1.25
	// afterKill multiplies a limit that proved too low. By how much, nobody can know.
	afterKill = 2
	// An idle node that held more than this share of its memory may be there for its memory.
	holdsData = 0.25
	// Ray sets 30% of a node's memory aside for objects, and its head does not start in much less than rayLeast.
	rayTaskShare, rayLeast = 0.7, 2 << 30
	// A recording of less than longEnough seconds is mostly the work's start. It needs enoughSamples to show any use.
	longEnough, enoughSamples = 30, 5
)

func (s *Summary) isShort() bool { return s.Seconds < longEnough }

// showsUse reports whether the samples can tell what the work keeps busy. Its peak memory needs no more than one.
func (s *Summary) showsUse() bool {
	return slices.ContainsFunc(s.Nodes, func(n *NodeSummary) bool { return n.Seconds >= longEnough || n.Samples >= enoughSamples })
}

func (s *Summary) succeeded() bool { return s.ExitCode == Known(0) }

// Fit is the request that would have fitted the recorded work, with headroom. What the figures cannot tell is left out.
func (s *Summary) Fit() scheduler.Shape {
	if !slices.ContainsFunc(s.Nodes, func(n *NodeSummary) bool { return n.Seconds > 0 }) {
		return scheduler.Shape{}
	}
	var fit scheduler.Shape
	if s.showsUse() {
		fit = s.fittingCounts()
	}
	fit.MemoryBytes = s.fittingMemory()
	// Only work that was seen to succeed shows the time that it needs.
	if s.succeeded() {
		fit.Time = time.Duration(roundUp(s.Seconds*timeHeadroom+60, 300)) * time.Second
	}
	return fit
}

// fittingCounts has the nodes, CPUs and GPUs.
func (s *Summary) fittingCounts() (fit scheduler.Shape) {
	hadGPUs, gpus := false, 0
	for _, node := range s.Nodes {
		if !node.Idle() || node.Lost != "" || node.MemoryPeak.Of(node.MemoryLimit).Value > holdsData {
			fit.Nodes++
		}
		fit.CPUs, hadGPUs = max(fit.CPUs, node.fittingCPUs()), hadGPUs || len(node.GPUs) > 0
		gpus = max(gpus, len(slices.DeleteFunc(slices.Clone(node.GPUs), func(g *GPUSummary) bool {
			return g.Idle() && g.MemoryPeak.Of(g.MemoryTotal).Value <= holdsData
		})))
	}
	if fit.Nodes = max(fit.Nodes, 1); hadGPUs {
		fit.GPUs = &gpus
	}
	return fit
}

func (s *Summary) fittingMemory() int64 {
	memory := 0.0
	for _, node := range s.Nodes {
		memory = max(memory, node.fittingMemory())
	}
	if s.Ray && memory > 0 {
		memory = max(memory/rayTaskShare, rayLeast)
	}
	if memory > 4<<30 {
		return roundUp(memory, 1<<30)
	}
	return roundUp(memory, 256<<20)
}

func (n *NodeSummary) fittingCPUs() int {
	busy := n.CPUsBusy.Figure().Max(n.CPUsMean.Figure())
	if !busy.Known {
		return 0
	}
	wanted := max(math.Ceil(busy.Value*headroom), 1)
	// Work that fills its CPUs fits them. Only work that took more, where nothing stops it, needs more.
	const noise = 1.05
	if busy.Value <= n.CPUsAllocated.Value*noise {
		wanted = min(wanted, math.Ceil(n.CPUsAllocated.Value))
	}
	return int(wanted)
}

func (n *NodeSummary) fittingMemory() float64 {
	if n.ranOutOfMemory() {
		return afterKill * n.MemoryLimit.Max(n.MemoryPeak).Value
	}
	return headroom * n.MemoryPeak.Value
}

func roundUp(value float64, unit int64) int64 { return int64(math.Ceil(value/float64(unit))) * unit }

// Directives is Fit as the lines of a batch script.
func (s *Summary) Directives() []string {
	prefix, options := backend.Directives(s.Fit())
	lines := make([]string, len(options))
	for i, option := range options {
		lines[i] = prefix + " " + option
	}
	return lines
}

// AdviceNote says how to read the directives.
func (s *Summary) AdviceNote() string {
	note := "With headroom, for one task on each node."
	switch {
	case !s.showsUse():
		note = "With headroom. There are too few samples to size nodes, CPUs or GPUs."
	case s.isShort():
		note += " In so short a recording the work's start weighs heavily."
	case s.Ray:
		note += " With fewer CPUs, Ray runs fewer tasks at once."
	}
	if !s.InJob() {
		note += " The figures behind it count other work on the nodes too."
	}
	if !s.succeeded() {
		return note + " The work was not seen to succeed, so its time is unknown."
	}
	return note + " The time covers the recorded part of the job."
}

// InJob reports whether the figures are a job's own, with nobody else's work in them.
func (s *Summary) InJob() bool {
	return !slices.ContainsFunc(s.Nodes, func(n *NodeSummary) bool { return n.Scope != "" && n.Scope != cgroup.Job })
}
