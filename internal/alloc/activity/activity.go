// Package activity tells how long a node has been idle. It runs in the node's agent, which remembers between calls.
package activity

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/alloc/standby"
	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
)

// Service looks at the node and reports. What it does not see at one of its calls, it misses, except for the
// agent's own sessions and CPU time.
const Service remote.Service[Request, Report] = "berth-activity"

// A Request is one look.
type Request struct {
	// GPUs says that the job has some on this node.
	GPUs bool
	// Touch counts the call itself as a command, from the next report on.
	Touch bool
}

// A Report says how long ago a node was last busy. It has no times of day, so that clocks need not agree.
type Report struct {
	Idle time.Duration
	// Cause is what it was last busy with.
	Cause Cause
	// NoProgram is how long ago a Ray program last ran here. Such a program may have objects on any node.
	NoProgram time.Duration
}

// A Cause is a way to be busy.
type Cause string

// The causes.
const (
	Start   Cause = "start"
	Command Cause = "command"
	Session Cause = "session"
	Program Cause = "Ray program"
	RayWork Cause = "Ray work"
	CPULoad Cause = "CPU load"
	GPULoad Cause = "GPU load"
)

// upkeep are the services that berth uses whether or not anybody works.
var upkeep = []string{string(Service), string(standby.Service), string(remote.Lead), string(ray.Lend), string(node.Serve)}

type watcher struct {
	mutex     sync.Mutex
	last      map[Cause]time.Time
	processes processWatcher
	gpus      *gpu.Monitor
}

// Routes are the agent's side of [Service].
func Routes() []agent.Route {
	w := &watcher{last: map[Cause]time.Time{Start: time.Now()}, gpus: gpu.NewMonitor(os.Environ())}
	return []agent.Route{agent.Answer(Service, w.look)}
}

func (w *watcher) look(call *agent.Call, request Request) (Report, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	causes, err := w.processes.look()
	if err != nil {
		return Report{}, err
	}
	if request.GPUs {
		// Without NVML there is no figure. Work on a GPU then shows as its process's CPU load.
		readings, _ := w.gpus.Read(context.WithoutCancel(call), gpu.Request{Use: true, Processes: true})
		if slices.ContainsFunc(readings, works) {
			causes = append(causes, GPULoad)
		}
	}
	if request.Touch {
		defer w.note(Command, time.Now())
	}
	for _, cause := range causes {
		w.note(cause, time.Now())
	}
	for service, used := range call.Agent.LastUses() {
		if service == string(ray.Run) {
			w.note(Program, used)
		} else if !slices.Contains(upkeep, service) {
			w.note(Command, used)
		}
	}
	report := Report{Idle: time.Since(w.last[Start]), Cause: Start, NoProgram: time.Since(w.last[Program])}
	for cause, at := range w.last {
		if idle := time.Since(at); idle < report.Idle {
			report.Idle, report.Cause = idle, cause
		}
	}
	return report, nil
}

func (w *watcher) note(cause Cause, at time.Time) {
	if at.After(w.last[cause]) {
		w.last[cause] = at
	}
}

// works takes any process for work where the driver gives no load, as for a MIG instance.
func works(reading gpu.Reading) bool {
	return reading.Percent > 0 || reading.PercentFailure != "" && len(reading.Processes) > 0
}
