package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// assumedGrace is Slurm's default, for when the controller does not say.
	assumedGrace = 30 * time.Second
	// questionTime bounds the questions that a SIGTERM raises, which come out of the grace time.
	questionTime = 2 * time.Second
	// echoTime is how long after a signal the same one counts as its echo: one event can reach both a command and
	// the agent, and Slurm sends SIGTERM twice at the time limit.
	echoTime = 2 * time.Second
)

// An End says why the scheduler is ending the job, and when it will kill what is left.
type End struct {
	Phase    scheduler.Phase
	Since    time.Time
	Deadline time.Time
}

func (e End) Error() string {
	return fmt.Sprintf("the job ends at %s", e.Deadline.Format(time.TimeOnly))
}

// Ending is closed on the head once it knows that the scheduler is ending the job.
func (a *Agent) Ending() <-chan struct{} { return a.ending.Done() }

// End describes the job's end, once Ending is closed.
func (a *Agent) End() (End, bool) { return errors.AsType[End](context.Cause(a.ending)) }

// relaySignals passes the scheduler's signals to every call. None of them ends the agent.
// SIGTERM releases the owner's hold, because a launcher that was killed with its job never closes stdin.
func (a *Agent) relaySignals() {
	signals := make(chan os.Signal, len(remote.Relayed))
	signal.Notify(signals, remote.Relayed...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the launcher may be gone
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM && a.ending.Err() != nil {
				continue
			}
			a.mutex.Lock()
			calls := slices.Collect(maps.Keys(a.calls))
			a.mutex.Unlock()
			for _, call := range calls {
				call.deliver(received.(syscall.Signal), fromScheduler)
			}
			if received == syscall.SIGTERM {
				a.releaseOwner()
				go a.terminated()
			}
		}
	}()
}

// terminated tells the job's end from a warning, such as "sbatch --signal=TERM@120", which sets no deadline. Only
// the head asks the scheduler; the other agents live as long as it does.
func (a *Agent) terminated() {
	led, err := a.Led()
	if err != nil {
		a.setStanding(false)
		return
	}
	end := End{Phase: scheduler.Ending, Since: time.Now()}
	ctx, cancel := context.WithTimeout(context.Background(), questionTime)
	defer cancel()
	if job, err := a.Scheduler.Describe(ctx, led.Roster.Run.Job); err == nil && a.Scheduler != (scheduler.Local{}) {
		if job.Phase == scheduler.Running && job.Restart == led.Roster.Run.Restart {
			return
		}
		end.Phase = max(job.Phase, scheduler.Ending)
	}
	end.Deadline = end.Since.Add(a.Grace(ctx))
	a.end(end)
	a.setStanding(false)
}

// Grace is the time between the SIGTERM that ends a job and the kill. It is assumed if the scheduler is slow to say.
func (a *Agent) Grace(parent context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(parent, questionTime)
	defer cancel()
	if grace, err := a.Scheduler.Grace(ctx); err == nil {
		return grace
	}
	return assumedGrace
}

type signalSource int

const (
	fromClient signalSource = iota
	fromScheduler
)

type delivery struct {
	source signalSource
	at     time.Time
}

func (c *Call) deliver(signal syscall.Signal, source signalSource) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	last := c.delivered[signal]
	if time.Since(last.at) < echoTime && (source != last.source || source == fromScheduler && signal == syscall.SIGTERM) {
		return
	}
	c.delivered[signal] = delivery{source, time.Now()}
	select {
	case c.Signals <- signal:
	default: // most services do not listen
	}
}
