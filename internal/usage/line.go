package usage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/scheduler"
)

// Version changes when a reader of the last one would misread a recording. New keys do not count.
const Version = 1

// A Kind is the "type" of a recording's line.
type Kind string

// The kinds of line.
const (
	// Header is the first line.
	Header Kind = "berth-usage"
	// NodeLine comes before a node's samples, and again when its facts change.
	NodeLine Kind = "node"
	Sample   Kind = "sample"
	// Lost says why a node sends no more samples.
	Lost Kind = "lost"
	// End is the last line, unless the recorder was killed.
	End Kind = "end"
)

// A Line is one line of a recording. Its kind decides which fields it has; docs/usage.md is the definition.
type Line struct {
	Kind Kind `json:"type"`

	Version int             `json:"version,omitempty"`
	Start   *time.Time      `json:"start,omitempty"`
	Cluster string          `json:"cluster,omitempty"`
	Job     scheduler.JobID `json:"job,omitempty"`
	Ray     bool            `json:"ray,omitempty"`

	Node string `json:"node,omitempty"`
	// Time is in seconds since Start. A sample covers the Seconds before it.
	Time    Figure `json:"t,omitzero"`
	Seconds Figure `json:"dt,omitzero"`

	Scope         cgroup.Scope `json:"scope,omitempty"`
	CPUsAllocated Figure       `json:"cpus_allocated,omitzero"`
	MemoryLimit   Figure       `json:"memory_limit_bytes,omitzero"`
	Devices       []Device     `json:"devices,omitempty"`
	Unavailable   Reasons      `json:"unavailable,omitempty"`

	CPUs       Figure            `json:"cpus,omitzero"`
	Memory     Figure            `json:"mem,omitzero"`
	MemoryHigh Figure            `json:"mem_high,omitzero"`
	Cache      Figure            `json:"cache,omitzero"`
	OOMKills   Figure            `json:"oom,omitzero"`
	GPUPercent Figures           `json:"gpu,omitempty"`
	GPUMemory  Figures           `json:"gpu_mem,omitempty"`
	CPUSeconds map[string]Figure `json:"programs,omitempty"`
	Tasks      map[string]int    `json:"tasks,omitempty"`

	Error    string `json:"error,omitempty"`
	ExitCode Figure `json:"exit_code,omitzero"`
}

// facts is the node line of a snapshot.
func facts(name string, s Snapshot) Line {
	line := Line{Kind: NodeLine, Node: name, Scope: s.Scope, CPUsAllocated: s.CPUsAllocated, MemoryLimit: s.MemoryLimit}
	for figure, reason := range s.Unavailable {
		if figure != "memory_peak_bytes" { // which a recording does not hold
			line.Unavailable.Add(reason, figure)
		}
	}
	for _, gpu := range s.GPUs {
		line.Devices = append(line.Devices, gpu.Device)
	}
	return line
}

// sample is the sample line of an update. It counts only the kills after the earlier ones.
func sample(name string, u Update, earlierKills Figure) Line {
	line := Line{
		Kind: Sample, Node: name, Time: Known(u.Elapsed.Seconds()), Seconds: u.Seconds, CPUs: u.CPUsUsed,
		Memory: u.MemoryUsed, MemoryHigh: u.MemoryHigh, Cache: u.MemoryCache, CPUSeconds: u.CPUSeconds,
	}
	if u.OOMKills.Known {
		line.OOMKills = Known(u.OOMKills.Value - earlierKills.Value)
	}
	for _, gpu := range u.GPUs {
		line.GPUPercent, line.GPUMemory = append(line.GPUPercent, gpu.Percent), append(line.GPUMemory, gpu.MemoryUsed)
	}
	line.Tasks = Tally(u.RunningTasks)
	return line
}

// Tally counts equal names.
func Tally(names []string) map[string]int {
	counts := make(map[string]int)
	for _, name := range names {
		counts[name]++
	}
	return counts
}

// ListTasks writes counted tasks as "load, train x4".
func ListTasks(counts map[string]int) string {
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprintf("%s x%d", name, counts[name])
		}
	}
	return strings.Join(names, ", ")
}
