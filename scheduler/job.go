package scheduler

import (
	"fmt"
	"slices"
	"time"
)

// A JobID is a scheduler's id for a job. In a [Run] it is the raw id: an array task's own, or that of a
// heterogeneous job's leader.
type JobID string

// A Run is one execution of a job. A requeued job keeps its id and is a new run.
type Run struct {
	Cluster string `json:"cluster"`
	Job     JobID  `json:"job"`
	Restart int    `json:"restart"`
	UID     int    `json:"uid"`
}

func (r Run) String() string {
	if r.Restart == 0 {
		return "job " + string(r.Job)
	}
	return fmt.Sprintf("job %s (restart %d)", r.Job, r.Restart)
}

// A Job is a run and what the scheduler gave it.
type Job struct {
	Run
	// Handle is how the scheduler shows the job, and names it and no other in [Queue.Cancel]. An array's task
	// needs one: while it is pending it shares its raw id with the others, and one task's raw id is the array's too.
	Handle JobID
	Name   string
	Tag    string
	Phase  Phase
	// State is the scheduler's own word for the phase, and Reason its word for why.
	State  string
	Reason string
	Nodes  []Node
	// Resized means that the job's nodes have changed since it began: it has lost some, or given them up.
	Resized bool
	// NodeCount is how many nodes the job has or waits for.
	NodeCount int
	// Start is expected while the job is pending. Start and End are zero when unknown or unlimited.
	Start time.Time
	End   time.Time
	// Log is the file that holds the job's output, if it has one.
	Log string
	// Copies is set by Current when the scheduler launched this very process as one of several tasks.
	Copies int
	// Record is the scheduler's own description, for diagnostics.
	Record string
}

// NodeNames lists the job's nodes in the scheduler's order.
func (j Job) NodeNames() []string {
	names := make([]string, len(j.Nodes))
	for i, node := range j.Nodes {
		names[i] = node.Name
	}
	return names
}

// Has reports whether the job holds part of the named node.
func (j Job) Has(name string) bool {
	return slices.ContainsFunc(j.Nodes, func(node Node) bool { return node.Name == name })
}

// A Node is a job's share of one machine.
type Node struct {
	Name string `json:"name"`
	CPUs int    `json:"cpus"`
	// GPUs is [Unmanaged] where the scheduler does not hand out GPUs.
	GPUs int `json:"gpus"`
	// MemoryBytes is 0 where the scheduler sets no limit.
	MemoryBytes int64  `json:"memory_bytes"`
	Partition   string `json:"partition,omitempty"`
	// Group is the component of a heterogeneous job, from 0.
	Group int `json:"group"`
}

// Unmanaged is the count of a resource that is the job's to use wherever it is visible.
const Unmanaged = -1

// A Phase is where a job is in its life.
type Phase int

// The phases. From Ending on, the job's processes have been told to stop or are gone.
const (
	Pending Phase = iota
	Running
	Suspended
	Ending
	TimedOut
	Preempted
	Ended
)

// Liveness is the scheduler's word on whether a run can still have processes.
type Liveness int

// Only Over is a positive word that a run has ended. Errors, other clusters and hidden jobs are Unknown.
const (
	Unknown Liveness = iota
	Alive
	Over
)

func (l Liveness) String() string {
	return [...]string{"unknown", "alive", "over"}[l]
}

// Status is a run's liveness and the grounds for it.
type Status struct {
	Liveness Liveness
	// Detail is for people: the scheduler's state, or why there is no verdict.
	Detail string
}
