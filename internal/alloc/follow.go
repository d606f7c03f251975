package alloc

import (
	"context"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/client"
	"github.com/berth-hpc/berth/internal/remote"
)

// follow lends this job's nodes to each head in turn. It reports true once this job is the head's.
func (h *holder) follow(ctx context.Context, announce func()) bool {
	retry := backoff{first: 500 * time.Millisecond, longest: 30 * time.Second}
	for h.known[0].ID() != h.own.ID() {
		head, ok := h.published(h.known[0].Run)
		if ok && h.lend(ctx, head.Roster, announce) {
			retry.reset()
		}
		if retry.waitFor(ctx, func() bool {
			now, _ := h.published(h.known[0].Run)
			return now.Generation > head.Generation
		}) {
			continue
		}
		if ctx.Err() != nil {
			return false
		}
		if jobs, err := h.jobs(ctx); err == nil && slices.ContainsFunc(jobs, label.Job.Started) {
			h.known = jobs
		}
	}
	return true
}

// lend lasts until the head is lost, and reports whether that had taken the nodes. Each node is a loan of its own,
// so that one with a new agent joins Ray again and disturbs no other.
func (h *holder) lend(parent context.Context, head remote.Roster, announce func()) (taken bool) {
	ctx, end := context.WithCancel(parent)
	defer end()
	theirs := fleet.FromRosters(h.sched, head)
	defer theirs.Close()
	loans, accepted := crew{}, make(chan struct{})
	offer := func() {
		own, ok := h.published(h.own.Run)
		if !ok {
			return
		}
		loans.fit(ctx, own.Roster, func(loan context.Context, agent remote.Roster) {
			_ = client.Lend(loan, theirs.Nodes[0], ray.Loan{Roster: agent, Standing: true}, func() {
				select {
				case accepted <- struct{}{}:
				case <-loan.Done():
				}
			})
			if loan.Err() == nil {
				end()
			}
		})
	}
	offer()
	for count := 0; ; {
		select {
		case <-accepted:
			if count++; count >= len(loans) {
				announce()
			}
		case <-h.revised:
			offer()
		case <-ctx.Done():
			return count > 0
		}
	}
}
