package node

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// A sidePart is one of the head's processes that tasks can run without.
type sidePart struct {
	name string
	// mark ends one of its first arguments.
	mark string
	// late is true of those that a program's first tasks do not need.
	late bool
}

var sideParts = []sidePart{
	{"dashboard", "/dashboard/dashboard.py", true},
	{"autoscaler", "/autoscaler/_private/monitor.py", true},
	{"client server", "ray.util.client.server", true},
	{"log monitor", "/log_monitor.py", false},
}

var lateParts = len(slices.DeleteFunc(slices.Clone(sideParts), func(p sidePart) bool { return !p.late }))

func findPart(argv []string) (sidePart, bool) {
	for _, p := range sideParts {
		if slices.ContainsFunc(argv[:min(len(argv), 3)], func(arg string) bool { return strings.HasSuffix(arg, p.mark) }) {
			return p, true
		}
	}
	return sidePart{}, false
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) []string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	argv, _ := process.CmdLine()
	return argv
}

// watchParts takes over from "ray start --block", which kills the whole head when any child fails, and has nothing
// else left to do. It is stopped, and not left out, because a container or uv's environment lasts as long as it does.
func (d *daemon) watchParts() {
	tree := d.Tree()
	raylet := slices.IndexFunc(tree, func(p procfs.ProcStat) bool { return p.PID == d.raylet })
	if raylet < 0 || tree[raylet].PPID == os.Getpid() {
		return
	}
	d.starter, _ = os.FindProcess(tree[raylet].PPID)
	d.parts = map[int]string{}
	for _, process := range tree {
		if p, ok := findPart(commandLine(process.PID)); ok && process.PPID == tree[raylet].PPID {
			d.parts[process.PID] = p.name
		}
	}
	d.holdStarter()
}

// holdStarter is called again and again, since a job that is resumed gets SIGCONT.
func (d *daemon) holdStarter() {
	if d.starter != nil {
		_ = d.starter.Signal(syscall.SIGSTOP)
	}
}

// outliveParts names the parts that have ended since it was last called.
func (d *daemon) outliveParts() (ended []string) {
	d.holdStarter()
	for pid, name := range d.parts {
		if !Lives(pid) {
			ended = append(ended, name)
			delete(d.parts, pid)
		}
	}
	return ended
}
