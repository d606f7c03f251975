package activity

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/internal/ray"
)

const (
	// busyLoad is the share of one CPU from which a node counts as working.
	busyLoad = 0.05
	// shortestWindow is the least time over which the kernel's ticks give a load that fine.
	shortestWindow = time.Second
	tick           = 10 * time.Millisecond
	// holderName and HoldVerb are what an allocation's batch script runs.
	holderName = "berth-alloc"
	HoldVerb   = "hold"
	// jobSupervisor is the actor that runs a program of "ray job submit".
	jobSupervisor = "JobSupervisor"
)

// bookkeepers are the actors that Ray Data leaves running after its last program.
var bookkeepers = []string{"_StatsActor", "AutoscalingRequester", "_AutoscalingCoordinatorActor", "ActorLocationTracker"}

// A process is one of the user's on this node.
type process struct {
	pid, parent int
	name        string
	argv        []string
	terminal    bool
	// inJob is set where the job has a cgroup, and the process is in it.
	inJob bool
	// own is its CPU time, and reaped that of its children which have ended.
	own, reaped time.Duration
}

// A role is what a process is there for. Its children inherit it.
type role int

const (
	// outsider is in none of berth's trees: another step, a login, or another job.
	outsider role = iota
	// plumbing is the batch script with its launcher.
	plumbing
	// started is the agent's child.
	started
	rayDaemon
	rayWorker
)

func roleOf(p process, all map[int]process, agent int) role {
	worker := false
	for depth := 0; p.pid != 0 && depth <= len(all); p, depth = all[p.parent], depth+1 {
		switch {
		case p.pid == agent:
			return started
		case p.name == holderName && slices.Contains(p.argv, HoldVerb):
			return plumbing
		case slices.Contains(p.argv, "start") && slices.Contains(p.argv, "--block"):
			if worker {
				return rayWorker
			}
			return rayDaemon
		}
		worker = worker || strings.HasPrefix(p.name, ray.TitlePrefix) && !strings.HasPrefix(p.name, ray.TitlePrefix+"Dash")
	}
	return outsider
}

// signs returns what the processes show by being there.
func signs(all map[int]process, agent int) (causes []Cause) {
	for _, p := range all {
		role := roleOf(p, all, agent)
		if strings.HasPrefix(p.name, "sshd") || p.terminal && role != outsider {
			causes = append(causes, Session)
		} else if role == outsider && p.inJob {
			causes = append(causes, Command)
		}
		if len(p.argv) == 0 || role == outsider && !p.inJob {
			continue
		}
		task, running := ray.TaskOf(strings.TrimSpace(p.argv[0]))
		if actor, _, _ := strings.Cut(task, "."); actor == jobSupervisor {
			causes = append(causes, Program)
		} else if running && !slices.Contains(bookkeepers, actor) {
			causes = append(causes, RayWork)
		}
	}
	return causes
}

// loaded compares two looks. Ray's daemons never rest and do not count, and its workers count singly, because a
// hundred idle ones add up to a load. Where the job has no cgroup, all of the user's processes are taken for its own.
func loaded(before, now map[int]process, agent int, window time.Duration) bool {
	enough := time.Duration(busyLoad * float64(window))
	var total time.Duration
	for pid, p := range now {
		used := max(p.own-before[pid].own, 0) + max(p.reaped-before[pid].reaped, 0)
		switch role := roleOf(p, now, agent); {
		case pid == agent || p.name == now[agent].name: // it and its reader of GPUs work for these very looks
		case role == rayWorker && used >= enough:
			return true
		case role == started || role == outsider && (p.inJob || !now[agent].inJob):
			total += used
		}
	}
	return total >= enough
}

type processWatcher struct {
	before map[int]process
	since  time.Time
}

func (w *processWatcher) look() ([]Cause, error) {
	now, err := readProcesses()
	if err != nil {
		return nil, err
	}
	causes := signs(now, os.Getpid())
	if window := time.Since(w.since); window >= shortestWindow {
		// With nothing to compare, the node may have been working.
		if w.before == nil || loaded(w.before, now, os.Getpid(), window) {
			causes = append(causes, CPULoad)
		}
		w.before, w.since = now, time.Now()
	}
	return causes, nil
}

func readProcesses() (map[int]process, error) {
	listed, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list the node's processes: %w", err)
	}
	var jobs []int
	if group, err := cgroup.Own(); err == nil && group.Scope() == cgroup.Job {
		jobs, _ = group.PIDs()
	}
	all := map[int]process{}
	for _, found := range listed {
		info, err := os.Stat("/proc/" + strconv.Itoa(found.PID))
		if err != nil || !owner.IsUser(info) {
			continue
		}
		stat, err := found.Stat()
		if err != nil || stat.State == "Z" && stat.NumThreads <= 1 {
			continue
		}
		p := process{
			pid: stat.PID, parent: stat.PPID, name: stat.Comm, terminal: stat.TTY != 0,
			own: time.Duration(stat.UTime+stat.STime) * tick, reaped: time.Duration(stat.CUTime+stat.CSTime) * tick,
		}
		p.argv, _ = found.CmdLine()
		_, p.inJob = slices.BinarySearch(jobs, p.pid)
		all[p.pid] = p
	}
	return all, nil
}
