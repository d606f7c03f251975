// Package fleet is the client side of the agents: it finds or starts them, dials them, and fans calls out.
package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/sshd"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A Fleet is the nodes that one command works on. They may belong to several jobs.
type Fleet struct {
	// Nodes are the selected ones, the head first.
	Nodes []*Node
	// Rosters has one entry for each job whose agents are published, the head's job first.
	Rosters []remote.Roster

	all       []*Node
	scheduler scheduler.Scheduler
	sshd      *sshd.Dialer
	questions singleflight.Group
	route     *route
	lastLogin atomic.Pointer[time.Time]
	// stillPublished is set for a fleet that was found in the state folder.
	stillPublished func() bool
	// awaited means that the end of published agents is waited for after Close.
	awaited bool
	// life ends when the fleet is closed.
	life    context.Context
	closers []func()
}

func newFleet(sched scheduler.Scheduler) *Fleet {
	life, end := context.WithCancel(context.Background())
	return &Fleet{scheduler: sched, route: newRoute(), life: life, closers: []func(){end}}
}

// FromRosters returns the fleet of agents that already run. It dials nobody yet.
func FromRosters(sched scheduler.Scheduler, rosters ...remote.Roster) *Fleet {
	f := newFleet(sched)
	f.Rosters = rosters
	for _, roster := range rosters {
		key := signer(roster.Key)
		for _, member := range roster.Members {
			node := f.add(roster.Run, member.Node, key)
			if member.Failure != "" {
				node.settle(remote.Endpoint{}, exit.Parse(member.Failure))
			} else {
				node.settle(member.Endpoint, nil)
			}
		}
	}
	return f
}

func (f *Fleet) add(run scheduler.Run, share scheduler.Node, key ssh.Signer) *Node {
	node := &Node{Node: share, Run: run, Head: len(f.all) == 0, fleet: f, key: key, settled: make(chan struct{})}
	f.all = append(f.all, node)
	f.Nodes = f.all
	return node
}

// merge adds another job's nodes. The head stays.
func (f *Fleet) merge(other *Fleet) {
	other.all[0].Head = false
	f.all, f.Rosters = append(f.all, other.all...), append(f.Rosters, other.Rosters...)
	f.Nodes, f.closers = f.all, append(f.closers, other.closers...)
}

// Close hangs up. Agents that nothing else holds then end.
func (f *Fleet) Close() {
	if f.awaited {
		f.leaveHead()
	}
	for _, node := range f.all {
		node.close()
	}
	for _, closer := range f.closers {
		closer()
	}
	f.closers = nil
}

// Names lists the nodes' names.
func Names(nodes []*Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// choose keeps the wanted ones of a list that begins with the head.
func choose[T any](all []T, name func(T) string, selection Selection) ([]T, error) {
	if selection.HeadOnly {
		return all[:1], nil
	}
	if len(selection.Nodes) == 0 {
		return all, nil
	}
	names, found := make([]string, len(all)), map[string]bool{}
	for _, wanted := range selection.Nodes {
		found[wanted] = false
	}
	var chosen []T
	for i, item := range all {
		names[i] = name(item)
		if _, wanted := found[names[i]]; wanted {
			chosen, found[names[i]] = append(chosen, item), true
		}
	}
	if index := slices.IndexFunc(selection.Nodes, func(wanted string) bool { return !found[wanted] }); index >= 0 {
		return nil, exit.Hint(exit.Usage.Errorf("unknown node %q", selection.Nodes[index]), "the nodes are %s", hostlist.Fold(names))
	}
	return chosen, nil
}

var errClosed = errors.New("the fleet is closed")
