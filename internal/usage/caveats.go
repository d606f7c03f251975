package usage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/cgroup"
)

// Caveats says what limits the figures.
func (s *Summary) Caveats() []string {
	var caveats []string
	if !s.Complete {
		caveats = append(caveats, "The recording has no end: it was cut off, or is still being written.")
	}
	return append(caveats, Group(s.Nodes, func(n *NodeSummary) (string, []string) {
		devices := make([]Device, len(n.GPUs))
		for i, gpu := range n.GPUs {
			devices[i] = gpu.Device
		}
		return n.Node, caveatsOf(n.Scope, n.Unavailable, devices)
	}, "%s: %s.")...)
}

// Caveats says what limits the snapshot's figures.
func (s Snapshot) Caveats() []string {
	return caveatsOf(s.Scope, s.Unavailable, facts(s.Node, s).Devices)
}

func caveatsOf(scope cgroup.Scope, reasons Reasons, devices []Device) []string {
	var caveats []string
	if scope != cgroup.Job && scope != "" {
		caveats = append(caveats, fmt.Sprintf("the figures are %s-wide, because berth is in no job's cgroup there", scope))
	}
	figures := map[string][]string{}
	for figure, reason := range reasons {
		figures[reason] = append(figures[reason], figure)
	}
	for _, device := range devices {
		for figure, reason := range device.Unavailable {
			if !slices.Contains(figures[reason], "gpus") {
				figures[reason] = append(figures[reason], "GPU "+figure)
			}
		}
	}
	var missing []string
	for reason, names := range figures {
		slices.Sort(names)
		listed := strings.NewReplacer("_bytes", "", "_percent", "", "_", " ", "gpus", "GPU figures", "cpus", "CPUs", "oom", "out-of-memory").
			Replace(strings.Join(slices.Compact(names), ", "))
		missing = append(missing, fmt.Sprintf("%s unavailable (%s)", listed, reason))
	}
	slices.Sort(missing)
	return append(caveats, missing...)
}
