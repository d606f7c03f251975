package alloc

import (
	"context"
	"time"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// revivalTime bounds one try, and holds its agents until they are published.
	revivalTime = 2 * time.Minute
	probeTime   = 2 * time.Second
)

// A revival is what one try found out about nodes that had no agent.
type revival struct {
	// agents are by their nodes' names, and gone are the nodes that the job no longer has.
	agents map[string]remote.Member
	gone   []string
	// abandon ends the new agents, unless something else holds them by now.
	abandon func()
}

// revive takes back the agents that answer again, and starts new ones for the rest.
func (h *holder) revive(parent context.Context, key []byte, missing []remote.Member) revival {
	ctx, cancel := context.WithTimeout(parent, revivalTime)
	news := revival{agents: map[string]remote.Member{}, abandon: cancel}
	job, err := h.sched.Describe(ctx, h.own.ID())
	if err != nil || job.Phase != scheduler.Running {
		return news
	}
	var held []remote.Member
	for _, member := range missing {
		if member.Failure = ""; job.Has(member.Name) {
			held = append(held, member)
		} else {
			news.gone = append(news.gone, member.Name)
		}
	}
	var bare []scheduler.Node
	old := fleet.FromRosters(h.sched, remote.Roster{Key: key, Members: held})
	probing, stop := context.WithTimeout(ctx, probeTime)
	outcomes := fleet.Reach(probing, old.Nodes)
	stop()
	old.Close()
	for i, outcome := range outcomes {
		if outcome.Err == nil {
			news.agents[held[i].Name] = held[i]
		} else {
			bare = append(bare, held[i].Node)
		}
	}
	if len(bare) > 0 {
		started, err := fleet.Revive(ctx, h.sched, job, key, bare)
		h.report(err)
		for _, member := range started {
			news.agents[member.Name] = member
		}
	}
	return news
}
