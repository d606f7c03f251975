package probe

import (
	"slices"

	"github.com/shirou/gopsutil/v3/mem"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/usage"
)

type memoryMeter struct {
	group  cgroup.Group
	detail bool
	limit  usage.Figure

	now                       cgroup.Memory
	peak, kills               int64
	nowErr, peakErr, killsErr error
	// high is the most in use since the last read.
	high usage.Figure
}

func newMemoryMeter(group cgroup.Group, request usage.Request) *memoryMeter {
	m := &memoryMeter{group: group, detail: request.Detail}
	// The allocation counts even where the site does not enforce it.
	enforced, _ := group.WorkMemoryLimit()
	limits := []int64{request.Share.MemoryBytes, enforced}
	if node, err := mem.VirtualMemory(); err == nil {
		limits = append(limits, int64(node.Total))
	}
	if limits = slices.DeleteFunc(limits, func(limit int64) bool { return limit <= 0 }); len(limits) > 0 {
		m.limit = usage.Known(slices.Min(limits))
	}
	return m
}

func nodeMemory() (memory cgroup.Memory, total int64, err error) {
	node, err := mem.VirtualMemory()
	if err != nil {
		return memory, 0, err
	}
	cache := int64(node.Cached+node.Buffers) - int64(node.Shared)
	return cgroup.Memory{Used: int64(node.Total - node.Available), Cache: max(cache, 0)}, int64(node.Total), nil
}

func (m *memoryMeter) look() {
	before, peakBefore := m.now, m.peak
	if m.group.Scope() == cgroup.Node {
		m.now, _, m.nowErr = nodeMemory()
	} else {
		m.now, m.nowErr = m.group.Memory()
	}
	m.peak, m.peakErr = m.group.MemoryPeak()
	// Cgroup v1 forgets a step's kills when the step ends, so they are counted at each look.
	if m.killsErr = m.peakErr; m.group.Scope() != cgroup.Node {
		m.kills, m.killsErr = m.group.OOMKills()
	}
	if m.nowErr != nil {
		return
	}
	m.high = m.high.Max(usage.Known(m.now.Used))
	// The kernel's peak catches a spike between two looks, but counts the page cache too.
	if peakBefore > 0 && m.peak > peakBefore {
		charged, _ := m.group.MemoryCharged()
		m.high = m.high.Max(usage.Known(spike(m.peak, charged, before, m.now)))
	}
}

// spike is the part of a peak that cannot have been page cache. Whatever is charged and not known to be in use may
// be cache that was written after the look, or that the kernel has yet to count.
func spike(peak, charged int64, before, now cgroup.Memory) int64 {
	return peak - max(before.Cache, now.Cache, charged-now.Used)
}

func (m *memoryMeter) read(u *usage.Update) {
	m.look()
	figure := func(name string, value int64, err error) usage.Figure {
		if err != nil {
			u.Unavailable.Add(err.Error(), name)
			return usage.Figure{}
		}
		return usage.Known(value)
	}
	u.MemoryUsed = figure("memory_used_bytes", m.now.Used, m.nowErr)
	u.MemoryCache = figure("memory_cache_bytes", m.now.Cache, m.nowErr)
	u.MemoryPeak = figure("memory_peak_bytes", m.peak, m.peakErr)
	u.OOMKills = figure("oom_kills", m.kills, m.killsErr)
	u.MemoryHigh, m.high = m.high, usage.Figure{}
	if u.MemoryLimit = m.limit; !m.limit.Known {
		u.Unavailable.Add("neither the job nor the node states one", "memory_limit_bytes")
	}
	if m.detail {
		node, total, err := nodeMemory()
		u.NodeWide.MemoryUsed = figure("node_wide.memory_used_bytes", node.Used, err)
		u.NodeWide.MemoryTotal = figure("node_wide.memory_total_bytes", total, err)
	}
}
