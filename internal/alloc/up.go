package alloc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// DefaultIdleTimeout is that of a new allocation.
	DefaultIdleTimeout = 30 * time.Minute
	maxNodes           = 100_000
	// maxExtras bounds the nodes above the minimum, each of which is a job.
	maxExtras = 1000
)

// A raising is one "up".
type raising struct {
	*allocation
	plan plan
	// previous is the plan to go back to, if the allocation had one.
	previous *plan
	// submitted is the job that this command queued, if it needed one.
	submitted scheduler.JobID
	known     []label.Job
}

// Up makes an allocation, or brings it to the size asked for.
func Up(c *cli.Context) error {
	a, err := named(c)
	if err != nil {
		return err
	}
	// Bad flags must fail before the scheduler is asked anything.
	if _, err := wanted(c, nil); err != nil {
		return err
	}
	if _, err := fleet.AgentPath(); err != nil {
		return err
	}
	var ctx context.Context = c
	if limit := c.Duration("timeout"); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(c, limit, fmt.Errorf("timed out after %v", limit))
		defer cancel()
	}
	r := &raising{allocation: a}
	err = r.request(c)
	if err == nil && !c.Flags.Bool("no-wait") {
		err = r.await(ctx)
	}
	if err == nil && (c.Flags.Bool("json") || c.Flags.Bool("no-wait")) {
		r.report(r.look(ctx))
	}
	if err != nil {
		return r.undo(context.WithoutCancel(c), err)
	}
	return r.show(c)
}

// wanted lays the flags over the plan of an allocation that exists, so that a bare "up NAME" changes nothing.
func wanted(c *cli.Context, previous *plan) (plan, error) {
	p := *cmp.Or(previous, &plan{MinNodes: 1, MaxNodes: 1, IdleTimeout: DefaultIdleTimeout})
	if c.Flags.IsSet("min-nodes") {
		p.MinNodes, p.MaxNodes = c.Flags.Int("min-nodes"), c.Flags.Int("min-nodes")
	} else if c.Flags.IsSet("max-nodes") {
		p.MinNodes = max(min(p.MinNodes, c.Flags.Int("max-nodes")), 1)
	}
	if c.Flags.IsSet("max-nodes") {
		p.MaxNodes = c.Flags.Int("max-nodes")
	}
	if c.Flags.IsSet("idle-timeout") {
		p.IdleTimeout = c.Duration("idle-timeout")
	}
	if c.Flags.IsSet("end-when-idle") {
		p.EndWhenIdle = c.Flags.Bool("end-when-idle")
	}
	if previous == nil || len(c.Passed) > 0 || c.Flags.IsSet("cluster") {
		p.Options = slices.Concat(c.Flags.StringSlice("sbatch-arg"), c.Passed)
	}
	p.Stamp = rand.Text()
	switch {
	case p.MinNodes < 1 || p.MinNodes > maxNodes:
		return p, c.Usagef("--min-nodes %d is not between 1 and %d", p.MinNodes, maxNodes)
	case p.MinNodes > p.MaxNodes:
		return p, c.Usagef("--min-nodes %d is above --max-nodes %d", p.MinNodes, p.MaxNodes)
	case p.MaxNodes-p.MinNodes > maxExtras:
		return p, c.Usagef("--max-nodes %d is more than %d above --min-nodes", p.MaxNodes, maxExtras)
	case p.EndWhenIdle && p.IdleTimeout == 0:
		return p, c.Usagef("--end-when-idle needs an --idle-timeout above 0")
	}
	return p, exit.Hint(exit.Usage.Wrap(c.Scheduler.CheckOptions(p.Options)), "see 'berth-alloc up --help'")
}

// request writes the plan, and then makes the queue fit it. Every job is labelled as it is submitted, so a kill at
// any point leaves nothing that cannot be found.
func (r *raising) request(c *cli.Context) error {
	defer r.takeTurn(c)()
	// A signal must not come between a submission and its id.
	ctx := context.WithoutCancel(c)
	queue, err := r.sched.Jobs(c)
	if err != nil {
		return err
	}
	groups := label.Group(queue)
	r.known = label.Those(groups[r.name], label.Job.Live)
	if p, err := r.readPlan(); err == nil && len(r.known) > 0 {
		r.previous = &p
	}
	p, err := wanted(c, r.previous)
	if err != nil {
		return err
	}
	r.sweep(c, queue)
	r.sweepFolders(groups)
	if len(groups[r.name]) == 0 {
		r.removeLogs()
	}
	holdings := r.survey(c, r.known, true)
	if err := r.writePlan(p); err != nil {
		return err
	}
	r.plan = p

	stale, missing := r.fit()
	if missing > 0 {
		slot := label.SlotAfter(r.known)
		if r.submitted, err = r.submit(ctx, p, slot, missing, r.known); errors.Is(err, scheduler.ErrUnavailable) {
			r.plan = plan{} // the job may be there, and needs it
			return exit.Hint(err, "the job may have been queued all the same; run this again, or 'berth-alloc down %s'", r.name)
		} else if err != nil {
			return err
		}
		queued := scheduler.Job{
			Run: scheduler.Run{Cluster: r.cluster, Job: r.submitted, UID: os.Getuid()}, Handle: r.submitted, Reason: "just submitted", NodeCount: missing,
		}
		r.known = append(r.known, label.Job{Job: queued, Allocation: r.name, Slot: slot})
		r.logf("submitted job %s for %s", r.submitted, text.Count(missing, "node"))
	}
	if err := r.sched.Cancel(ctx, label.Handles(stale)...); err != nil {
		return err
	}
	if len(stale) > 0 { // the keeper may have counted them
		r.plan.Stamp = rand.Text()
		if err := r.writePlan(r.plan); err != nil {
			return err
		}
	}
	_, err = r.release(ctx, r.known, surplus(holdings, p.MaxNodes), nil)
	return err
}

// fit returns the waiting jobs that the plan has no use for, and how many nodes a new job must ask for.
func (r *raising) fit() (stale []label.Job, missing int) {
	have, waiting := len(nodeNames(r.known)), label.Those(r.known, label.Job.Waiting)
	changed := r.previous != nil && !slices.Equal(r.previous.Options, r.plan.Options)
	if missing = r.plan.MinNodes - have; missing > 0 {
		if i := slices.IndexFunc(waiting, func(job label.Job) bool { return job.NodeCount == missing }); i >= 0 && !changed {
			return slices.Delete(waiting, i, i+1), 0
		}
		return waiting, missing
	}
	for _, job := range waiting {
		if changed || job.NodeCount > 1 || have >= r.plan.MaxNodes {
			stale = append(stale, job)
		} else {
			have++
		}
	}
	return stale, 0
}

// look asks the scheduler, and withdraws this command's job if another command has filled the same gap. The job
// makes the same test as it starts.
func (r *raising) look(ctx context.Context) error {
	jobs, err := r.jobs(ctx)
	if err != nil {
		return err
	}
	r.known = jobs
	for _, job := range jobs {
		if _, found := sameSlot(job, jobs); found && job.ID() == r.submitted {
			r.submitted = ""
			return r.sched.Cancel(context.WithoutCancel(ctx), job.Handle)
		}
	}
	return nil
}

// undo leaves the allocation as this command found it.
func (r *raising) undo(ctx context.Context, cause error) error {
	if r.submitted != "" {
		_ = r.sched.Cancel(ctx, r.submitted) // first, since a controller that is slow to list may still take this
		if err := r.cancel(ctx, DefaultDownTime, func(job label.Job) bool { return job.ID() == r.submitted }); err != nil {
			return exit.Failed.Wrap(errors.Join(cause, err))
		}
		cause = fmt.Errorf("%w\njob %s is cancelled", cause, r.submitted)
	}
	if now, err := r.readPlan(); err != nil || now.Stamp != r.plan.Stamp {
		return cause
	}
	if r.previous != nil {
		return errors.Join(cause, r.writePlan(*r.previous))
	}
	if jobs, err := r.jobs(ctx); err == nil && len(jobs) == 0 {
		_ = os.RemoveAll(r.dir())
	}
	return cause
}
