package fleet

import (
	"context"
	"fmt"

	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// Revive starts agents that accept a roster's key on some of its job's nodes, and returns those that answered. They
// are held for as long as ctx lasts, and publishing them is left to the caller.
func Revive(ctx context.Context, sched scheduler.Scheduler, job scheduler.Job, key []byte, shares []scheduler.Node) ([]remote.Member, error) {
	agent, err := AgentPath()
	if err != nil {
		return nil, err
	}
	l, err := start(sched, job, shares, scheduler.Task{Argv: []string{agent, "serve", sched.Name()}, StartWithin: launchTime}, key)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", job.Run, err)
	}
	context.AfterFunc(ctx, l.Close)
	outcomes := Each(ctx, l.all, func(ctx context.Context, node *Node) (remote.Endpoint, error) { return node.Endpoint(ctx) })
	var members []remote.Member
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			members = append(members, remote.Member{Node: outcome.Node.Node, Endpoint: outcome.Value})
		}
	}
	return members, Failures(outcomes)
}
