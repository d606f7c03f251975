// Package probe is the part of berth-usage that runs in the agent, and samples its node.
package probe

import (
	"io"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/usage"
)

const (
	// lookPause is the time between looks within a window, for the figures that the kernel does not add up.
	lookPause = time.Second
	// A single window gets several looks, because the driver's figure covers as little as a sixth of a second.
	onceLookPause = 250 * time.Millisecond
	// The waits for NVML: in a series, for a single window, and when the client waits to end.
	gpuWait, onceGPUWait, lastGPUWait = 100 * time.Millisecond, 4 * time.Second, 10 * time.Millisecond
)

// Routes are the agent's services for berth-usage.
func Routes() []agent.Route { return []agent.Route{agent.Handle(usage.Service, serve)} }

func serve(call *agent.Call, request usage.Request) error {
	// Without cgroups the figures are node-wide, and say so.
	group, _ := cgroup.Own()
	p := newProbe(group, request)
	defer p.gpus.close()
	pause, wait := onceLookPause, onceGPUWait
	if !request.Once {
		pause, wait = lookPause, gpuWait
		if err := remote.Send(call.Stream, p.first()); err != nil {
			return err
		}
	}
	stopped := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, call.In)
		close(stopped)
	}()
	// Windows end on a grid, so that the time a sample takes does not add up.
	end := request.Window(0)
	for {
		left := end - time.Since(p.start)
		looking := left > pause+pause/2 && p.needsLooks()
		if looking {
			left = pause
		}
		var update usage.Update
		select {
		case <-call.Done():
			return nil
		case <-stopped:
			return remote.Send(call.Stream, p.sample(lastGPUWait))
		case signal := <-call.Signals:
			if signal != syscall.SIGTERM || request.Once {
				continue
			}
			update = p.sample(lastGPUWait)
			update.Terminated = true
		case <-time.After(left):
			if looking {
				p.look()
				continue
			}
			update = p.sample(wait)
			if end += request.Window(end); end < time.Since(p.start) { // the job was suspended
				end = time.Since(p.start) + request.Window(end)
			}
		}
		if err := remote.Send(call.Stream, update); err != nil || request.Once {
			return err
		}
	}
}

// A probe turns a node's counters into figures, window by window.
type probe struct {
	request     usage.Request
	scope       cgroup.Scope
	start, last time.Time

	cpu       *cpuMeter
	memory    *memoryMeter
	gpus      *gpuMeter
	processes *processMeter
}

func newProbe(group cgroup.Group, request usage.Request) *probe {
	p := &probe{request: request, scope: group.Scope()}
	p.gpus, p.memory = newGPUMeter(request), newMemoryMeter(group, request)
	// The window begins after the first scan and ends before the next, so that it holds little of berth's own work.
	p.processes = newProcessMeter(group)
	p.cpu = newCPUMeter(group, request, p.processes, p.gpus.monitor.CPUTime)
	p.start = time.Now()
	p.last = p.start
	return p
}

// needsLooks reports whether any figure depends on what happens within a window. A single window has no highest memory.
func (p *probe) needsLooks() bool {
	return !p.request.Once || p.gpus.allocated > 0 || p.cpu.sumsProcesses()
}

func (p *probe) look() {
	p.cpu.look()
	p.gpus.look(gpuWait)
	if !p.request.Once {
		p.memory.look()
	}
}

// first has what needs no window.
func (p *probe) first() usage.Update {
	u := usage.Update{Snapshot: usage.Snapshot{Scope: p.scope, CPUsAllocated: p.cpu.allocated}}
	p.memory.read(&u)
	return u
}

func (p *probe) sample(gpuWait time.Duration) usage.Update {
	now := time.Now()
	window := now.Sub(p.last)
	p.last = now
	u := usage.Update{Elapsed: now.Sub(p.start), Snapshot: usage.Snapshot{Scope: p.scope, Seconds: usage.Known(window.Seconds())}}
	p.cpu.read(&u.Snapshot, window)
	p.memory.read(&u)
	if p.request.Detail || p.processes.named.repeatable() {
		p.processes.read(&u)
	}
	p.gpus.look(gpuWait)
	p.gpus.read(&u.Snapshot, p.processes)
	return u
}
