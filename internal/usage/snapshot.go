package usage

import (
	"time"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// Service samples a node. It sends an [Update] at once, another at the end of each window, and a last one when its
// stdin ends.
const Service remote.Service[Request, Update] = "berth-usage"

// A Request says how to sample a node.
type Request struct {
	Share scheduler.Node
	// Interval is the length of a window. With 0 it grows with the time since the start.
	Interval time.Duration
	// Detail adds what only a live view shows: single CPUs and processes, and the whole node.
	Detail bool
	// Once asks for one window's update and no other.
	Once bool
}

// Window is the length of the window that begins after elapsed. Growing windows give a short job fine detail, and
// a long one a small file.
func (r Request) Window(elapsed time.Duration) time.Duration {
	if r.Interval > 0 {
		return r.Interval
	}
	const windowsPerLength = 300
	return min(max(elapsed/windowsPerLength, time.Second), time.Minute).Truncate(time.Second)
}

// An Update is one message from a node.
type Update struct {
	Snapshot
	// Elapsed runs from the start of sampling to the end of the window. It is 0 in the first update.
	Elapsed time.Duration
	// MemoryHigh is the most that was in use during the window, page cache apart.
	MemoryHigh Figure
	// CPUSeconds has the busiest programs' time by name, since an update last had it. A recording looks at the
	// processes only as often as it can afford.
	CPUSeconds map[string]Figure
	// Terminated says that the scheduler sent SIGTERM, as the job's end or as a warning of it.
	Terminated bool
}

// A Snapshot is a job's use of one node over one window. Its JSON is a contract with users' scripts.
type Snapshot struct {
	Node string          `json:"node"`
	Job  scheduler.JobID `json:"job,omitempty"`
	// Error says why the node gave no figures.
	Error   string       `json:"error,omitempty"`
	Scope   cgroup.Scope `json:"scope,omitempty"`
	Seconds Figure       `json:"window_seconds"`

	CPUsUsed      Figure `json:"cpus_used"`
	CPUsAllocated Figure `json:"cpus_allocated"`
	// PerCPU has the CPUs that the job may run on. PerCPUScope says whose use it counts.
	PerCPU      []CPU        `json:"per_cpu"`
	PerCPUScope cgroup.Scope `json:"per_cpu_scope,omitempty"`

	MemoryUsed  Figure `json:"memory_used_bytes"`
	MemoryLimit Figure `json:"memory_limit_bytes"`
	MemoryCache Figure `json:"memory_cache_bytes"`
	// MemoryPeak is the kernel's, since the job began and with the page cache.
	MemoryPeak Figure `json:"memory_peak_bytes"`
	OOMKills   Figure `json:"oom_kills"`

	GPUs         []GPU     `json:"gpus"`
	Processes    []Process `json:"processes"`
	RunningTasks []string  `json:"running_tasks"`
	NodeWide     NodeWide  `json:"node_wide"`
	Unavailable  Reasons   `json:"unavailable,omitempty"`
}

// Reasons says why figures are unavailable, by their names in JSON.
type Reasons map[string]string

// Add gives the named figures a reason.
func (r *Reasons) Add(reason string, names ...string) {
	if *r == nil {
		*r = Reasons{}
	}
	for _, name := range names {
		(*r)[name] = reason
	}
}

// A CPU is one of the kernel's logical CPUs.
type CPU struct {
	Number  int    `json:"cpu"`
	Percent Figure `json:"percent"`
}

// NodeWide counts everyone on the node.
type NodeWide struct {
	CPUsUsed    Figure `json:"cpus_used"`
	CPUs        Figure `json:"cpus"`
	MemoryUsed  Figure `json:"memory_used_bytes"`
	MemoryTotal Figure `json:"memory_total_bytes"`
}

// A Device is what stays the same about a GPU or a MIG instance.
type Device struct {
	// Index is the device's place among the job's on this node, as CUDA numbers them.
	Index       int     `json:"index"`
	UUID        string  `json:"uuid,omitempty"`
	Name        string  `json:"name,omitempty"`
	MemoryTotal Figure  `json:"memory_total_bytes"`
	Unavailable Reasons `json:"unavailable,omitempty"`
}

// A GPU is a device's use over a window.
type GPU struct {
	Device
	Percent    Figure       `json:"utilization_percent"`
	MemoryUsed Figure       `json:"memory_used_bytes"`
	MemoryFree Figure       `json:"memory_free_bytes"`
	Processes  []GPUProcess `json:"processes"`
}

// A GPUProcess is one of the job's processes on a GPU.
type GPUProcess struct {
	PID    int    `json:"pid"`
	Name   string `json:"name"`
	Memory Figure `json:"memory_used_bytes"`
}

// A Process is one of the job's. Its name has no arguments, which can hold secrets.
type Process struct {
	PID      int    `json:"pid"`
	Name     string `json:"name"`
	CPUsUsed Figure `json:"cpus_used"`
	Resident Figure `json:"resident_bytes"`
}

// GPUPercent is the mean use of those GPUs that report it.
func (s Snapshot) GPUPercent() Figure {
	var use Mean
	for _, gpu := range s.GPUs {
		use.Add(gpu.Percent, 1)
	}
	return use.Figure()
}
