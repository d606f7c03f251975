package usage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/scheduler"
)

// Limits keep a damaged recording, or a job with ever new task names, from taking all memory.
const (
	maxNodes    = 65536
	maxDevices  = 256
	maxPrograms = 4096
	maxSeconds  = 10 * 365 * 24 * 3600
)

// A Summary is what a recording's lines add up to. Its size does not depend on their number.
type Summary struct {
	Cluster string          `json:"cluster,omitempty"`
	Job     scheduler.JobID `json:"job,omitempty"`
	Start   time.Time       `json:"start"`
	Seconds float64         `json:"seconds"`
	// Complete is false if the recorder was killed, or is still at work.
	Complete bool   `json:"complete"`
	ExitCode Figure `json:"exit_code"`
	// Ray is set if the work is known to have run on Ray.
	Ray   bool           `json:"ray"`
	Nodes []*NodeSummary `json:"nodes"`

	byName   map[string]*NodeSummary
	programs map[string]float64
}

// A NodeSummary is one node's part. Means are over the time in which a figure was available.
type NodeSummary struct {
	Node          string        `json:"node"`
	Scope         cgroup.Scope  `json:"scope,omitempty"`
	Lost          string        `json:"lost,omitempty"`
	Seconds       float64       `json:"seconds"`
	Samples       int           `json:"samples"`
	CPUsAllocated Figure        `json:"cpus_allocated"`
	CPUsMean      Mean          `json:"cpus_mean"`
	CPUsBusy      Levels        `json:"cpus_p95"`
	MemoryLimit   Figure        `json:"memory_limit_bytes"`
	MemoryMean    Mean          `json:"memory_mean_bytes"`
	MemoryPeak    Figure        `json:"memory_peak_bytes"`
	OOMKills      Figure        `json:"oom_kills"`
	GPUs          []*GPUSummary `json:"gpus"`
	Unavailable   Reasons       `json:"unavailable,omitempty"`

	// Index is the node's place in Nodes.
	Index int `json:"-"`
}

// A GPUSummary is one device's part.
type GPUSummary struct {
	Device
	PercentMean Mean   `json:"utilization_mean_percent"`
	PercentPeak Figure `json:"utilization_peak_percent"`
	MemoryPeak  Figure `json:"memory_peak_bytes"`
}

// Node finds a node by its name in the recording.
func (s *Summary) Node(name string) *NodeSummary { return s.byName[name] }

// Add takes the next line, or says why it cannot be next.
func (s *Summary) Add(line *Line) error {
	switch {
	case s.byName == nil:
		return s.begin(line)
	case line.Kind == Header:
		return errors.New("a second recording begins here")
	case line.Time.Value > maxSeconds || line.Seconds.Value > maxSeconds:
		return errors.New("its time is more than ten years")
	}
	node := s.byName[line.Node]
	if node == nil && (line.Kind == Sample || line.Kind == Lost) {
		return fmt.Errorf("no line before it describes the node %.80q", line.Node)
	}
	s.Seconds = max(s.Seconds, line.Time.Value)
	switch line.Kind {
	case NodeLine:
		return s.describe(line)
	case Sample:
		s.Ray = s.Ray || len(line.Tasks) > 0 || line.CPUSeconds["raylet"].Known
		s.addPrograms(line.CPUSeconds)
		return node.add(line)
	case Lost:
		node.Lost = cmp.Or(line.Error, "no reason was recorded")
	case End:
		s.Complete, s.ExitCode = true, line.ExitCode
	default:
		return fmt.Errorf("its type %.80q is unknown", line.Kind)
	}
	return nil
}

// ErrNotRecording is the error for a first line that is no header.
var ErrNotRecording = errors.New("this is not a recording of berth-usage")

func (s *Summary) begin(line *Line) error {
	switch {
	case line.Kind != Header:
		return ErrNotRecording
	case line.Version != Version:
		return fmt.Errorf("the recording has version %d, and this berth reads version %d", line.Version, Version)
	case line.Start == nil:
		return errors.New(`the header has no "start"`)
	}
	*s = Summary{
		Cluster: line.Cluster, Job: line.Job, Start: *line.Start, Ray: line.Ray,
		Nodes: []*NodeSummary{}, byName: map[string]*NodeSummary{}, programs: map[string]float64{},
	}
	return nil
}

func (s *Summary) describe(line *Line) error {
	node := s.byName[line.Node]
	switch {
	case line.Node == "":
		return errors.New(`it has no "node"`)
	case len(line.Devices) > maxDevices || node == nil && len(s.Nodes) == maxNodes:
		return fmt.Errorf("a recording holds at most %d nodes with %d GPUs each", maxNodes, maxDevices)
	case node == nil:
		node = &NodeSummary{Node: line.Node, Index: len(s.Nodes), GPUs: []*GPUSummary{}}
		s.Nodes, s.byName[line.Node] = append(s.Nodes, node), node
	}
	node.Scope, node.Unavailable = line.Scope, line.Unavailable
	node.CPUsAllocated, node.MemoryLimit = line.CPUsAllocated, line.MemoryLimit
	for index, device := range line.Devices {
		if index == len(node.GPUs) {
			node.GPUs = append(node.GPUs, &GPUSummary{})
		}
		gpu := node.GPUs[index]
		device.Index, device.MemoryTotal = index, cmp.Or(device.MemoryTotal, gpu.MemoryTotal)
		gpu.Device = device
	}
	return nil
}

func (n *NodeSummary) add(line *Line) error {
	if !line.Time.Known || !line.Seconds.Known {
		return errors.New(`a sample needs "t" and "dt"`)
	}
	if count := max(len(line.GPUPercent), len(line.GPUMemory)); count > len(n.GPUs) {
		return fmt.Errorf("it has figures for %d GPUs, but the node has %d", count, len(n.GPUs))
	}
	seconds := line.Seconds.Value
	n.Seconds, n.Samples = n.Seconds+seconds, n.Samples+1
	n.CPUsMean.Add(line.CPUs, seconds)
	n.CPUsBusy.add(line.CPUs, seconds)
	n.MemoryMean.Add(line.Memory, seconds)
	n.MemoryPeak, n.OOMKills = n.MemoryPeak.Max(line.Memory).Max(line.MemoryHigh), n.OOMKills.Max(line.OOMKills)
	for index, percent := range line.GPUPercent {
		n.GPUs[index].PercentMean.Add(percent, seconds)
		n.GPUs[index].PercentPeak = n.GPUs[index].PercentPeak.Max(percent)
	}
	for index, used := range line.GPUMemory {
		n.GPUs[index].MemoryPeak = n.GPUs[index].MemoryPeak.Max(used)
	}
	return nil
}

func (s *Summary) addPrograms(cpuSeconds map[string]Figure) {
	for name, seconds := range cpuSeconds {
		s.programs[name] += seconds.Value
	}
	if len(s.programs) > maxPrograms {
		for _, program := range s.Programs()[maxPrograms/2:] {
			delete(s.programs, program.Name)
		}
	}
}

// A Program is the CPU time of all processes with one name.
type Program struct {
	Name       string `json:"name"`
	CPUSeconds Figure `json:"cpu_seconds"`
	// Percent is the program's part of all that were ranked.
	Percent Figure `json:"percent"`
}

// Programs lists where the CPU time went, the most first. It misses processes that came and went between two looks.
func (s *Summary) Programs() []Program { return Rank(s.programs) }

// Rank sorts programs by their CPU seconds, the most first.
func Rank(cpuSeconds map[string]float64) []Program {
	programs := make([]Program, 0, len(cpuSeconds))
	var total float64
	for _, name := range slices.Sorted(maps.Keys(cpuSeconds)) {
		programs, total = append(programs, Program{Name: name, CPUSeconds: Known(cpuSeconds[name])}), total+cpuSeconds[name]
	}
	for i := range programs {
		programs[i].Percent = programs[i].CPUSeconds.Of(Figure{total / 100, true})
	}
	slices.SortStableFunc(programs, func(a, b Program) int { return cmp.Compare(b.CPUSeconds.Value, a.CPUSeconds.Value) })
	return programs
}
