package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/dump"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	dumpTime = 20 * time.Second
	// maxFailureDumps keeps a sweep of failing programs on one cluster from filling the disk.
	maxFailureDumps = 3
)

var errDumpTime = errors.New("the time for the dump ran out")

// saveDump comes between the program's end and the clean-up, which deletes the logs.
func (p *program) saveDump(outcome error) {
	if p.Dump == dump.Never {
		return
	}
	occasion := p.occasion(outcome)
	if occasion == "" {
		return
	}
	d := dump.Dump{
		Scheduler: p.agent.Scheduler, Caller: p.Caller, JobLog: p.led.Roster.Log, Occasion: occasion, Lost: map[*fleet.Node]error{},
	}
	p.mutex.Lock()
	for _, m := range p.members {
		if m.loan == nil || !m.dismissed {
			d.Nodes = append(d.Nodes, m.Node)
		}
		if errors.Is(m.failure, fleet.ErrAgentLost) {
			d.Lost[m.Node] = m.failure
		}
	}
	p.mutex.Unlock()
	if len(d.Nodes) == 0 {
		return
	}
	ctx, cancel := p.timeToDump()
	defer cancel()
	if path, result, err := d.SaveUnasked(ctx); err != nil {
		p.log.tellf("cannot save diagnostics: %w", err)
	} else {
		p.log.tellf("saved diagnostics to %s\n  %s", path, strings.ReplaceAll(strings.TrimSpace(result.Summary), "\n", "\n  "))
	}
}

// occasion says why a dump is due, and is empty if none is.
func (p *program) occasion(outcome error) string {
	phase := scheduler.Running
	if outcome != nil || p.terminated {
		phase = p.jobPhase()
	}
	code, broken := exit.CodeOf(outcome, exit.Internal), context.Cause(p.over)
	var failure string
	switch {
	case phase == scheduler.TimedOut:
		return dump.TimeLimit
	case phase >= scheduler.Ending, errors.Is(broken, errStopped):
	case broken != nil && exit.CodeOf(broken, exit.Internal) == exit.Usage:
		return "" // bad input changes nothing
	case broken != nil && isClosed(p.up):
		cause, _, _ := strings.Cut(broken.Error(), "\n")
		failure = dump.ClusterFailed + cause
	case broken != nil && p.refused():
	case broken != nil:
		failure = "Ray did not start"
	case p.process == nil, p.terminated, p.warned:
	case code != exit.OK && code != exit.SignalBase+exit.Code(syscall.SIGINT) && code != exit.SignalBase+exit.Code(syscall.SIGPIPE):
		failure = fmt.Sprintf("the program exited with code %d", code)
	}
	if p.Dump == dump.Always && failure == "" {
		return "--dump is always"
	}
	if p.Dump != dump.Always && failure != "" && p.failureDumps.Add(1) > maxFailureDumps {
		p.log.tellf("not saving diagnostics again after %d failures on this cluster; --dump always does", maxFailureDumps)
		return ""
	}
	return failure
}

// refused reports whether a node gave its reason before Ray was started anywhere. There are then no logs to save.
func (c *cluster) refused() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.count(func(m *member) bool { return m.attempt > 0 }) == 0 && c.count(func(m *member) bool { return m.failure != nil }) > 0
}

// jobPhase asks the scheduler, because a program can die of its SIGTERM before the agent has learnt what that meant.
func (p *program) jobPhase() scheduler.Phase {
	if !p.jobIsEnding() {
		ctx, cancel := context.WithTimeout(context.Background(), verdictTime/2)
		defer cancel()
		if job, err := p.agent.Scheduler.Describe(ctx, p.led.Roster.Run.Job); err == nil && job.Restart == p.led.Roster.Run.Restart {
			return job.Phase
		}
	}
	if end, ending := p.agent.End(); ending {
		return end.Phase
	}
	return scheduler.Running
}

// timeToDump leaves half of the time before the scheduler's kill to the clean-up, which saves the user's files.
func (p *program) timeToDump() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		timeUp := time.NewTimer(dumpTime)
		defer timeUp.Stop()
		for ending := p.agent.Ending(); ctx.Err() == nil; {
			select {
			case <-ending:
				end, _ := p.agent.End()
				timeUp.Reset(min(dumpTime, time.Until(end.Deadline)/2))
				ending = nil
			case <-timeUp.C:
				cancel(errDumpTime)
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
