package headnodes

import (
	"context"
	"slices"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

const (
	// pollPerPlace is about one commit's time. Those far back look seldom, which spares the file server.
	pollPerPlace = 3 * time.Millisecond
	maxPoll      = 100 * time.Millisecond
	// stuckAfter is how long the first in line may stay there.
	stuckAfter = 500 * time.Millisecond
	// maxQueueTime is how long anybody stays in line.
	maxQueueTime = 10 * time.Second
	// lockPatience counts from joining the queue, so that a suspended holder does not cost each waiter in turn.
	lockPatience = 250 * time.Millisecond
)

// awaitTurn keeps writers from colliding, most of the time. Nothing's safety depends on it, so it cannot fail.
func (op *operation) awaitTurn(ctx context.Context, job scheduler.JobID) (leave func()) {
	own, joined := newTicket(queuePrefix, job), op.now()
	_ = op.touch(own.name)
	op.waitInLine(ctx, own, joined.Add(maxQueueTime))
	unlock := op.lock(ctx, joined.Add(lockPatience))
	return func() {
		unlock()
		_ = op.remove(own.name)
	}
}

func (op *operation) waitInLine(ctx context.Context, own ticket, deadline time.Time) {
	// In a sticky folder another user's file cannot be deleted, only passed.
	passed := map[ticket]bool{}
	var first ticket
	var since time.Time
	for stride := 1; op.now().Before(deadline); {
		files, err := op.listing(ctx)
		ahead := slices.DeleteFunc(files.queue, func(t ticket) bool { return t.compare(own) >= 0 || passed[t] })
		if err != nil || len(ahead) == 0 {
			return
		}
		if ahead[0] != first {
			first, since = ahead[0], op.now()
		}
		if op.now().Sub(since) >= stuckAfter {
			// Jobs are often killed together. Doubling gets past n of their files in log n waits.
			for _, t := range ahead[:min(stride, len(ahead))] {
				passed[t] = true
				_ = op.remove(t.name)
			}
			stride *= 2
		} else if op.sleep(ctx, min(time.Duration(len(ahead))*pollPerPlace, maxPoll)) != nil {
			return
		}
	}
}

func (op *operation) lock(ctx context.Context, deadline time.Time) (unlock func()) {
	for {
		unlock, err := op.tryLock()
		if unlock != nil {
			return unlock
		}
		if err != nil || !op.now().Before(deadline) || op.sleep(ctx, pollPerPlace) != nil {
			return func() {}
		}
	}
}

// Queue lists the jobs that wait to write, the first in line first. A killed job stays until somebody passes it.
func (r *Registry) Queue(ctx context.Context) ([]scheduler.JobID, error) {
	files, err := r.begin().listing(ctx)
	jobs := make([]scheduler.JobID, len(files.queue))
	for i, t := range files.queue {
		jobs[i] = t.job
	}
	return jobs, err
}
