package usage

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/backend"
	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/text"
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
)

// Fit is the request that would have fitted the recorded work, with headroom. What the figures cannot tell is left out.
func (s *Summary) Fit() scheduler.Shape {
	if !slices.ContainsFunc(s.Nodes, func(n *NodeSummary) bool { return n.Seconds > 0 }) {
		return scheduler.Shape{}
	}
	var fit scheduler.Shape
	hadGPUs, gpus, memory := false, 0, 0.0
	for _, node := range s.Nodes {
		if !node.Idle() || node.Lost != "" || node.MemoryPeak.Of(node.MemoryLimit).Value > holdsData {
			fit.Nodes++
		}
		fit.CPUs, memory = max(fit.CPUs, node.fittingCPUs()), max(memory, node.fittingMemory())
		hadGPUs = hadGPUs || len(node.GPUs) > 0
		gpus = max(gpus, len(slices.DeleteFunc(slices.Clone(node.GPUs), func(g *GPUSummary) bool {
			return g.Idle() && g.MemoryPeak.Of(g.MemoryTotal).Value <= holdsData
		})))
	}
	fit.Nodes = max(fit.Nodes, 1)
	if s.Ray && memory > 0 {
		memory = max(memory/rayTaskShare, rayLeast)
	}
	if fit.MemoryBytes = roundUp(memory, 256<<20); memory > 4<<30 {
		fit.MemoryBytes = roundUp(memory, 1<<30)
	}
	if hadGPUs {
		fit.GPUs = &gpus
	}
	// Only work that was seen to succeed shows the time that it needs.
	if s.ExitCode == Known(0) {
		fit.Time = time.Duration(roundUp(s.Seconds*timeHeadroom+60, 300)) * time.Second
	}
	return fit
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
	if n.OOMKills.Value > 0 {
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

// Headlines are the job's totals, a phrase for each resource.
func (s *Summary) Headlines() []string {
	t := s.Totals()
	var lines []string
	if t.CPUsUsed.Known {
		lines = append(lines, fmt.Sprintf("%s of %s CPUs on average (%s)", t.CPUsUsed.CPUs(), t.CPUsAllocated.Count(), t.CPUsUsed.Of(t.CPUsAllocated).Share()))
	}
	if n := t.Fullest; n != nil {
		lines = append(lines, fmt.Sprintf("memory up to %s of %s (%s) on %s",
			n.MemoryPeak.Bytes(), n.MemoryLimit.Bytes(), n.MemoryPeak.Of(n.MemoryLimit).Share(), n.Node))
	}
	if t.GPUPercent.Known || t.GPUMemory.Known {
		lines = append(lines, fmt.Sprintf("%s with use %s and memory up to %s", text.Count(t.GPUs, "GPU"), t.GPUPercent.Percent(), t.GPUMemory.Share()))
	}
	return lines
}

// Brief is a few lines for a job's log, fit for a terminal. If nothing was sampled it has only the reasons. It never
// suggests less memory than leastMemory.
func (s *Summary) Brief(leastMemory int64) []string {
	var lines []string
	if headlines := s.Headlines(); len(headlines) > 0 {
		lines = append(lines, fmt.Sprintf("used in %s on %s: %s", Span(s.Seconds), text.Count(len(s.Nodes), "node"), strings.Join(headlines, "; ")))
	}
	const mostFindings, mostCaveats = 3, 2
	findings, caveats := s.Findings(), s.Caveats()
	if t := s.Totals(); t.GPUs == 0 { // a machine with no GPUs needs no word on its missing driver
		caveats = slices.DeleteFunc(caveats, func(caveat string) bool { return strings.Contains(caveat, "GPU figures") })
	}
	lines = slices.Concat(lines, findings[:min(len(findings), mostFindings)], caveats[:min(len(caveats), mostCaveats)])
	fit := s.Fit()
	if fit.MemoryBytes > 0 {
		fit.MemoryBytes = max(fit.MemoryBytes, leastMemory)
	}
	if prefix, options := backend.Directives(fit); len(options) > 0 && s.InJob() {
		lines = append(lines, "would fit next time: "+prefix+" "+strings.Join(options, " "))
	}
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	return lines
}

// InJob reports whether the figures are a job's own, with nobody else's work in them.
func (s *Summary) InJob() bool {
	return !slices.ContainsFunc(s.Nodes, func(n *NodeSummary) bool { return n.Scope != "" && n.Scope != cgroup.Job })
}
