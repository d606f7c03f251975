package dump

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// describeTime bounds the wait for the scheduler, whose trouble may be the reason for the dump.
const describeTime = 5 * time.Second

// jobs holds the scheduler's word on each of the nodes' jobs.
type jobs map[scheduler.Run]job

type job struct {
	scheduler.Job
	err error
}

func (d Dump) describeJobs(ctx context.Context) jobs {
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	described := jobs{}
	for _, node := range d.Nodes {
		if _, asked := described[node.Run]; !asked && node.Run.Job != "" {
			found, err := d.Scheduler.Describe(ctx, node.Run.Job)
			described[node.Run] = job{found, err}
		}
	}
	return described
}

func (j jobs) record() string {
	var records []string
	for _, job := range j {
		if job.Record != "" {
			records = append(records, job.Record)
		}
	}
	slices.Sort(records)
	return strings.Join(records, "\n")
}
