package agent

import (
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// hangUpGrace is what a command gets between SIGTERM and SIGKILL when its client is gone.
const hangUpGrace = 2 * time.Second

func execute(call *Call, command remote.Command) error {
	env := append(call.Env(command.Caller), command.Variables...)
	return supervise(call, proc.Spec{Argv: command.Argv, Env: env, Dir: command.Dir}, command.Terminal)
}

// supervise runs a process for a call, and ends its tree if the client leaves first.
func supervise(call *Call, spec proc.Spec, terminal *remote.WindowSize) error {
	child, err := call.Start(spec, terminal)
	if err != nil {
		return err
	}
	defer child.Drain()
	lost := call.Done()
	for {
		select {
		case signal := <-call.Signals:
			child.Signal(signal)
		case <-lost:
			lost = nil
			// A client dies with its job, but the job's commands keep the scheduler's grace time.
			if !call.terminatedSoon() {
				child.EndWithin(hangUpGrace)
			}
		case <-child.Done():
			return child.Wait().Err()
		}
	}
}

// terminatedSoon reports whether the scheduler's SIGTERM has just come, or comes in a moment.
func (c *Call) terminatedSoon() bool {
	const moment = 200 * time.Millisecond
	time.Sleep(moment)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	last := c.delivered[syscall.SIGTERM]
	return last.source == fromScheduler && time.Since(last.at) < echoTime
}
