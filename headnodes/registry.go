// Package headnodes gives each job of a cluster a head node and an instance number that no other job has.
//
// A registry is a folder on a shared filesystem. It needs no server and trusts no lock: processes may be killed or
// suspended at any moment, and flock may exclude nobody. docs/registry.md explains why.
package headnodes

import (
	"context"
	"slices"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// An Entry is one run's claim.
type Entry struct {
	// ID tells this claim from any other, also from an earlier one of the same run.
	ID       string        `json:"id"`
	Owner    scheduler.Run `json:"owner"`
	Head     string        `json:"head"`
	Instance int           `json:"instance"`
	Claimed  time.Time     `json:"claimed"`
	// Busy lists the owner's other nodes that hosted a head when it claimed.
	Busy []string `json:"busy,omitempty"`
}

// A Verdict is an entry with the scheduler's word on its owner.
type Verdict struct {
	Entry
	scheduler.Status
}

// A Judge tells which runs still live. Every [scheduler.Scheduler] is one.
type Judge interface {
	Status(ctx context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error)
}

// A Registry is a handle on a registry's folder. It is safe for concurrent use.
type Registry struct {
	folder folder
	judge  Judge
}

// Open touches no file. The first claim creates the folder.
func Open(dir string, judge Judge) *Registry { return &Registry{disk(dir), judge} }

// Entries lists the entries by instance number, dead ones included. It writes nothing and asks the scheduler nothing.
func (r *Registry) Entries(ctx context.Context) ([]Entry, error) {
	current, err := r.begin().read(ctx)
	return current.Entries, err
}

// Judge asks the scheduler once about the entries' owners. It returns a verdict for each, also with an error.
func (r *Registry) Judge(ctx context.Context, entries []Entry) ([]Verdict, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	owners := make([]scheduler.Run, len(entries))
	for i, entry := range entries {
		owners[i] = entry.Owner
	}
	statuses, err := r.judge.Status(ctx, owners)
	verdicts := make([]Verdict, len(entries))
	for i, entry := range entries {
		verdicts[i] = Verdict{entry, statuses[entry.Owner]}
	}
	return verdicts, err
}

// Release removes the owner's entry and returns it. The list is empty if there was none.
func (r *Registry) Release(ctx context.Context, owner scheduler.Run) ([]Entry, error) {
	entries, err := r.Entries(ctx)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(entries, func(entry Entry) bool { return entry.Owner != owner })
	return own, r.Remove(ctx, own...)
}

// Remove takes out these very claims, whether or not their owners live. A later claim by the same run stays.
func (r *Registry) Remove(ctx context.Context, entries ...Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := entries[0].check(); err != nil { // its job becomes part of a file's name
		return err
	}
	doomed := make(map[string]bool, len(entries))
	for _, entry := range entries {
		doomed[entry.ID] = true
	}
	return r.begin().commit(ctx, entries[0].Owner.Job, func(current snapshot) (*state, error) {
		if current.damage != nil {
			return nil, current.damage
		}
		kept := slices.DeleteFunc(slices.Clone(current.Entries), func(entry Entry) bool { return doomed[entry.ID] })
		if len(kept) == len(current.Entries) {
			return nil, nil
		}
		return current.with(kept), nil
	})
}
