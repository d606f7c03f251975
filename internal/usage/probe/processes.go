package probe

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/usage"
)

const (
	// busiest is how many processes, or programs, an update names.
	busiest = 5
	// scanPause, for each process, lies between a recording's scans. It holds their cost near 0.05% of a CPU.
	scanPause = 200 * time.Millisecond
	// ticksPerSecond is the unit of the times in /proc on every architecture that Go supports.
	ticksPerSecond = 100
	longestName    = 200
)

// A process is what one scan saw of it. The times are in ticks.
type process struct {
	pid, parent   int
	start         uint64
	own, children int
	resident      int
	command       string
}

// A scan is the job's processes at one moment, by id.
type scan struct {
	at        time.Time
	processes map[int]process
	err       error
}

type processMeter struct {
	group cgroup.Group
	// named is the scan of the last read, and counted that of the last cpuSeconds.
	named, counted scan
	// gone is the time of processes that ended with no parent in the job to inherit it.
	gone int
}

func newProcessMeter(group cgroup.Group) *processMeter {
	m := &processMeter{group: group}
	m.named = m.scan()
	return m
}

func (m *processMeter) scan() scan {
	s := scan{at: time.Now(), processes: map[int]process{}}
	fs, err := procfs.NewDefaultFS()
	if s.err = err; err != nil {
		return s
	}
	var all procfs.Procs
	if m.group.Scope() == cgroup.Node {
		all, s.err = fs.AllProcs()
	} else {
		var pids []int
		pids, s.err = m.group.PIDs()
		for _, pid := range pids {
			if p, err := fs.Proc(pid); err == nil {
				all = append(all, p)
			}
		}
	}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			s.processes[p.PID] = process{
				p.PID, stat.PPID, stat.Starttime, int(stat.UTime + stat.STime), stat.CUTime + stat.CSTime, stat.ResidentMemory(), stat.Comm,
			}
		}
	}
	return s
}

func (s scan) find(p process) (process, bool) {
	found, ok := s.processes[p.pid]
	if !ok || found.start != p.start {
		return process{}, false
	}
	return found, true
}

// cpuSeconds adds up the processes, for a job whose cgroup does not.
func (m *processMeter) cpuSeconds() (float64, error) {
	before, now := m.counted, m.scan()
	if now.err != nil {
		return 0, now.err
	}
	m.counted, m.gone = now, m.gone+before.lostBy(now)
	ticks := m.gone
	for _, p := range now.processes {
		ticks += p.own + p.children
	}
	return float64(ticks) / ticksPerSecond, nil
}

// lostBy is the time of the processes that ended before a later scan and left no ancestor in it to inherit their time.
func (s scan) lostBy(later scan) (ticks int) {
	for _, p := range s.processes {
		heir, inherited := p, false
		for hops := 0; heir.pid != 0 && !inherited && hops <= len(s.processes); hops++ {
			_, inherited = later.find(heir)
			heir = s.processes[heir.parent]
		}
		if !inherited {
			ticks += p.own + p.children
		}
	}
	return ticks
}

// repeatable reports whether a recording can afford another scan by now.
func (s scan) repeatable() bool { return time.Since(s.at) >= time.Duration(len(s.processes))*scanPause }

func (m *processMeter) read(u *usage.Update) {
	before, now := m.named, m.scan()
	m.named = now
	if err := cmp.Or(now.err, before.err); err != nil {
		u.Unavailable.Add(err.Error(), "processes", "running_tasks")
		return
	}
	programs := map[string]float64{}
	for _, p := range now.processes {
		earlier, _ := before.find(p)
		seconds := float64(p.own-earlier.own) / ticksPerSecond
		entry := usage.Process{PID: p.pid, CPUsUsed: usage.Known(seconds / now.at.Sub(before.at).Seconds()), Resident: usage.Known(p.resident)}
		if seconds > 0 || p.isRayWorker() {
			entry.Name = p.name()
		}
		if seconds > 0 {
			programs[entry.Name] += seconds
		}
		// What a task forks, such as a data loader, has the task's title too.
		if task, running := ray.TaskOf(entry.Name); running && !now.processes[p.parent].isRayWorker() {
			u.RunningTasks = append(u.RunningTasks, task)
		}
		u.Processes = append(u.Processes, entry)
	}
	slices.Sort(u.RunningTasks)
	slices.SortFunc(u.Processes, func(a, b usage.Process) int {
		return cmp.Or(cmp.Compare(b.CPUsUsed.Value, a.CPUsUsed.Value), cmp.Compare(b.Resident.Value, a.Resident.Value), a.PID-b.PID)
	})
	u.Processes = u.Processes[:min(len(u.Processes), busiest)]
	for i, entry := range u.Processes {
		if entry.Name == "" {
			u.Processes[i].Name, _ = m.nameOf(entry.PID)
		}
	}
	u.CPUSeconds = map[string]usage.Figure{}
	for _, program := range usage.Rank(programs)[:min(len(programs), busiest)] {
		u.CPUSeconds[program.Name] = program.CPUSeconds
	}
}

// nameOf names a process if it is one of the job's.
func (m *processMeter) nameOf(pid int) (string, bool) {
	p, ours := m.named.processes[pid]
	if !ours {
		return "", false
	}
	return p.name(), true
}

func (p process) isRayWorker() bool { return strings.HasPrefix(p.command, ray.TitlePrefix) }

// name is a worker's title, or the program with the script that it runs.
func (p process) name() string {
	var words []string
	if found, err := procfs.NewProc(p.pid); err == nil {
		words, _ = found.CmdLine()
	}
	name := p.command
	if len(words) > 0 && strings.HasPrefix(words[0], ray.TitlePrefix) {
		name = strings.TrimSpace(words[0])
	} else if len(words) > 1 {
		// Only the first operand is looked at, since the later ones are the script's own.
		script := words[1+max(slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") }), 0)]
		if base := filepath.Base(script); slices.Contains([]string{".py", ".sh", ".R", ".jl"}, filepath.Ext(base)) && !strings.HasPrefix(base, name) {
			name += " " + base
		}
	}
	return strings.ToValidUTF8(name[:min(len(name), longestName)], "\uFFFD")
}
