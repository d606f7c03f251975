package alloc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// DefaultDownTime is above a scheduler's usual grace time and a site's epilog.
const DefaultDownTime = 2 * time.Minute

// Down cancels an allocation's jobs, and waits until they are gone. It is no error if there are none.
func Down(c *cli.Context) error {
	a, err := named(c)
	if err != nil {
		return err
	}
	if len(c.Passed) > 0 {
		return c.Usagef("unexpected argument %q", c.Passed[0])
	}
	// Without the plan, a job that the keeper is just submitting ends as it starts.
	p, unplanned := a.readPlan()
	a.removePlan()
	var seen []scheduler.JobID
	err = a.cancel(c, c.Duration("timeout"), func(job label.Job) bool {
		if !slices.Contains(seen, job.Handle) {
			seen = append(seen, job.Handle)
		}
		return true
	})
	if err != nil {
		if unplanned == nil {
			a.report(a.writePlan(p))
		}
		return err
	}
	a.sweep(c, nil)
	if len(seen) == 0 {
		c.Logf("you have no allocation %s", a.name)
	} else {
		c.Logf("%s is down: %s ended", a.name, text.Count(len(seen), "job"))
	}
	_ = os.RemoveAll(a.dir())
	return nil
}

// cancel ends the jobs that match, also those that appear meanwhile, and returns once the queue has none.
func (a *allocation) cancel(ctx context.Context, limit time.Duration, match func(label.Job) bool) error {
	if limit > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out after %v", limit))
		defer stop()
	}
	var left []label.Job
	var failure error
	for looks := (backoff{first: 25 * time.Millisecond, longest: 5 * time.Second}); ; {
		jobs, err := a.jobs(ctx)
		if err != nil && left == nil {
			return exit.Hint(fmt.Errorf("cannot end the allocation %s%s: %w", a.name, a.lastSeen(), err),
				"run 'berth-alloc down %s' again", a.name)
		}
		if err == nil {
			if left = label.Those(jobs, match); len(left) == 0 {
				return nil
			}
			// The head goes last, so that the others do not take its end for a crash.
			living := label.Handles(label.Those(left, label.Job.Live))
			slices.Reverse(living)
			if err = a.sched.Cancel(ctx, living...); err == nil && len(living) > 0 {
				a.awaitAgents(ctx, left)
			}
		}
		if ctx.Err() == nil {
			failure = err
		}
		if errors.Is(failure, scheduler.ErrRejected) || !looks.wait(ctx) {
			return a.stillThere(left, errors.Join(failure, context.Cause(ctx)))
		}
	}
}

// awaitAgents spares the controller questions for as long as the state folder shows that the jobs are still there.
func (a *allocation) awaitAgents(ctx context.Context, jobs []label.Job) {
	ending := map[scheduler.Run]bool{}
	for _, job := range jobs {
		ending[job.Run] = true
	}
	(&backoff{first: time.Second, longest: time.Second}).waitFor(ctx, func() bool {
		return !slices.ContainsFunc(a.folder.List(), func(file state.File) bool { return ending[file.Run] })
	})
}

func (a *allocation) stillThere(left []label.Job, cause error) error {
	lines := make([]string, len(left))
	for i, job := range left {
		lines[i] = fmt.Sprintf("\n  job %s is %s", job.Handle, job.State)
		if len(job.Nodes) > 0 {
			lines[i] += " on " + hostlist.Fold(job.NodeNames()) + ", and still costs"
		}
	}
	return exit.Hint(exit.Failed.Errorf("cannot end the allocation %s: %w%s", a.name, cause, strings.Join(lines, "")),
		"run 'berth-alloc down %s' again", a.name)
}

// lastSeen names what the state folder knows, for when the scheduler is silent.
func (a *allocation) lastSeen() (said string) {
	for _, run := range a.marked(label.Ready) {
		if p, ok := a.published(run); ok {
			names := make([]string, len(p.Roster.Members))
			for i, member := range p.Roster.Members {
				names[i] = member.Name
			}
			said += fmt.Sprintf(", whose %v still runs on %s and costs", run, hostlist.Fold(names))
		}
	}
	return said
}
