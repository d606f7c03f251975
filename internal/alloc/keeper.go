package alloc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const (
	// The keeper lists the state folder often for a while after a change, since one brings the next.
	quickTick  = 200 * time.Millisecond
	slowTick   = 2 * time.Second
	livelyTime = 10 * time.Second
	// Nodes are surveyed ten times in an idle timeout, within these bounds.
	shortestSurveyPause = 500 * time.Millisecond
	longestSurveyPause  = 15 * time.Second
	// endTime bounds the cancelling of the other jobs, which comes out of the grace time.
	endTime = 20 * time.Second
)

// A keeper grows and shrinks the allocation, from the head's job.
type keeper struct {
	*holder
	// owed counts the jobs still to be submitted for the last "up". Nodes that are lost or given back are not
	// replaced, or an allocation would never end.
	owed int
	// counting is set until owed has been worked out.
	counting bool
	// singly is set once two jobs have landed on one node, or many were refused at once. From then on each waits until the last has started.
	singly bool

	marks             string
	changed, surveyed time.Time
	// looks paces the questions to the controller, and releases the tries to give nodes back.
	looks, releases backoff
}

func newKeeper(h *holder) *keeper {
	k := &keeper{
		holder: h, counting: h.founder,
		looks:    backoff{first: 10 * time.Second, longest: time.Minute},
		releases: backoff{first: time.Second, longest: 10 * time.Minute},
	}
	h.founder = false
	return k
}

func (k *keeper) run(ctx context.Context) {
	// A founder has just looked, and has nothing new to learn unless another "up" has come since.
	if founder, stamp := k.counting, k.plan.Stamp; founder {
		if k.notice(); k.plan.Stamp == stamp {
			k.looks.asked()
			k.grow(ctx)
		}
	}
	for ctx.Err() == nil {
		k.notice()
		if k.looks.due() && k.look(ctx) {
			k.dismiss(ctx)
			k.grow(ctx)
		}
		pause := longestSurveyPause
		if k.plan.IdleTimeout > 0 {
			pause = min(max(k.plan.IdleTimeout/10, shortestSurveyPause), pause)
		}
		if time.Since(k.surveyed) >= pause {
			k.shrink(ctx)
			k.surveyed = time.Now()
		}
		if time.Since(k.changed) < livelyTime {
			pause = quickTick
		}
		sleep(ctx, min(pause, slowTick))
	}
}

// notice reads the state folder, which costs the controller nothing.
func (k *keeper) notice() {
	if p, err := k.readPlan(); err == nil && p.Stamp != k.plan.Stamp {
		k.plan, k.counting = p, true
	}
	if marks := fmt.Sprint(k.plan.Stamp, k.marked(label.Ready), k.marked(label.Twin)); marks != k.marks {
		k.marks, k.changed = marks, time.Now()
		k.looks.reset()
	}
}

// look asks the controller, and brings the state folder into line with its answer.
func (k *keeper) look(ctx context.Context) bool {
	k.looks.asked()
	marked := k.marked(label.Ready)
	jobs, err := k.jobs(ctx)
	// An answer without this very job is not to be trusted.
	if err != nil || len(jobs) == 0 || jobs[0].ID() != k.own.ID() {
		return false
	}
	k.known = jobs
	if slices.ContainsFunc(marked, func(run scheduler.Run) bool {
		return !slices.ContainsFunc(jobs, func(job label.Job) bool { return job.Run == run })
	}) {
		k.sweep(ctx, nil)
	}
	return true
}

// dismiss cancels the jobs that have no place in the allocation.
func (k *keeper) dismiss(ctx context.Context) {
	twins := label.Those(k.known, func(job label.Job) bool {
		_, twin := unwanted(job, k.known, plan{MaxNodes: maxNodes})
		return twin
	})
	going := twins
	if len(twins) > 0 {
		k.singly = true
		going = append(going, label.Those(k.known, isWaitingExtra)...)
	}
	if len(going) == 0 {
		return
	}
	if err := k.sched.Cancel(ctx, label.Handles(going)...); err != nil {
		k.report(err)
		return
	}
	k.owed += len(going)
	k.known = label.Those(k.known, func(job label.Job) bool { return !slices.Contains(label.Handles(going), job.Handle) })
}

func isWaitingExtra(job label.Job) bool { return job.Waiting() && job.Slot == label.Extra }

// grow submits the jobs above the minimum.
func (k *keeper) grow(ctx context.Context) {
	if k.counting {
		k.owed, k.counting = k.plan.MaxNodes, false
	}
	waiting := label.Those(k.known, label.Job.Waiting)
	// Small jobs would take the nodes that the minimum waits for.
	if len(nodeNames(k.known)) < k.plan.MinNodes || k.singly && len(waiting) > 0 {
		return
	}
	if k.owed = min(k.owed, k.plan.MaxNodes-size(k.known)); k.owed <= 0 {
		k.owed = 0
		return
	}
	count := k.owed
	if k.singly {
		count = 1
	}
	switch id, err := k.submit(ctx, k.plan, label.Extra, count, k.known); {
	case err == nil:
		k.owed -= count
		k.logf("submitted job %s for %s", id, text.Count(count, "more node"))
	case errors.Is(err, scheduler.ErrUnavailable):
		k.report(fmt.Errorf("cannot add a node yet: %w", err))
	case count > 1: // the site may limit a user's jobs, or have no arrays
		k.report(fmt.Errorf("adding nodes one by one: %w", err))
		k.singly = true
		k.grow(ctx)
	default:
		k.report(fmt.Errorf("cannot add a node: %w", err))
		k.owed = 0
	}
}

// idle picks the nodes to give back. With the head, that is all of them.
func (k *keeper) idle(holdings []holding) []holding {
	timeout := k.plan.IdleTimeout
	switch {
	// Only the head knows whether a Ray program runs, which may keep objects on any node.
	case timeout == 0 || len(holdings) == 0 || !holdings[0].answered:
		return nil
	case !k.plan.EndWhenIdle || slices.ContainsFunc(holdings, func(h holding) bool { return h.Idle < timeout }):
		return idleAbove(holdings, k.plan.MinNodes, timeout)
	}
	return holdings
}

func (k *keeper) shrink(ctx context.Context) {
	if len(k.idle(k.survey(ctx, k.known, false))) == 0 || !k.releases.due() {
		return
	}
	k.releases.asked()
	if k.notice(); !k.look(ctx) {
		return
	}
	going := k.idle(k.survey(ctx, k.known, false))
	if len(going) == 0 {
		return
	}
	gone, err := k.release(ctx, k.known, going, k.idle)
	if err != nil {
		k.report(fmt.Errorf("cannot give idle nodes back: %w", err))
		return
	}
	k.releases.reset()
	k.looks.reset()
	var names []string
	for _, h := range gone {
		names = append(names, h.node)
	}
	if len(names) > 0 {
		k.owed = 0
		k.logf("gave back %s after %v of idleness", hostlist.Fold(names), k.plan.IdleTimeout)
	}
}

// endAll is the head's last act when its job is cancelled, preempted or out of time.
func (k *keeper) endAll(parent context.Context) {
	ctx, cancel := context.WithTimeout(parent, endTime)
	defer cancel()
	if _, err := k.readPlan(); errors.Is(err, fs.ErrNotExist) {
		return // "down" is at work
	}
	jobs, err := k.jobs(ctx)
	if err != nil {
		jobs = k.known
	}
	if p, err := k.readPlan(); err == nil && p.Stamp == k.plan.Stamp {
		k.removePlan()
	} else if err == nil {
		// A newer "up" has found this job ending, and is making the allocation anew.
		jobs = label.Those(jobs, func(job label.Job) bool { return job.Slot == label.Extra || job.ID() == k.own.ID() })
	}
	k.logf("the head's job is ending, and the allocation with it")
	k.report(k.sched.Cancel(ctx, label.Handles(jobs)...))
}
