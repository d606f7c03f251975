package cgroup

import "cmp"

// noMemoryLimit is below the page-aligned maximum by which v1 says "unlimited".
const noMemoryLimit = 1 << 62

// MemoryLimit is the tightest limit in bytes on this process, over its cgroup and all ancestors.
func (g Group) MemoryLimit() (bytes int64, limited bool) {
	p := g.place("memory")
	return p.memoryLimit(p.leaf)
}

// WorkMemoryLimit is the tightest limit on the whole job or container, whatever this process's step is held to.
func (g Group) WorkMemoryLimit() (bytes int64, limited bool) {
	p, _ := g.work("memory")
	return p.memoryLimit(p.work)
}

func (p place) memoryLimit(start string) (int64, bool) {
	return tightest(p, start, func(folder string) int64 {
		var limit int64
		if p.v2 {
			limit, _ = readNumber(folder, "memory.max")
		} else if values, err := readKeys(folder, "memory.stat", "hierarchical_memory_limit"); err == nil {
			limit = values[0] // this also knows the ancestors that a container hides
		} else {
			limit, _ = readNumber(folder, "memory.limit_in_bytes")
		}
		if limit >= noMemoryLimit {
			return 0
		}
		return limit
	})
}

// CPUQuota is the tightest limit on this process's CPU time, in CPUs. CPU sets are not part of it.
func (g Group) CPUQuota() (cpus float64, limited bool) {
	p := g.place("cpu")
	return tightest(p, p.leaf, func(folder string) float64 {
		var quota, period int64
		if !p.v2 {
			quota, _ = readNumber(folder, "cpu.cfs_quota_us")
			period, _ = readNumber(folder, "cpu.cfs_period_us")
		} else if numbers, _ := readNumbers(folder, "cpu.max"); len(numbers) == 2 {
			quota, period = numbers[0], numbers[1]
		}
		if period <= 0 {
			return 0
		}
		return float64(quota) / float64(period)
	})
}

// PIDLimit is the tightest limit on the count of processes and threads.
func (g Group) PIDLimit() (count int64, limited bool) {
	p := g.place("pids")
	return tightest(p, p.leaf, func(folder string) int64 {
		limit, _ := readNumber(folder, "pids.max")
		return limit
	})
}

// tightest is the lowest positive limit from start upwards.
func tightest[T int64 | float64](p place, start string, limitOf func(folder string) T) (T, bool) {
	var lowest T
	for folder := range p.upFrom(start) {
		if limit := limitOf(folder); limit > 0 {
			lowest = min(cmp.Or(lowest, limit), limit)
		}
	}
	return lowest, lowest > 0
}
