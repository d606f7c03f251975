package agent

import (
	"errors"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// lead connects to the other agents before it publishes them. Whoever reaches a published head therefore finds the
// whole fleet alive.
func lead(call *Call, publication remote.Publication) (remote.None, error) {
	a := call.Agent
	a.releaseOwner() // the owner is here, and its connection tells sooner than its launcher when it has left
	peers := fleet.FromRosters(a.Scheduler, publication.Roster)
	// A node that does not answer is named by the command that needs it.
	fleet.Reach(call, peers.Nodes[1:])
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := fleet.Publish(publication); err != nil {
		peers.Close()
		return false, err
	}
	if a.peers != nil {
		a.peers.Close()
	}
	a.led, a.peers = &publication, peers
	return false, nil
}

// Led returns what this agent published as the head of its job.
func (a *Agent) Led() (remote.Publication, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.led == nil {
		return remote.Publication{}, errors.New("this agent is not the head of its job")
	}
	return *a.led, nil
}
