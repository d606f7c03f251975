package headnodes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// Errors of [Registry.Claim]. When no node is known to be free, but the scheduler gave no word on the owner of one,
// the error wraps [scheduler.ErrUnavailable] instead.
var (
	ErrNoFreeNode = errors.New("every node of the job already hosts a head")
	ErrBadRequest = errors.New("cannot register this job")
)

// pinnedPatience bounds the wait for the scheduler when its answer cannot change the head.
const pinnedPatience = 3 * time.Second

// A Request asks for a head node and an instance number.
type Request struct {
	Owner scheduler.Run
	// Nodes are the names of the owner's nodes, in the order of preference.
	Nodes []string
	// Pinned, if set, becomes the head even if it hosts another already.
	Pinned string
}

// A Result is a claim that the registry has recorded.
type Result struct {
	Entry
	// Created is false if the run had its entry already.
	Created bool
	// Nodes are the request's nodes, each once: the head, the other free ones, then the busy ones.
	Nodes []string
	// Reaped are the entries of ended runs that made way.
	Reaped []Verdict
	// Doubt is the scheduler's error, if the claim was made without its word and so kept entries that may be dead.
	Doubt error
}

// Claim takes the first of the nodes that hosts no head, and the smallest free instance number from 1. It asks the
// scheduler at most once. A run that claims again gets the same answer.
func (r *Registry) Claim(ctx context.Context, request Request) (Result, error) {
	c := claim{Request: request, id: rand.Text()[:idLength], verdicts: map[string]Verdict{}}
	if err := c.check(); err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrBadRequest, err)
	}
	if err := r.folder.create(); err != nil {
		return Result{}, fmt.Errorf("prepare the registry: %w", err)
	}
	op := r.begin()
	first, err := op.read(ctx)
	if err != nil {
		return Result{}, err
	}
	if c.findIn(first) {
		return c.result, nil
	}
	c.ask(ctx, r, first.Entries)
	err = op.commit(ctx, c.Owner.Job, func(current snapshot) (*state, error) { return c.apply(current, r.folder.now()) })
	if err != nil {
		return Result{}, err
	}
	return c.result, nil
}

type claim struct {
	Request
	id string
	// verdicts are by entry id. An entry that came after the question has none, and counts as alive.
	verdicts map[string]Verdict
	result   Result
}

func (c *claim) check() error {
	nodes := slices.Clone(c.Nodes)
	if c.Pinned != "" {
		nodes = append(nodes, c.Pinned)
	}
	if len(nodes) == 0 {
		return errors.New("it has no nodes")
	}
	seen := make(map[string]bool, len(nodes))
	c.Nodes = slices.DeleteFunc(nodes, func(node string) bool {
		repeated := seen[node]
		seen[node] = true
		return repeated
	})
	return Entry{ID: c.id, Owner: c.Owner, Head: c.Nodes[0], Instance: 1, Busy: c.Nodes}.check()
}

func (c *claim) ask(ctx context.Context, r *Registry, entries []Entry) {
	if c.Pinned != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pinnedPatience)
		defer cancel()
	}
	var verdicts []Verdict
	verdicts, c.result.Doubt = r.Judge(ctx, entries)
	for _, verdict := range verdicts {
		c.verdicts[verdict.ID] = verdict
	}
}

// findIn sets the result from the run's entry, if there is one. An entry whose head is none of the run's nodes is
// from an earlier job with the same id, or from before the job lost that node.
func (c *claim) findIn(current snapshot) bool {
	index := slices.IndexFunc(current.Entries, func(entry Entry) bool {
		return entry.Owner == c.Owner && slices.Contains(c.Nodes, entry.Head)
	})
	if index < 0 {
		return false
	}
	entry := current.Entries[index]
	rank := map[string]int{entry.Head: -1}
	for _, node := range entry.Busy {
		rank[node] = 1
	}
	c.result.Entry, c.result.Created = entry, entry.ID == c.id
	c.result.Nodes = slices.SortedStableFunc(slices.Values(c.Nodes), func(a, b string) int { return rank[a] - rank[b] })
	if !c.result.Created {
		c.result.Reaped = nil
	}
	return true
}

func (c *claim) apply(current snapshot, now time.Time) (*state, error) {
	if current.damage != nil {
		return nil, current.damage
	}
	if c.findIn(current) {
		return nil, nil
	}
	c.result.Reaped = nil
	kept := make([]Entry, 0, len(current.Entries)+1)
	for _, entry := range current.Entries {
		if verdict := c.verdicts[entry.ID]; verdict.Liveness == scheduler.Over {
			c.result.Reaped = append(c.result.Reaped, verdict)
		} else if entry.Owner != c.Owner {
			kept = append(kept, entry)
		}
	}
	entry := Entry{ID: c.id, Owner: c.Owner, Head: c.Pinned, Instance: 1, Claimed: now.UTC().Truncate(time.Second)}
	hosts := make(map[string][]string, len(kept))
	for _, other := range kept {
		if other.Instance == entry.Instance { // entries are in the order of their numbers
			entry.Instance++
		}
		if other.Owner.Cluster == c.Owner.Cluster {
			hosts[other.Head] = append(hosts[other.Head], other.ID)
		}
	}
	for _, node := range c.Nodes {
		if hosts[node] != nil && node != entry.Head {
			entry.Busy = append(entry.Busy, node)
		} else if entry.Head == "" {
			entry.Head = node
		}
	}
	if entry.Head == "" {
		return nil, c.refusal(hosts)
	}
	return current.with(append(kept, entry)), nil
}

// refusal is ErrNoFreeNode only if each node hosts a head whose owner is known to live.
func (c *claim) refusal(hosts map[string][]string) error {
	alive := func(id string) bool {
		verdict, asked := c.verdicts[id]
		return !asked || verdict.Liveness == scheduler.Alive
	}
	for _, node := range c.Nodes {
		if slices.ContainsFunc(hosts[node], alive) {
			continue
		}
		verdict, cause := c.verdicts[hosts[node][0]], c.result.Doubt
		if cause == nil {
			cause = fmt.Errorf("%w: %s", scheduler.ErrUnavailable, verdict.Detail)
		}
		return fmt.Errorf("no node is free unless %v, whose head is %s, has ended, and %w", verdict.Owner, node, cause)
	}
	return ErrNoFreeNode
}
