package slurm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
)

// maxListedJobs keeps --jobs within the kernel's limit on one argument. Past it squeue lists every job.
const maxListedJobs = 10000

// Status calls squeue once. It asks scontrol about PrivateData as well, if another user's job is missing.
func (s Scheduler) Status(ctx context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error) {
	statuses := make(map[scheduler.Run]scheduler.Status, len(runs))
	for _, run := range runs {
		statuses[run] = scheduler.Status{Detail: "the scheduler did not answer"}
	}
	if len(runs) == 0 {
		return statuses, nil
	}
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return statuses, err
	}
	var asked []scheduler.Run
	for _, run := range runs {
		switch {
		case run.Cluster != cluster:
			statuses[run] = scheduler.Status{Detail: "on another cluster"}
		case !isRawID(run.Job):
			statuses[run] = scheduler.Status{Detail: "not a Slurm job id"}
		default:
			asked = append(asked, run)
		}
	}
	if len(asked) == 0 {
		return statuses, nil
	}
	rows, err := liveRows(ctx, asked)
	if err != nil {
		return statuses, err
	}
	var maybeHidden []scheduler.Run
	for _, run := range asked {
		if row, ok := rows[run.Job]; ok {
			statuses[run] = row.judge(run)
		} else if uid := os.Getuid(); uid == 0 || uid == run.UID {
			statuses[run] = notInQueue
		} else {
			maybeHidden = append(maybeHidden, run)
		}
	}
	if len(maybeHidden) == 0 {
		return statuses, nil
	}
	private, err := configured(ctx, "PrivateData")
	if err != nil {
		return statuses, err
	}
	for _, run := range maybeHidden {
		statuses[run] = notInQueue
		if slices.Contains(strings.Split(strings.ToLower(private), ","), "jobs") {
			statuses[run] = scheduler.Status{Detail: "PrivateData hides other users' jobs"}
		}
	}
	return statuses, nil
}

var notInQueue = scheduler.Status{Liveness: scheduler.Over, Detail: "no longer in the queue"}

func isRawID(id scheduler.JobID) bool { return rawJobID.MatchString(string(id)) }

// overflows matters because one such id in --jobs fails the whole call. Large federations have them.
func overflows(id string) bool {
	_, err := strconv.ParseInt(id, 10, 32)
	return err != nil
}

type row struct {
	state   string
	uid     int
	restart int
}

// liveRows has no --states: before 22.05 "all" loses running jobs that carry a flag, and the default loses none.
func liveRows(ctx context.Context, runs []scheduler.Run) (map[scheduler.JobID]row, error) {
	// With a single id, an unknown job is an error like any other. With two, it is just left out.
	ids := []string{string(runs[0].Job)}
	mine := true
	for _, run := range runs {
		ids, mine = append(ids, string(run.Job)), mine && run.UID == os.Getuid()
	}
	// The caller's own job must be in any complete answer.
	canary := scheduler.JobID(os.Getenv("SLURM_JOB_ID"))
	if isRawID(canary) {
		ids = append(ids, string(canary))
	}
	args := []string{"--noheader", "--local", "--all", "--Format=JobID:0|,State:0|,UserID:0|,RestartCnt:0|"}
	if len(ids) <= maxListedJobs && !slices.ContainsFunc(ids, overflows) {
		args = append(args, "--jobs="+strings.Join(ids, ","))
	}
	if mine {
		args = append(args, "--user="+strconv.Itoa(os.Getuid()))
	}
	output, err := query(ctx, "squeue", args...)
	if err != nil {
		return nil, err
	}
	rows, err := parseRows(output)
	if _, seen := rows[canary]; err == nil && isRawID(canary) && !seen {
		err = fmt.Errorf("%w: squeue left out this very job, %s", scheduler.ErrUnavailable, canary)
	}
	return rows, err
}

func parseRows(output string) (map[scheduler.JobID]row, error) {
	rows := map[scheduler.JobID]row{}
	for line := range strings.Lines(output) {
		var id scheduler.JobID
		var r row
		_, err := fmt.Sscan(strings.ReplaceAll(line, "|", " "), &id, &r.state, &r.uid, &r.restart)
		if err != nil || !isRawID(id) {
			return nil, fmt.Errorf("%w: squeue printed %q", scheduler.ErrUnavailable, strings.TrimSpace(line))
		}
		rows[id] = r
	}
	return rows, nil
}

func (r row) judge(run scheduler.Run) scheduler.Status {
	if r.uid != run.UID {
		return scheduler.Status{Liveness: scheduler.Over, Detail: "its id now belongs to another user's job"}
	}
	status := scheduler.Status{Detail: r.state}
	switch r.state {
	case "COMPLETING", "REQUEUED", "STAGE_OUT", "EXPEDITING":
		// The restart count rises as soon as a requeue is asked for, while the old processes still run.
		status.Liveness = scheduler.Alive
	case "RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "SIGNALING", "RESIZING":
		if r.restart > run.Restart {
			return scheduler.Status{Liveness: scheduler.Over, Detail: "requeued and started again"}
		}
		status.Liveness = scheduler.Alive
	case "PENDING", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "COMPLETED", "CANCELLED", "FAILED",
		"TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY":
		status.Liveness = scheduler.Over
	}
	return status
}
