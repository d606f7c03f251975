package resources

import (
	"cmp"
	"context"
	"math"
	"os"
	"runtime"
	"slices"

	"github.com/tklauser/numcpus"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/scheduler"
)

const fromJob = "the job's allocation"

// A Machine is what the kernel and the GPU driver allow this process. A limit of 0 is no limit.
type Machine struct {
	// Affinity is set only if it leaves out some of the machine's CPUs.
	Affinity     int64
	CPUQuota     int64
	Memory       int64
	MemoryLimit  int64
	SharedMemory int64
	// NVIDIA has the visible devices' product names, if HasNVML.
	NVIDIA  []string
	HasNVML bool
}

// Inspect looks at this machine. It wakes the GPU driver, which can take seconds, only if asked to.
func Inspect(ctx context.Context, env []string, gpus bool) Machine {
	var m Machine
	if online, _ := numcpus.GetOnline(); runtime.NumCPU() != online {
		m.Affinity = int64(runtime.NumCPU())
	}
	group, _ := cgroup.Own() // with no cgroups there are no limits
	if quota, limited := group.CPUQuota(); limited {
		m.CPUQuota = max(int64(math.Floor(quota)), 1)
	}
	if limit, limited := group.MemoryLimit(); limited {
		m.MemoryLimit = limit
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		m.Memory = int64(system.Totalram) * int64(system.Unit)
	}
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil {
		m.SharedMemory = int64(shm.Bavail) * shm.Bsize
	}
	if gpus {
		devices, err := gpu.Visible(ctx, env)
		for _, device := range devices {
			m.NVIDIA = append(m.NVIDIA, device.Name)
		}
		m.HasNVML = err == nil
	}
	return m
}

// HasAMDGPUs reports whether this machine computes on AMD's GPUs. One with NVIDIA's may have AMD graphics too.
func HasAMDGPUs() bool {
	_, amd := os.Stat("/dev/kfd")
	_, nvidia := os.Stat("/dev/nvidiactl")
	return amd == nil && nvidia != nil
}

// A bound is a limit and its source.
type bound struct {
	amount int64
	source string
}

// tightest returns the first of the smallest bounds that are set.
func tightest(bounds ...bound) bound {
	bounds = slices.DeleteFunc(bounds, func(b bound) bool { return b.amount <= 0 })
	if len(bounds) == 0 {
		return bound{0, "nowhere"}
	}
	return slices.MinFunc(bounds, func(a, b bound) int { return cmp.Compare(a.amount, b.amount) })
}

func (m Machine) cpus(share scheduler.Node) bound {
	return tightest(bound{int64(share.CPUs), fromJob}, bound{m.Affinity, "CPU affinity"}, bound{m.CPUQuota, "the cgroup's CPU quota"})
}

func (m Machine) memory(share scheduler.Node) bound {
	return tightest(bound{share.MemoryBytes, fromJob}, bound{m.MemoryLimit, "the cgroup's limit"}, bound{m.Memory, "the machine"})
}
