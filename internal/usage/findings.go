package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// The thresholds of the findings. Shares are of what the job was given.
const (
	// An idle node's daemons, Ray's among them, stay below both.
	idleCPUs, idleShare = 0.15, 0.05
	idleGPUPercent      = 1
	lowShare            = 0.3
	nearLimit           = 0.9
	gpuNearLimit        = 0.95
	// Work is uneven if the busiest has this many times the share of the least busy, and this much more.
	unevenRatio, unevenGap = 1.5, 0.15
)

// Idle reports whether the GPU is known to have done next to nothing.
func (g *GPUSummary) Idle() bool {
	use := g.PercentMean.Figure()
	return use.Known && use.Value < idleGPUPercent
}

// Idle reports whether the node is known to have done next to nothing.
func (n *NodeSummary) Idle() bool {
	cpus := n.CPUsMean.Figure()
	return cpus.Known && cpus.Value < min(idleCPUs, idleShare*n.CPUsAllocated.Value) &&
		!slices.ContainsFunc(n.GPUs, func(g *GPUSummary) bool { return g.PercentMean.Figure().Value >= idleGPUPercent })
}

func (n *NodeSummary) ranOutOfMemory() bool { return n.OOMKills.Value > 0 }

// CPUShare is the mean share of the node's allocated CPUs that was in use.
func (n *NodeSummary) CPUShare() Figure { return n.CPUsMean.Figure().Of(n.CPUsAllocated) }

// GPUPercent is the mean use of the node's GPUs.
func (n *NodeSummary) GPUPercent() Figure {
	var use Mean
	for _, gpu := range n.GPUs {
		use.Add(gpu.PercentMean.Figure(), 1)
	}
	return use.Figure()
}

// Totals are the figures of the whole job.
type Totals struct {
	// CPUsUsed and CPUsAllocated are over the nodes that gave figures.
	CPUsUsed, CPUsAllocated Figure
	// Fullest is the node that came nearest to its memory limit, if any gave figures.
	Fullest    *NodeSummary
	GPUs       int
	GPUPercent Figure
	// GPUMemory is the highest share of any GPU's memory that was in use.
	GPUMemory Figure
}

// Totals adds up the nodes.
func (s *Summary) Totals() Totals {
	var t Totals
	var use Mean
	fullest := -1.0
	for _, node := range s.Nodes {
		if used := node.CPUsMean.Figure(); used.Known {
			t.CPUsUsed, t.CPUsAllocated = t.CPUsUsed.Plus(used), t.CPUsAllocated.Plus(node.CPUsAllocated)
		}
		if share := node.MemoryPeak.Of(node.MemoryLimit); node.MemoryPeak.Known && share.Value > fullest {
			t.Fullest, fullest = node, share.Value
		}
		for _, gpu := range node.GPUs {
			t.GPUs, t.GPUMemory = t.GPUs+1, t.GPUMemory.Max(gpu.MemoryPeak.Of(gpu.MemoryTotal))
			use.Add(gpu.PercentMean.Figure(), 1)
		}
	}
	t.GPUPercent = use.Figure()
	return t
}

// Findings says in a sentence each what a person would want to know, the gravest first.
func (s *Summary) Findings() []string { return slices.Concat(s.dangers(), s.waste()) }

type sentences []string

func (s *sentences) say(subjects, format string) {
	if subjects != "" {
		*s = append(*s, fmt.Sprintf(format, subjects))
	}
}

// dangers are what has ended work, or nearly did.
func (s *Summary) dangers() (found sentences) {
	found.say(s.nodesWhere((*NodeSummary).ranOutOfMemory), "Out of memory: the kernel killed processes on %s.")
	found.say(s.nodesWhere(func(n *NodeSummary) bool {
		return !n.ranOutOfMemory() && n.MemoryPeak.Of(n.MemoryLimit).Value >= nearLimit
	}), "Memory near the limit: %s reached 90%% of it or more.")
	found.say(s.gpusWhere(func(g *GPUSummary) bool { return g.MemoryPeak.Of(g.MemoryTotal).Value >= gpuNearLimit }),
		"GPU memory nearly full: %s.")
	return append(found, Group(s.Nodes, func(n *NodeSummary) (string, []string) { return n.Node, nonEmpty(n.Lost) }, "Lost %s: %s.")...)
}

// waste is what the job held and did not use.
func (s *Summary) waste() (found sentences) {
	found.say(s.nodesWhere((*NodeSummary).Idle), "Idle nodes: %s.")
	found.say(s.gpusWhere((*GPUSummary).Idle), "Idle GPUs: %s.")
	found.say(s.unevenNodes(), "Imbalance between nodes: %s.")
	found.say(s.unevenGPUs(), "Imbalance between GPUs: %s.")
	totals := s.Totals()
	if use := totals.GPUPercent; use.Value >= idleGPUPercent && use.Value < 100*lowShare {
		found.say(use.Percent(), "Low GPU use: %s on average.")
	}
	// CPUs that wait for busy GPUs are no fault.
	if share := totals.CPUsUsed.Of(totals.CPUsAllocated); share.Known && share.Value < lowShare && totals.GPUPercent.Value < 100*lowShare {
		found.say(share.Share(), "Low CPU use: %s of the allocation on average.")
	}
	return found
}

// Group writes each distinct remark once. The format takes the nodes that share a remark, and the remark.
func Group[T any](nodes []T, remarksOf func(T) (name string, remarks []string), format string) []string {
	var order []string
	names := map[string][]string{}
	for _, node := range nodes {
		name, remarks := remarksOf(node)
		for _, remark := range remarks {
			if names[remark] == nil {
				order = append(order, remark)
			}
			names[remark] = append(names[remark], name)
		}
	}
	for i, remark := range order {
		order[i] = fmt.Sprintf(format, hostlist.Fold(names[remark]), remark)
	}
	return order
}

func nonEmpty(remark string) []string {
	if remark == "" {
		return nil
	}
	return []string{remark}
}

func (s *Summary) nodesWhere(holds func(*NodeSummary) bool) string {
	var names []string
	for _, node := range s.Nodes {
		if holds(node) {
			names = append(names, node.Node)
		}
	}
	return hostlist.Fold(names)
}

func (s *Summary) gpusWhere(holds func(*GPUSummary) bool) string {
	const mostGroups = 6
	groups := Group(s.Nodes, func(n *NodeSummary) (string, []string) {
		var indexes []string
		for _, gpu := range n.GPUs {
			if holds(gpu) {
				indexes = append(indexes, fmt.Sprint(gpu.Index))
			}
		}
		return n.Node, nonEmpty(strings.Join(indexes, ","))
	}, "%s GPU %s")
	if len(groups) > mostGroups {
		groups = append(groups[:mostGroups], "and "+text.Count(len(groups)-mostGroups, "more group"))
	}
	return strings.Join(groups, "; ")
}

// A worker is a node or GPU that was not idle, with the share of it that was in use.
type worker struct {
	name  string
	share Figure
}

func (s *Summary) unevenNodes() string {
	var workers []worker
	for _, node := range s.Nodes {
		if share := node.CPUShare(); share.Known && !node.Idle() {
			workers = append(workers, worker{node.Node, share})
		}
	}
	return uneven(workers, "%s used %s of its CPUs and %s %s")
}

func (s *Summary) unevenGPUs() string {
	var workers []worker
	for _, node := range s.Nodes {
		for _, gpu := range node.GPUs {
			if share := gpu.PercentMean.Figure().Of(Known(100)); share.Known && !gpu.Idle() {
				workers = append(workers, worker{fmt.Sprintf("%s GPU %d", node.Node, gpu.Index), share})
			}
		}
	}
	return uneven(workers, "%s was %s busy and %s %s")
}

func uneven(workers []worker, format string) string {
	if len(workers) == 0 {
		return ""
	}
	byShare := func(a, b worker) int { return cmp.Compare(a.share.Value, b.share.Value) }
	most, least := slices.MaxFunc(workers, byShare), slices.MinFunc(workers, byShare)
	if most.share.Value < max(unevenRatio*least.share.Value, least.share.Value+unevenGap) {
		return ""
	}
	return fmt.Sprintf(format, most.name, most.share.Share(), least.name, least.share.Share())
}
