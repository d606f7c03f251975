package alloc

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// surveyTime bounds the wait for a node's report.
const surveyTime = 3 * time.Second

// A holding is one node of one job.
type holding struct {
	job  label.Job
	node string
	// first is set on the node that runs the job's script, which cannot go before the job's others.
	first bool
	// A node that has not answered has no report, and so is never idle.
	answered bool
	// lost is set if the node is known to have no agent, and is not merely slow.
	lost bool
	activity.Report
}

func (a *allocation) published(run scheduler.Run) (remote.Publication, bool) {
	p, ok := fleet.Published(a.folder, a.cluster, run.Job)
	return p, ok && p.Roster.Run == run
}

// survey asks the nodes of the jobs that have started how idle they are. The head comes first.
func (a *allocation) survey(ctx context.Context, jobs []label.Job, touch bool) []holding {
	type place struct {
		job  scheduler.JobID
		node string
	}
	jobs = label.Those(jobs, label.Job.Started)
	var rosters []remote.Roster
	firsts, lost := map[scheduler.JobID]string{}, map[place]bool{}
	for _, job := range jobs {
		if p, ok := a.published(job.Run); ok {
			rosters, firsts[job.ID()] = append(rosters, p.Roster), p.Roster.Members[0].Name
			for _, member := range p.Roster.Members {
				lost[place{job.ID(), member.Name}] = member.Failure != ""
			}
		}
	}
	agents := fleet.FromRosters(a.sched, rosters...)
	defer agents.Close()
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	reports := map[place]activity.Report{}
	for _, outcome := range fleet.Each(ctx, agents.Nodes, func(ctx context.Context, node *fleet.Node) (activity.Report, error) {
		return fleet.Call(ctx, node, activity.Service, activity.Request{GPUs: node.GPUs != 0, Touch: touch})
	}) {
		if outcome.Err == nil {
			reports[place{outcome.Node.Run.Job, outcome.Node.Name}] = outcome.Value
		}
	}
	var holdings []holding
	for _, job := range jobs {
		start := len(holdings)
		for _, name := range job.NodeNames() {
			h := holding{job: job, node: name, first: name == cmp.Or(firsts[job.ID()], job.Nodes[0].Name), lost: lost[place{job.ID(), name}]}
			if h.Report, h.answered = reports[place{job.ID(), name}]; h.first {
				holdings = slices.Insert(holdings, start, h)
			} else {
				holdings = append(holdings, h)
			}
		}
	}
	for i := range holdings {
		if head := holdings[0]; head.answered && head.NoProgram < holdings[i].Idle {
			holdings[i].Idle, holdings[i].Cause = head.NoProgram, activity.Program
		}
	}
	return holdings
}

// idleAbove picks the nodes that have been idle for so long, but none of the oldest, which are the minimum and may
// hold what the user has put there.
func idleAbove(holdings []holding, minimum int, timeout time.Duration) []holding {
	candidates := slices.Clone(holdings[min(minimum, len(holdings)):])
	return pick(holdings, slices.DeleteFunc(candidates, func(h holding) bool { return h.Idle < timeout }), len(holdings))
}

// surplus picks the nodes above a maximum: the newest, but those that are busy now, or too busy to answer, only if need be.
func surplus(holdings []holding, maximum int) []holding {
	var resting, busy []holding
	for _, h := range slices.Backward(holdings[min(1, len(holdings)):]) {
		if !h.lost && h.Idle < time.Second {
			busy = append(busy, h)
		} else {
			resting = append(resting, h)
		}
	}
	return pick(holdings, append(resting, busy...), len(holdings)-maximum)
}

// pick takes up to count candidates in order, and a job's first node only as the last of its job.
func pick(holdings, candidates []holding, count int) (picked []holding) {
	left := map[scheduler.JobID]int{}
	for _, h := range holdings {
		left[h.job.ID()]++
	}
	for len(picked) < count {
		i := slices.IndexFunc(candidates, func(h holding) bool { return !h.first || left[h.job.ID()] == 1 })
		if i < 0 {
			break
		}
		left[candidates[i].job.ID()]--
		picked = append(picked, candidates[i])
		candidates = slices.Delete(candidates, i, i+1)
	}
	return picked
}
