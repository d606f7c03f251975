package scheduler

import "time"

// A Shape is what a job asks for. A zero or nil field asks for nothing.
type Shape struct {
	Nodes int
	// CPUs, MemoryBytes and GPUs are for each node.
	CPUs        int
	MemoryBytes int64
	GPUs        *int
	Time        time.Duration
}
