package usage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/backend"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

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
// suggests less memory than leastMemory. Nobody has asked for it, so it judges a short run only if memory ran out.
func (s *Summary) Brief(leastMemory int64) []string {
	var lines []string
	if headlines := s.Headlines(); len(headlines) > 0 {
		lines = append(lines, fmt.Sprintf("used in %s on %s: %s", Span(s.Seconds), text.Count(len(s.Nodes), "node"), strings.Join(headlines, "; ")))
	}
	const mostFindings, mostCaveats = 3, 2
	findings, caveats, fit := s.Findings(), s.Caveats(), s.Fit()
	if s.isShort() {
		findings, fit = s.dangers(), scheduler.Shape{}
		if slices.ContainsFunc(s.Nodes, (*NodeSummary).ranOutOfMemory) {
			fit.MemoryBytes = s.fittingMemory()
		}
	}
	if t := s.Totals(); t.GPUs == 0 { // a machine with no GPUs needs no word on its missing driver
		caveats = slices.DeleteFunc(caveats, func(caveat string) bool { return strings.Contains(caveat, "GPU figures") })
	}
	lines = slices.Concat(lines, findings[:min(len(findings), mostFindings)], caveats[:min(len(caveats), mostCaveats)])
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
