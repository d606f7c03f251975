package supervisor

import (
	"context"
	"time"

	"github.com/berth-hpc/berth/headnodes"
)

const (
	// instanceTime is how long a start waits for its instance number, which only suggests a block of ports.
	instanceTime = 200 * time.Millisecond
	registryTime = 5 * time.Second
)

// register records the head, and returns the function that takes the record back. The registry is a courtesy to
// other jobs, so its failures stop nothing.
func (c *cluster) register(head string) (release func()) {
	registry := headnodes.Open(c.wish.Registry, c.agent.Scheduler)
	request := headnodes.Request{Owner: c.led.Roster.Run, Nodes: []string{head}, Pinned: head}
	claimed := make(chan struct{})
	ours := true // a claim that failed may have been written all the same
	go func() {
		defer close(claimed)
		ctx, cancel := context.WithTimeout(context.Background(), registryTime)
		defer cancel()
		result, err := registry.Claim(ctx, request)
		if err != nil {
			c.log.tellf("going on without the registry: %w", err)
			return
		}
		// The user's own "berth-head claim" is the user's to release.
		ours = result.Created
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.instance = result.Instance
	}()
	select {
	case <-claimed:
	case <-time.After(instanceTime):
	}
	return func() {
		released := make(chan struct{})
		go func() {
			defer close(released)
			if <-claimed; ours {
				_, _ = registry.Release(context.Background(), request.Owner) // or the next claim reaps it
			}
		}()
		select {
		case <-released:
		case <-time.After(registryTime):
		}
	}
}
