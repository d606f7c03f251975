package node

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/berth-hpc/berth/internal/cgroup"
)

// A killCounter notices when the kernel kills one of the job's processes for memory. Ray's own monitor does not see
// the job's limit, and reports only that a worker crashed.
type killCounter struct {
	group cgroup.Group
	seen  int64
	last  time.Time
}

func newKillCounter() *killCounter {
	group, _ := cgroup.Own() // with no cgroups there is nothing to count
	seen, _ := group.OOMKills()
	return &killCounter{group: group, seen: seen}
}

// news describes the kills since it was last called, or returns "".
func (k *killCounter) news() string {
	count, err := k.group.OOMKills()
	if err != nil || count <= k.seen {
		return ""
	}
	victims := "a process"
	if count-k.seen > 1 {
		victims = fmt.Sprint(count-k.seen, " processes")
	}
	k.seen, k.last = count, time.Now()
	return fmt.Sprintf("out of memory: the kernel killed %s%s", victims, k.limit())
}

func (k *killCounter) limit() string {
	limit, limited := k.group.MemoryLimit()
	if !limited {
		return ""
	}
	return fmt.Sprintf(" (the job's limit on this node is %s)", humanize.IBytes(uint64(limit)))
}
