package probe

import (
	"cmp"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/usage"
)

type cpuMeter struct {
	group     cgroup.Group
	detail    bool
	allocated usage.Figure
	processes *processMeter
	// overhead is the CPU time of NVML's child, whose start would otherwise show in a short window.
	overhead func() time.Duration
	last     cpuCounters
}

// cpuCounters are seconds of CPU time. The maps are by CPU number.
type cpuCounters struct {
	work             float64
	node, workPerCPU map[int]float64
	workErr, nodeErr error
}

func newCPUMeter(group cgroup.Group, request usage.Request, processes *processMeter, overhead func() time.Duration) *cpuMeter {
	allocated := float64(request.Share.CPUs)
	if allocated == 0 {
		allocated = float64(runtime.NumCPU())
	}
	if quota, limited := group.CPUQuota(); limited && group.Scope() == cgroup.Container {
		allocated = min(allocated, quota)
	}
	m := &cpuMeter{group: group, detail: request.Detail, allocated: usage.Known(allocated), processes: processes, overhead: overhead}
	m.last = m.count()
	return m
}

func (m *cpuMeter) count() cpuCounters {
	var c cpuCounters
	nodeWide := m.group.Scope() == cgroup.Node
	if m.detail || nodeWide {
		c.node, c.nodeErr = nodeSeconds()
	}
	if nodeWide {
		c.work, c.workErr = sum(c.node), c.nodeErr
	} else if used, err := m.group.CPUTime(); err == nil {
		c.work = used.Seconds()
	} else { // cgroup v1 counts a job's CPU time only where the site asks for it
		c.work, c.workErr = m.processes.cpuSeconds()
	}
	c.work -= m.overhead().Seconds()
	if m.detail {
		nanoseconds, _ := m.group.TimePerCPU()
		c.workPerCPU = make(map[int]float64, len(nanoseconds))
		for number, used := range nanoseconds {
			c.workPerCPU[number] = time.Duration(used).Seconds()
		}
	}
	return c
}

// sumsProcesses reports whether the job's cgroup keeps no time.
func (m *cpuMeter) sumsProcesses() bool { return m.processes.counted.processes != nil }

// look notes such a job's processes, since a step may end before the window does.
func (m *cpuMeter) look() {
	if m.sumsProcesses() && m.processes.counted.repeatable() {
		_, _ = m.processes.cpuSeconds() // the next read meets any error again
	}
}

func nodeSeconds() (map[int]float64, error) {
	times, err := cpu.Times(true)
	if err != nil || len(times) == 0 {
		return nil, errors.New("cannot read the CPUs from /proc/stat")
	}
	busy := make(map[int]float64, len(times))
	for _, t := range times {
		number, _ := strconv.Atoi(strings.TrimPrefix(t.CPU, "cpu"))
		busy[number] = t.User + t.Nice + t.System + t.Irq + t.Softirq
	}
	return busy, nil
}

func sum(seconds map[int]float64) (total float64) {
	for _, s := range seconds {
		total += s
	}
	return total
}

func (m *cpuMeter) read(s *usage.Snapshot, window time.Duration) {
	before, now := m.last, m.count()
	m.last = now
	rate := func(before, now float64) float64 { return max(now-before, 0) / window.Seconds() }
	s.CPUsAllocated = m.allocated
	if err := cmp.Or(now.workErr, before.workErr); err != nil {
		s.Unavailable.Add(err.Error(), "cpus_used")
	} else {
		s.CPUsUsed = usage.Known(rate(before.work, now.work))
	}
	if !m.detail {
		return
	}
	if err := cmp.Or(now.nodeErr, before.nodeErr); err != nil {
		s.Unavailable.Add(err.Error(), "per_cpu", "node_wide.cpus_used")
		return
	}
	s.NodeWide.CPUsUsed, s.NodeWide.CPUs = usage.Known(rate(sum(before.node), sum(now.node))), usage.Known(len(now.node))
	from, to := before.node, now.node
	if s.PerCPUScope = cgroup.Node; len(before.workPerCPU) > 0 && len(now.workPerCPU) > 0 {
		from, to, s.PerCPUScope = before.workPerCPU, now.workPerCPU, m.group.Scope()
	}
	var allowed unix.CPUSet
	unknown := unix.SchedGetaffinity(0, &allowed) != nil
	for _, number := range slices.Sorted(maps.Keys(now.node)) {
		if unknown || allowed.IsSet(number) {
			s.PerCPU = append(s.PerCPU, usage.CPU{Number: number, Percent: usage.Known(min(100*rate(from[number], to[number]), 100))})
		}
	}
}
