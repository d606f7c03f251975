package alloc

import (
	"context"
	"net/netip"

	"github.com/berth-hpc/berth/internal/remote"
)

// A crew has one task for each agent of a roster that changes.
type crew map[netip.AddrPort]context.CancelFunc

// fit starts the task for each new agent, with a roster of that agent alone, and ends it for those that have gone.
func (c crew) fit(parent context.Context, roster remote.Roster, task func(ctx context.Context, agent remote.Roster)) {
	listed := map[netip.AddrPort]bool{}
	for _, member := range roster.Members {
		if member.Failure != "" {
			continue
		}
		if listed[member.Address] = true; c[member.Address] == nil {
			ctx, cancel := context.WithCancel(parent)
			c[member.Address] = cancel
			agent := roster
			agent.Members = []remote.Member{member}
			go task(ctx, agent)
		}
	}
	for address := range c {
		if !listed[address] {
			c.drop(address)
		}
	}
}

func (c crew) drop(address netip.AddrPort) {
	if cancel := c[address]; cancel != nil {
		cancel()
	}
	delete(c, address)
}
