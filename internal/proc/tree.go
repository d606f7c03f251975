package proc

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// killPatience bounds the wait for a killed process, which a stuck filesystem or driver can hold up for good.
const killPatience = 5 * time.Second

// started holds the children that Start waits for, which the reaper must leave alone.
var started = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// Adopt makes this process the parent of its descendants' orphans, so that no daemon can get out of reach.
func Adopt() error {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			time.Sleep(time.Second) // by then only orphans are left, and a burst of exits costs one look
			reapOrphans()
		}
	}()
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func reapOrphans() {
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); err != nil || info.Signo == 0 {
		return
	}
	ownSession, _ := unix.Getsid(0) // os/exec waits for the children in this one
	started.Lock()
	defer started.Unlock()
	for _, child := range family()[os.Getpid()] {
		if child.State == "Z" && child.Session != ownSession && !started.pids[child.PID] {
			_, _ = unix.Wait4(child.PID, nil, unix.WNOHANG, nil)
		}
	}
}

// family maps each process to its children.
func family() map[int][]procfs.ProcStat {
	all, _ := procfs.AllProcs()
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	return children
}

func isZombie(p procfs.ProcStat) bool { return p.State == "Z" && p.NumThreads <= 1 }

// Runs reports whether a process, which need not be a descendant, has yet to end.
func Runs(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && !isZombie(stat)
}

// descendants lists the living processes below those children of this process that match.
func descendants(match func(procfs.ProcStat) bool) []procfs.ProcStat {
	return slices.DeleteFunc(livingAndDead(match), isZombie)
}

func livingAndDead(match func(procfs.ProcStat) bool) []procfs.ProcStat {
	children := family()
	found := slices.DeleteFunc(children[os.Getpid()], func(child procfs.ProcStat) bool { return !match(child) })
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID) // ids reused during the scan could form a loop
	}
	return found
}

func (p *Process) owns(child procfs.ProcStat) bool {
	if child.Session == p.PID() {
		return true
	}
	process, err := procfs.NewProc(child.PID)
	if err != nil {
		return false
	}
	env, _ := process.Environ()
	return slices.Contains(env, p.mark)
}

// Tree lists the process and its living descendants. Orphans are among them after [Adopt].
func (p *Process) Tree() []procfs.ProcStat { return descendants(p.owns) }

// Orphans lists the living descendants whose parents have ended. It needs [Adopt].
func (p *Process) Orphans() (pids []int) {
	for _, process := range p.Tree() {
		if process.PPID == os.Getpid() && process.PID != p.PID() {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// Unreaped lists the descendants that have ended and whose parents have not noticed.
func (p *Process) Unreaped() []procfs.ProcStat {
	return slices.DeleteFunc(livingAndDead(p.owns), func(p procfs.ProcStat) bool { return !isZombie(p) })
}

// End sends SIGTERM to the whole tree, and SIGKILL to what remains when grace is done.
func (p *Process) End(grace context.Context) { end(grace, p.owns) }

// EndWithin is End with a grace time.
func (p *Process) EndWithin(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	p.End(ctx)
}

// EndAll ends every descendant of this process.
func EndAll(grace context.Context) {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD {
		end(grace, func(procfs.ProcStat) bool { return true })
	}
}

func end(grace context.Context, match func(procfs.ProcStat) bool) {
	// A descendant that hides its mark and leaves the session is known only while its parent lives.
	type identity struct {
		pid   int
		start uint64
	}
	known := map[identity]bool{}
	remaining := func(signals ...syscall.Signal) bool {
		tree := descendants(func(p procfs.ProcStat) bool { return known[identity{p.PID, p.Starttime}] || match(p) })
		for _, process := range tree {
			known[identity{process.PID, process.Starttime}] = true
			for _, signal := range signals {
				_ = syscall.Kill(process.PID, signal)
			}
		}
		return len(tree) > 0
	}
	const firstPause, longestPause = 2 * time.Millisecond, 50 * time.Millisecond
	alive := remaining(syscall.SIGTERM, syscall.SIGCONT)
	for pause := firstPause; alive && grace.Err() == nil; pause = min(2*pause, longestPause) {
		time.Sleep(pause)
		alive = remaining()
	}
	for deadline := time.Now().Add(killPatience); alive && time.Now().Before(deadline); time.Sleep(5 * firstPause) {
		alive = remaining(syscall.SIGKILL)
	}
}

// KillStrays kills the processes with this NAME=VALUE in their environment, for when their starter has been killed.
// It cannot go by the mark, which Ray's processes overwrite with their titles.
func KillStrays(variable string) {
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if env, _ := process.Environ(); slices.Contains(env, variable) && process.PID != os.Getpid() {
			_ = syscall.Kill(process.PID, syscall.SIGKILL)
		}
	}
}
