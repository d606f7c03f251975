package probe

import (
	"testing"

	"pgregory.net/rapid"
)

// When processes end, the kernel passes each one's time to its parent. Whoever ends, the total must stay.
func TestCPUTimeOutlivesProcesses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := scan{processes: map[int]process{}}, scan{processes: map[int]process{}}
		total, count := 0, rapid.IntRange(1, 12).Draw(t, "processes")
		for pid := 2; pid < 2+count; pid++ { // process 1 is outside the job
			p := process{pid: pid, parent: rapid.IntRange(1, pid-1).Draw(t, "parent"), own: rapid.IntRange(0, 99).Draw(t, "ticks")}
			before.processes[pid], after.processes[pid], total = p, p, total+p.own
		}
		for pid := 1 + count; pid > 1; pid-- {
			if p := after.processes[pid]; rapid.Bool().Draw(t, "ends") {
				delete(after.processes, pid)
				if parent, inJob := after.processes[p.parent]; inJob {
					parent.children += p.own + p.children
					after.processes[p.parent] = parent
				}
			}
		}
		got := before.lostBy(after)
		for _, p := range after.processes {
			got += p.own + p.children
		}
		if got != total {
			t.Fatalf("%d ticks became %d", total, got)
		}
	})
}
