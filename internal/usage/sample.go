package usage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/scheduler"
)

// stragglerTime is how long after the latest answer the other nodes may take, unless the caller has a deadline.
const stragglerTime = 10 * time.Second

// Show samples all nodes over one window. A node that fails has a snapshot with the reason, and is in the error.
func Show(ctx context.Context, nodes []*fleet.Node, window time.Duration) ([]Snapshot, error) {
	_, limited := ctx.Deadline()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stragglers := time.AfterFunc(math.MaxInt64, func() { cancel(fmt.Errorf("no answer within %v of the other nodes'", stragglerTime)) })
	defer stragglers.Stop()
	outcomes := fleet.Each(ctx, nodes, func(ctx context.Context, node *fleet.Node) (Update, error) {
		update, err := fleet.Call(ctx, node, Service, Request{Share: node.Node, Interval: window, Detail: true, Once: true})
		if err == nil && !limited {
			stragglers.Reset(stragglerTime)
		}
		return update, err
	})
	snapshots := make([]Snapshot, len(nodes))
	for i, outcome := range outcomes {
		snapshots[i] = label(outcome.Node, outcome.Value.Snapshot)
		if outcome.Err != nil {
			snapshots[i] = Missing(outcome.Node, outcome.Err)
		}
	}
	return snapshots, fleet.Failures(outcomes)
}

// Missing is the snapshot of a node that has given no figures.
func Missing(node *fleet.Node, why error) Snapshot {
	s := Snapshot{Error: why.Error()}
	if node.CPUs > 0 {
		s.CPUsAllocated = Known(node.CPUs)
	}
	if node.MemoryBytes > 0 {
		s.MemoryLimit = Known(node.MemoryBytes)
	}
	return label(node, s)
}

// label names a snapshot, and restores the empty lists that gob drops, so that scripts never meet null for a list.
func label(node *fleet.Node, s Snapshot) Snapshot {
	s.Node, s.Job = node.Name, node.Run.Job
	s.PerCPU, s.GPUs, s.Processes, s.RunningTasks = list(s.PerCPU), list(s.GPUs), list(s.Processes), list(s.RunningTasks)
	for i := range s.GPUs {
		s.GPUs[i].Processes = list(s.GPUs[i].Processes)
	}
	return s
}

func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// An Event is a node's update, or with Err its failure.
type Event struct {
	// Index is the node's place in the list that is followed.
	Index int
	Update
	Err error
}

// Follow samples the nodes until ctx is done and each has sent its last update, or all have failed. Then it closes
// the channel, which the caller must drain. Each Elapsed counts from this call.
func Follow(ctx context.Context, nodes []*fleet.Node, request Request) <-chan Event {
	events, start := make(chan Event, len(nodes)), time.Now()
	var following sync.WaitGroup
	for index, node := range nodes {
		following.Go(func() {
			err := follow(ctx, node, request, start, func(update Update) { events <- Event{index, update, nil} })
			if err != nil {
				events <- Event{index, Update{Snapshot: Missing(node, err), Elapsed: time.Since(start)}, err}
			}
		})
	}
	go func() {
		following.Wait()
		close(events)
	}()
	return events
}

func follow(ctx context.Context, node *fleet.Node, request Request, start time.Time, deliver func(Update)) error {
	request.Share = node.Node
	// Cancelling a call to a slow node closes its connection, which the caller's other work may share.
	session, err := fleet.Start(context.WithoutCancel(ctx), node, Service, request, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.CloseWrite() })()
	var offset time.Duration
	for {
		update, err := session.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if update.Elapsed == 0 {
			offset = time.Since(start)
		}
		update.Snapshot, update.Elapsed = label(node, update.Snapshot), update.Elapsed+offset
		deliver(update)
	}
}

// JobEnd returns a channel that is closed if the job turns out to be ending, and the function to call when an
// update is Terminated. A client must then hang up, because its connections keep the agents, and so the job, alive.
func JobEnd(ctx context.Context, sched scheduler.Scheduler, run scheduler.Run) (ended <-chan struct{}, check func()) {
	// An agent takes a second SIGTERM within two seconds for an echo, so each signal is followed up once.
	const followUp = 2500 * time.Millisecond
	ending, signals := make(chan struct{}), make(chan struct{}, 1)
	isEnding := func() bool {
		job, err := sched.Describe(ctx, run.Job)
		return err == nil && (job.Phase != scheduler.Running || job.Restart != run.Restart)
	}
	go func() {
		defer close(ending)
		for range signals {
			if isEnding() {
				return
			}
			time.Sleep(followUp)
			select {
			case <-signals: // the other nodes' word of the same signal
			default:
			}
			if isEnding() {
				return
			}
		}
	}()
	return ending, func() {
		select {
		case signals <- struct{}{}:
		default:
		}
	}
}
