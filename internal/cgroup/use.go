package cgroup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime is all that the job or container has used on this node.
func (g Group) CPUTime() (time.Duration, error) {
	p, err := g.work("cpuacct", unified)
	if err != nil {
		return 0, err
	}
	if !p.v2 {
		nanoseconds, err := readNumber(p.work, "cpuacct.usage")
		return time.Duration(nanoseconds), err
	}
	values, err := readKeys(p.work, "cpu.stat", "usage_usec")
	if err != nil {
		return 0, err
	}
	return time.Duration(values[0]) * time.Microsecond, nil
}

// TimePerCPU is CPUTime in nanoseconds, by the kernel's CPU number. Only v1 keeps it.
func (g Group) TimePerCPU() ([]int64, error) {
	p, err := g.work("cpuacct")
	if err != nil {
		return nil, err
	}
	return readNumbers(p.work, "cpuacct.usage_percpu")
}

// Memory is what is charged to a job or container, in bytes.
type Memory struct {
	// Used is what the kernel cannot drop: the processes' own memory, shared memory and files in tmpfs.
	Used int64
	// Cache is the page cache, which gives way when memory is short.
	Cache int64
}

// Memory reads the job's or container's memory on this node.
func (g Group) Memory() (Memory, error) {
	p, err := g.work("memory")
	if err != nil {
		return Memory{}, err
	}
	// Every kernel has these lists, and keeps shared memory on the anonymous ones.
	keys := []string{"total_active_file", "total_inactive_file", "total_active_anon", "total_inactive_anon", "total_unevictable"}
	if p.v2 {
		keys = []string{
			"active_file", "inactive_file", "active_anon", "inactive_anon", "unevictable",
			"kernel_stack", "pagetables", "slab_unreclaimable", "sock",
		}
	}
	values, err := readKeys(p.work, "memory.stat", keys...)
	if err != nil {
		return Memory{}, err
	}
	memory := Memory{Cache: values[0] + values[1]}
	for _, value := range values[2:] {
		memory.Used += value
	}
	return memory, nil
}

// MemoryPeak is the most that the job or container has had charged, page cache included.
func (g Group) MemoryPeak() (int64, error) {
	return g.memoryCounter("memory.max_usage_in_bytes", "memory.peak")
}

// MemoryCharged is all that is charged now. Unlike Memory's figures, which the kernel gathers lazily, it never lags.
func (g Group) MemoryCharged() (int64, error) {
	return g.memoryCounter("memory.usage_in_bytes", "memory.current")
}

func (g Group) memoryCounter(name, nameInV2 string) (int64, error) {
	p, err := g.work("memory")
	if err != nil {
		return 0, err
	}
	if p.v2 {
		name = nameInV2
	}
	count, err := readNumber(p.work, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("this kernel keeps no " + name)
	}
	return count, err
}

// killCounts remembers v1's counts, which are kept in each task's own folder and vanish with it.
type killCounts struct {
	sync.Mutex
	byFolder map[string]int64
	gone     int64
}

// OOMKills counts the processes of the job or container on this node that the kernel killed for want of memory.
// Outside both it counts those of this process's cgroup. The count of one Group never falls.
func (g Group) OOMKills() (int64, error) {
	p, err := g.work("memory")
	if g.Scope() == Node && g.place("memory").depth() > 0 {
		p, err = g.place("memory"), nil
	}
	if err != nil {
		return 0, err
	}
	top := cmp.Or(p.work, p.leaf)
	folders, name := []string{top}, "memory.events"
	if !p.v2 {
		folders, name = tree(top), "memory.oom_control"
	}
	g.kills.Lock()
	defer g.kills.Unlock()
	counts, total := map[string]int64{}, int64(0)
	for _, folder := range folders {
		if values, err := readKeys(folder, name, "oom_kill"); err == nil && values[0] > 0 {
			counts[folder], total = values[0], total+values[0]
		} else if err != nil && folder == top {
			return 0, err
		}
	}
	for folder, before := range g.kills.byFolder {
		g.kills.gone += max(before-counts[folder], 0)
	}
	g.kills.byFolder = counts
	return total + g.kills.gone, nil
}

// PIDs lists the processes of the job or container on this node, in order.
func (g Group) PIDs() ([]int, error) {
	p, err := g.work("freezer", unified, "memory", "cpuacct", "cpuset", "devices")
	if err != nil {
		return nil, err
	}
	var pids []int
	for _, folder := range tree(p.work) {
		numbers, err := readNumbers(folder, "cgroup.procs")
		if err != nil && folder == p.work {
			return nil, err
		}
		for _, pid := range numbers {
			if pid > 0 { // 0 is a process in another namespace
				pids = append(pids, int(pid))
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids), nil
}

// tree lists a folder and all below it. Steps come and go meanwhile, so one that cannot be listed is no error.
func tree(top string) []string {
	folders := []string{top}
	for i := 0; i < len(folders); i++ {
		// A cgroup's folder has a link for each folder in it, and two more. Most have none, but dozens of files.
		var info unix.Stat_t
		if unix.Stat(folders[i], &info) != nil || info.Nlink == 2 {
			continue
		}
		entries, _ := os.ReadDir(folders[i])
		for _, entry := range entries {
			if entry.IsDir() {
				folders = append(folders, filepath.Join(folders[i], entry.Name()))
			}
		}
	}
	return folders
}
