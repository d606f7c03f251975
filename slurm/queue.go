package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Names and comments are free text, so fields and rows end with characters that nobody types.
const (
	fieldEnd = "\x1f"
	rowEnd   = "\x1e"
)

var jobFields = []string{
	"JobID", "State", "Reason", "RestartCnt", "NumNodes", "NodeList", "StartTime", "EndTime", "TimeLimit", "JobArrayID",
	"Comment", "Name",
}

// Jobs calls squeue once.
func (s Scheduler) Jobs(ctx context.Context) ([]scheduler.Job, error) {
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	output, err := query(ctx, "squeue", "--noheader", "--local", "--all", "--array", "--user="+strconv.Itoa(os.Getuid()),
		"--Format="+strings.Join(jobFields, ":0"+fieldEnd+",")+":0"+rowEnd)
	if err != nil {
		return nil, err
	}
	return parseJobs(output, scheduler.Run{Cluster: cluster, UID: os.Getuid()})
}

func parseJobs(output string, owner scheduler.Run) ([]scheduler.Job, error) {
	var jobs []scheduler.Job
	for line := range strings.SplitSeq(output, rowEnd+"\n") {
		if line == "" {
			continue
		}
		f := strings.SplitN(line, fieldEnd, len(jobFields))
		if len(f) < len(jobFields) || !rawJobID.MatchString(f[0]) {
			return nil, fmt.Errorf("%w: squeue printed %q", scheduler.ErrUnavailable, line)
		}
		names, err := hostlist.Expand(f[5])
		if err != nil {
			return nil, err
		}
		job := scheduler.Job{
			Run: owner, State: f[1], Phase: phaseOf(f[1], f[2]), Reason: f[2], NodeCount: leadingNumber(f[4]),
			Start: parseTime(f[6]), Handle: scheduler.JobID(f[9]), Tag: strings.TrimPrefix(f[10], "(null)"), Name: f[11],
		}
		job.Job, job.Restart = scheduler.JobID(f[0]), leadingNumber(f[3])
		if f[8] != "UNLIMITED" {
			job.End = parseTime(f[7])
		}
		for _, name := range names {
			job.Nodes = append(job.Nodes, scheduler.Node{Name: name})
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// Requeue calls scontrol once.
func (Scheduler) Requeue(ctx context.Context, job scheduler.Job) error {
	id := cmp.Or(job.Handle, job.Job)
	if err := checkID(id); err != nil {
		return err
	}
	_, err := query(ctx, "scontrol", "requeue", string(id))
	return err
}

// Shrink kills the job's processes on the other nodes at once.
func (Scheduler) Shrink(ctx context.Context, id scheduler.JobID, keep []string) error {
	if err := checkID(id); err != nil {
		return err
	}
	// scontrol writes two scripts into its working folder, and is content if it cannot.
	_, err := query(ctx, "sh", "-c", `cd /proc && exec scontrol update "$@"`, "sh", "JobId="+string(id), "NodeList="+hostlist.Fold(keep))
	return err
}

// Cancel calls scancel once, with the jobs in the order given.
func (Scheduler) Cancel(ctx context.Context, ids ...scheduler.JobID) error {
	if len(ids) == 0 {
		return nil
	}
	var order []string
	tasks := map[string][]string{}
	for _, id := range ids {
		if err := checkID(id); err != nil {
			return err
		}
		job := string(id)
		if array, _, isTask := strings.Cut(job, "_"); isTask {
			job = array + "_"
		}
		if tasks[job] == nil {
			order = append(order, job)
		}
		tasks[job] = append(tasks[job], string(id))
	}
	// scancel makes a request for each word, and takes an array's tasks in one, as 7_[1-3].
	args := []string{"--quiet"}
	for _, job := range order {
		args = append(args, hostlist.Fold(tasks[job]))
	}
	if _, err := query(ctx, "scancel", args...); !errors.Is(err, scheduler.ErrUnknownJob) {
		return err
	}
	return nil
}
