package node

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// Ray's dashboard is ten Python processes, which take more CPU time to start than all the rest of the head. A
// program needs it late or never, and Ray's job and state clients wait for it by themselves. So a run does not.
const (
	dashboardProcesses = 10
	// latePause runs from when the head has joined. It covers the start of the program and of its first tasks.
	latePause     = 3 * time.Second
	lateLookEvery = 100 * time.Millisecond
)

// dashboardEnv tells Ray's processes on the head where the dashboard is, which "ray start" records only if it waits.
func (n *node) dashboardEnv(ports Ports) []string {
	if !n.Head || n.NoDashboard {
		return nil
	}
	url := fmt.Sprint("http://127.0.0.1:", ports.Of(Dashboard))
	return []string{"RAY_OVERRIDE_DASHBOARD_URL=" + url, "RAY_DASHBOARD_ADDRESS=" + url}
}

// skipsDashboardWait is false for "berth-ray start", whose next line may be "ray job submit", and for the
// releases that cannot be told not to wait.
func (n *node) skipsDashboardWait() bool {
	return n.Head && n.forProgram && n.ray.atLeast(release{2, 52})
}

const skipDashboardWait = "RAY_DASHBOARD_STARTUP_TIMEOUT_S=0"

// isWaitComplaint picks the false alarm that "ray start" raises when it is told not to wait.
func isWaitComplaint(line string) bool {
	return strings.Contains(line, "\tERROR services.py:") && strings.Contains(line, "dashboard")
}

// deferLateParts lets the rest go first on a head with too few CPUs for all. It stops them as they appear, before
// they have set any timer.
func (d *daemon) deferLateParts() {
	paused := map[int]*os.Process{}
	defer func() {
		for _, process := range paused {
			_ = process.Signal(syscall.SIGCONT) // the handle, unlike the id, cannot come to mean another process
		}
	}()
	var resume <-chan time.Time
	for joined, look := d.joined, time.Tick(lateLookEvery); ; {
		select {
		case <-look:
			if d.pauseLateParts(paused); len(paused) == lateParts {
				look = nil
			}
		case <-joined:
			joined, look, resume = nil, nil, time.After(latePause)
		case <-resume:
			return
		case <-d.Done():
			return
		}
	}
}

func (d *daemon) pauseLateParts(paused map[int]*os.Process) {
	for _, stat := range d.Tree() {
		if part, _ := findPart(commandLine(stat.PID)); !part.late || paused[stat.PID] != nil {
			continue
		}
		if process, err := os.FindProcess(stat.PID); err == nil && process.Signal(syscall.SIGSTOP) == nil {
			paused[stat.PID] = process
		}
	}
}
