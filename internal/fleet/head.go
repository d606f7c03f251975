package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// registryTime bounds the look at the registry, whose filesystem may hang.
const registryTime = 3 * time.Second

var errNodeLost = errors.New("the node has failed, and is no longer part of the job")

// headFirst puts the caller's node first, if it is in the job, and otherwise the selection's choice.
func headFirst(ctx context.Context, job scheduler.Job, selection Selection) []scheduler.Node {
	head := selection.Scheduler.NodeName()
	switch {
	case job.Has(head) || len(job.Nodes) == 1:
	case selection.PickHead != nil:
		head = selection.PickHead(job)
	default:
		ctx, cancel := context.WithTimeout(ctx, registryTime)
		defer cancel()
		choice := make(chan string, 1)
		go func() { choice <- registrysChoice(ctx, selection, job) }()
		select {
		case head = <-choice:
		case <-ctx.Done():
		}
	}
	return MoveToFront(job.Nodes, max(slices.Index(job.NodeNames(), head), 0))
}

// MoveToFront returns a copy in which one element has become the head.
func MoveToFront[T any](all []T, index int) []T {
	return slices.Concat(all[index:index+1], all[:index], all[index+1:])
}

// registrysChoice is the head that the job has claimed, or else its first node that hosts none. It claims nothing,
// and returns "" if there is no such node or no answer.
func registrysChoice(ctx context.Context, selection Selection, job scheduler.Job) string {
	dir, err := heads.Dir(selection.Registry, job.Cluster)
	if err != nil {
		return ""
	}
	registry := headnodes.Open(dir, selection.Scheduler)
	entries, _ := registry.Entries(ctx)
	entries = slices.DeleteFunc(entries, func(entry headnodes.Entry) bool {
		return entry.Owner.Cluster != job.Cluster || !job.Has(entry.Head)
	})
	if own := slices.IndexFunc(entries, func(entry headnodes.Entry) bool { return entry.Owner == job.Run }); own >= 0 {
		return entries[own].Head
	}
	verdicts, _ := registry.Judge(ctx, entries)
	busy := map[string]bool{}
	for _, verdict := range verdicts {
		busy[verdict.Head] = busy[verdict.Head] || verdict.Liveness != scheduler.Over
	}
	if free := slices.IndexFunc(job.Nodes, func(node scheduler.Node) bool { return !busy[node.Name] }); free >= 0 {
		return job.Nodes[free].Name
	}
	return ""
}

// lostNodes lists the nodes that the surrounding job began with, and that the scheduler has since taken from it.
// Outside the job their names are gone, and the user is only told.
func lostNodes(selection Selection, job scheduler.Job) []scheduler.Node {
	here, err := selection.Scheduler.Current()
	if err != nil || here.Job != job.Job {
		if job.Resized && selection.Logf != nil {
			selection.Logf("warning: %v has lost or given up nodes since it began; it now has %s", job.Run, hostlist.Fold(job.NodeNames()))
		}
		return nil
	}
	held := nameSet(job.NodeNames())
	return slices.DeleteFunc(here.Nodes, func(node scheduler.Node) bool { return held[node.Name] })
}
