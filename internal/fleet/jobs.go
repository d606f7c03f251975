package fleet

import (
	"context"

	"github.com/berth-hpc/berth/scheduler"
)

// ResolveJobs turns the value of --job into jobs, the head's first.
func ResolveJobs(_ context.Context, _ scheduler.Scheduler, name string) ([]scheduler.JobID, error) {
	return []scheduler.JobID{scheduler.JobID(name)}, nil
}
