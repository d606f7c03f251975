package resources

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/berth-hpc/berth/internal/exit"
)

const (
	mebibyte = 1 << 20
	// Ray's own defaults for the object store, and its floor for tasks.
	storePercent   = 30
	maxObjectStore = 200e9
	minTaskMemory  = 100e6
	// The store takes its pages from /dev/shm only as it fills, and a full /dev/shm is a SIGBUS.
	sharedMemoryPercent = 90
)

// An overhead is what Ray's own processes take on a node, and the least with which it runs a task.
type overhead struct {
	role            string
	reserved, least int64
	needs, advice   string
}

func overheadOf(place Place) overhead {
	switch {
	case place.Head && place.Dashboard:
		return overhead{"head", 1000 * mebibyte, 1400 * mebibyte, "1.5 GB", "ask for --mem=2G or more, or pass --no-dashboard, which needs 1G"}
	case place.Head:
		return overhead{"head", 450 * mebibyte, 900 * mebibyte, "1 GB", "ask for --mem=1G or more"}
	}
	return overhead{"worker", 250 * mebibyte, 512 * mebibyte, "0.5 GB", "ask for --mem=1G or more"}
}

// LeastMemory is the smallest round request per node with which a cluster starts.
func LeastMemory(dashboard bool) int64 {
	const step = 256 * mebibyte
	return (overheadOf(Place{Head: true, Dashboard: dashboard}).least + step - 1) / step * step
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (r *Resolved) addMemory(place Place, machine Machine) error {
	limit, own := machine.memory(place.Share), overheadOf(place)
	if limit.amount < own.least {
		return exit.Hint(fmt.Errorf("too little memory: the job has %s here (from %s), and a Ray %s needs about %s",
			size(limit.amount), limit.source, own.role, own.needs), "%s", own.advice)
	}
	usable := limit.amount - own.reserved
	rest := fmt.Sprintf("%s from %s, less %s for Ray itself", size(limit.amount), limit.source, size(own.reserved))
	shared := machine.SharedMemory / 100 * sharedMemoryPercent
	store := tightest(
		bound{usable / 100 * storePercent, fmt.Sprintf("%d%% of %s", storePercent, rest)},
		bound{max(shared, 1), "free space in /dev/shm"},
		bound{maxObjectStore, "Ray's largest default"},
	)
	r.fill(ObjectStore, max(store.amount/mebibyte*mebibyte, minObjectStore), store.source)
	left := usable - r.Resources[ObjectStore]
	if left < minTaskMemory {
		return exit.Hint(exit.Usage.Errorf("an object store of %s leaves too little memory for tasks: there is %s",
			size(r.Resources[ObjectStore]), rest), "lower --object-store-memory, or ask for more memory")
	}
	if r.Resources[ObjectStore] > machine.SharedMemory {
		r.warnf("/dev/shm has only %s free, so Ray keeps its object store in a file, which is slower", size(machine.SharedMemory))
	}
	if r.Resources[Memory] > left {
		r.warnf("%s sets memory to %s, but the job has only %s for tasks", r.Sources[Memory], size(r.Resources[Memory]), size(left))
	}
	r.fill(Memory, left, rest+" and the object store")
	return nil
}
