package alloc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/alloc/standby"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const (
	// startPatience bounds a new job's wait for the controller, and planPatience that for a slow filesystem.
	startPatience = 10 * time.Minute
	planPatience  = 5 * time.Second
	// twinPatience is how long a twin waits for the keeper to replace it.
	twinPatience = 10 * time.Second
	// loanPatience is how long a job is kept from commands for the sake of Ray clusters that start at that moment.
	loanPatience = 2 * time.Second
)

// A holder keeps one of an allocation's jobs.
type holder struct {
	*allocation
	plan plan
	own  label.Job
	// known is the allocation's jobs at the last look.
	known []label.Job
	// founder is set until the first keeping of a job that began as the head.
	founder bool
	// term is 0 for the batch script, and counts its successors.
	term int
	// revised tells that the job's roster has changed.
	revised chan struct{}
}

// Hold runs as a job of the allocation, until that job is ended.
func Hold(c *cli.Context) error {
	a, err := named(c)
	if err != nil {
		return err
	}
	a.logf = func(format string, args ...any) { c.Logf(time.Now().Format(time.DateTime)+" "+format, args...) }
	h := &holder{allocation: a, term: c.Flags.Int(standby.TermFlag), revised: make(chan struct{}, 1)}
	if err := h.arrive(c); err != nil {
		return err
	}
	if why, twin := unwanted(h.own, h.known, h.plan); why != "" && (h.term == 0 || !h.own.Started()) {
		h.logf("leaving, because %s", why)
		if twin && h.folder.Create(h.own.Mark(label.Twin), nil) == nil {
			defer os.Remove(h.folder.Path(h.own.Mark(label.Twin)))
			sleep(c, twinPatience)
		}
		return nil
	}
	h.founder = h.term == 0 && h.own.ID() == h.known[0].ID() && h.own.Slot != label.Extra
	for c.Err() == nil {
		if err := h.serve(c); err != nil && c.Err() == nil {
			return err
		}
	}
	return nil
}

// arrive finds the plan, and this job among the allocation's.
func (h *holder) arrive(parent context.Context) error {
	here, err := h.sched.Current()
	if err != nil {
		return exit.Hint(err, "this command is the batch script that 'berth-alloc up' submits")
	}
	ctx, cancel := context.WithTimeout(parent, startPatience)
	defer cancel()
	for retry := (backoff{first: time.Second, longest: time.Minute}); ; {
		h.known, err = h.jobs(ctx)
		own := label.Those(h.known, func(job label.Job) bool { return job.ID() == here.Job })
		if err == nil && len(own) == 0 {
			return fmt.Errorf("%v does not carry the label of the allocation %s", here.Run, h.name)
		}
		// A job can run while the controller still counts it as being set up.
		if err == nil && !own[0].Waiting() {
			h.own = own[0]
			break
		}
		if !retry.wait(ctx) {
			return errors.Join(err, context.Cause(ctx))
		}
	}
	ctx, cancel = context.WithTimeout(parent, planPatience)
	defer cancel()
	for retry := (backoff{first: 100 * time.Millisecond, longest: time.Second}); ; {
		if h.plan, err = h.readPlan(); err == nil {
			return nil
		} else if !retry.wait(ctx) {
			return exit.Hint(fmt.Errorf("the allocation has ended, or this node cannot see its plan: %w", err),
				"BERTH_STATE_DIR must be a folder that the login node and the compute nodes share")
		}
	}
}

// unwanted says why a job that has just started should leave, if it should. A twin leaves a gap to fill.
func unwanted(own label.Job, jobs []label.Job, p plan) (why string, twin bool) {
	if !own.Started() {
		return "it is " + own.State, false
	}
	if first, found := sameSlot(own, jobs); found {
		return fmt.Sprintf("another command submitted %v at the same moment", first.Run), false
	}
	held := nodeNames(jobs[:slices.IndexFunc(jobs, func(job label.Job) bool { return job.ID() == own.ID() })])
	if len(held) >= p.MaxNodes {
		return "the allocation has its " + text.Count(p.MaxNodes, "node"), false
	}
	if !slices.ContainsFunc(own.NodeNames(), func(name string) bool { return !slices.Contains(held, name) }) {
		return "the allocation has " + hostlist.Fold(own.NodeNames()) + " already", true
	}
	return "", false
}

// sameSlot finds an earlier job that was submitted for the same gap. One that has been requeued has lost its claim.
func sameSlot(own label.Job, jobs []label.Job) (label.Job, bool) {
	for _, job := range jobs {
		if own.Slot != label.Extra && job.Slot == own.Slot && label.CompareIDs(job.ID(), own.ID()) < 0 &&
			job.Live() && job.Restart == 0 {
			return job, true
		}
	}
	return label.Job{}, false
}

// serve holds the job's agents. It returns nil when they need finding or starting again.
func (h *holder) serve(job context.Context) error {
	agents, err := fleet.Open(job, fleet.Selection{Scheduler: h.sched}, fleet.Shared)
	if errors.Is(err, scheduler.ErrUnavailable) {
		h.logf("trying again: %v", err)
		sleep(job, planPatience)
		return nil
	} else if err != nil {
		return err
	}
	defer agents.Close()
	ctx, end := context.WithCancelCause(job)
	var tending sync.WaitGroup
	defer tending.Wait()
	defer end(nil)
	tending.Go(func() { end(h.tend(ctx, agents)) })
	h.logf("holding %s from %s", hostlist.Fold(fleet.Names(agents.Nodes)), h.sched.NodeName())

	announce := sync.OnceFunc(func() {
		if err := h.folder.Create(h.own.Mark(label.Ready), nil); err != nil && !errors.Is(err, fs.ErrExist) {
			end(err)
		}
	})
	defer time.AfterFunc(loanPatience, announce).Stop()
	if h.follow(ctx, announce) {
		announce()
		k := newKeeper(h)
		if k.run(ctx); job.Err() != nil {
			k.endAll(context.WithoutCancel(job))
		}
	}
	switch err := context.Cause(ctx); {
	case errors.Is(err, errSucceeded):
		if h.term == 0 { // the batch script's end would be the job's
			h.logf("%v", err)
			<-job.Done()
		}
		return err
	case errors.Is(err, errRosterReplaced):
		h.logf("%v", err)
		sleep(job, time.Second)
		return nil
	default:
		_ = os.Remove(h.folder.Path(h.own.Mark(label.Ready)))
		return err
	}
}
