package alloc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// arrivalTime lets a command that found a node just before it was hidden reach it.
	arrivalTime = time.Second
	reviseTime  = 20 * time.Second
)

// A cut is what one job is to keep. With no nodes, the job ends.
type cut struct {
	job  label.Job
	keep []string
}

func cutsFor(going []holding) (cuts []cut) {
	for _, h := range going {
		i := slices.IndexFunc(cuts, func(c cut) bool { return c.job.ID() == h.job.ID() })
		if i < 0 {
			i, cuts = len(cuts), append(cuts, cut{h.job, h.job.NodeNames()})
		}
		cuts[i].keep = slices.DeleteFunc(cuts[i].keep, func(name string) bool { return name == h.node })
	}
	return cuts
}

// release gives nodes back. It first hides the jobs that would end from new commands, and then spares the nodes
// that confirm no longer picks from a new survey.
func (a *allocation) release(ctx context.Context, jobs []label.Job, going []holding, confirm func([]holding) []holding) ([]holding, error) {
	var failures error
	restores := map[scheduler.JobID]func(){}
	for _, c := range cutsFor(going) {
		if len(c.keep) == 0 && os.Remove(a.folder.Path(c.job.Mark(label.Ready))) == nil {
			restores[c.job.Handle] = func() { _ = a.folder.Create(c.job.Mark(label.Ready), nil) }
		}
	}
	defer func() {
		for _, restore := range restores {
			restore()
		}
	}()
	if confirm != nil {
		sleep(ctx, arrivalTime)
		again := confirm(a.survey(ctx, jobs, false))
		going = slices.DeleteFunc(again, func(h holding) bool {
			return !slices.ContainsFunc(going, func(hidden holding) bool { return hidden.job.ID() == h.job.ID() && hidden.node == h.node })
		})
	}
	var ending []scheduler.JobID
	for _, c := range cutsFor(going) {
		if len(c.keep) == 0 {
			ending = append(ending, c.job.Handle)
		} else if err := a.sched.Shrink(ctx, c.job.Handle, c.keep); err != nil {
			failures = errors.Join(failures, fmt.Errorf("shrink %v: %w", c.job.Run, err))
		} else {
			failures = errors.Join(failures, a.revise(ctx, c))
		}
	}
	// The keeper's own job may be among these.
	if err := a.sched.Cancel(context.WithoutCancel(ctx), ending...); err != nil {
		return going, errors.Join(failures, err)
	}
	for _, id := range ending {
		delete(restores, id)
	}
	return going, failures
}

// revise takes the nodes that a job no longer has out of its roster, so that commands stop trying them.
func (a *allocation) revise(ctx context.Context, c cut) error {
	p, ok := a.published(c.job.Run)
	gone := func(member remote.Member) bool { return !slices.Contains(c.keep, member.Name) }
	if !ok || !slices.ContainsFunc(p.Roster.Members, gone) || gone(p.Roster.Members[0]) {
		return nil
	}
	p.Roster.Members = slices.DeleteFunc(p.Roster.Members, gone)
	return a.republish(ctx, p)
}

// republish has the head of a changed roster publish it in place of the one that it was read from.
func (a *allocation) republish(ctx context.Context, p remote.Publication) error {
	p.Generation++
	agents := fleet.FromRosters(a.sched, p.Roster)
	defer agents.Close()
	ctx, cancel := context.WithTimeout(ctx, reviseTime)
	defer cancel()
	if _, err := fleet.Call(ctx, agents.Nodes[0], remote.Lead, p); err != nil {
		if now, _ := a.published(p.Roster.Run); now.Generation < p.Generation { // else another command was first
			return fmt.Errorf("tell %s that the nodes of %v have changed: %w", agents.Nodes[0].Name, p.Roster.Run, err)
		}
	}
	return nil
}
