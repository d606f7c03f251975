package alloc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/scheduler"
)

func running(id int, slot label.Slot, nodes ...string) label.Job {
	job := label.Job{Slot: slot}
	job.Job.Job, job.Phase, job.NodeCount = scheduler.JobID(strconv.Itoa(id)), scheduler.Running, len(nodes)
	for _, name := range nodes {
		job.Nodes = append(job.Nodes, scheduler.Node{Name: name})
	}
	return job
}

func waiting(id int, slot label.Slot, nodes int) label.Job {
	job := running(id, slot)
	job.Phase, job.NodeCount = scheduler.Pending, nodes
	return job
}

func drawHoldings(t *rapid.T) (holdings []holding) {
	for id, count := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 5).Draw(t, "jobs") {
		names := make([]string, count)
		for i := range names {
			names[i] = fmt.Sprintf("n%d-%d", id, i)
		}
		for i, name := range names {
			idle := time.Duration(rapid.IntRange(0, 3).Draw(t, "idle")) * time.Minute
			holdings = append(holdings, holding{running(id+1, label.Extra, names...), name, i == 0, true, false, activity.Report{Idle: idle}})
		}
	}
	return holdings
}

func checkCuts(t *rapid.T, holdings, going []holding) {
	for _, c := range cutsFor(going) {
		if len(c.keep) > 0 && c.keep[0] != c.job.Nodes[0].Name || len(c.keep) == 0 && c.job.ID() == holdings[0].job.ID() {
			t.Fatalf("job %s keeps %v", c.job.ID(), c.keep)
		}
	}
}

func TestIdlenessTakesNeitherBusyNodesNorTheMinimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const timeout = 2 * time.Minute
		holdings, minimum := drawHoldings(t), rapid.IntRange(1, 8).Draw(t, "minimum")
		going := idleAbove(holdings, minimum, timeout)
		checkCuts(t, holdings, going)
		for i, h := range holdings {
			goes := slices.ContainsFunc(going, func(other holding) bool { return other.node == h.node })
			may := i >= minimum && h.Idle >= timeout
			if goes && !may || may && !goes && (!h.first || len(h.job.Nodes) == 1) {
				t.Fatalf("%s, number %d and idle for %v, goes: %v", h.node, i, h.Idle, goes)
			}
		}
	})
}

func TestALowerMaximumIsMetExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		holdings, maximum := drawHoldings(t), rapid.IntRange(1, 12).Draw(t, "maximum")
		going := surplus(holdings, maximum)
		if checkCuts(t, holdings, going); len(holdings)-len(going) != min(maximum, len(holdings)) {
			t.Fatalf("%d of %d go", len(going), len(holdings))
		}
	})
}

func TestSilenceIsNotIdleness(t *testing.T) {
	node := func(id int, answered, lost bool, idle time.Duration) holding {
		name := fmt.Sprint("n", id)
		return holding{running(id, label.Extra, name), name, true, answered, lost, activity.Report{Idle: idle}}
	}
	k := &keeper{holder: &holder{plan: plan{MinNodes: 1, IdleTimeout: time.Minute}}}
	for headAnswers, want := range map[bool]int{true: 1, false: 0} {
		if going := k.idle([]holding{node(1, headAnswers, false, 0), node(2, true, false, time.Hour)}); len(going) != want {
			t.Errorf("%d nodes go while the head answers: %v", len(going), headAnswers)
		}
	}
	for lost, want := range map[bool]string{true: "n3", false: "n2"} {
		going := surplus([]holding{node(1, true, false, 0), node(2, true, false, time.Hour), node(3, false, lost, 0)}, 2)
		if going[0].node != want {
			t.Errorf("%s goes while n3 is lost: %v", going[0].node, lost)
		}
	}
}

func TestAJobLeavesIfItHasNoPlace(t *testing.T) {
	head, requeued := running(9, "after-0", "a", "b"), waiting(8, "after-0", 2)
	requeued.Restart = 1
	for _, c := range []struct {
		jobs []label.Job
		own  int
		why  string
	}{
		{[]label.Job{head, running(10, label.Extra, "c")}, 1, ""},
		{[]label.Job{head, running(10, label.Extra, "b")}, 1, "has b already"},
		{[]label.Job{head, running(10, label.Extra, "b")}, 0, ""},
		{[]label.Job{head, running(10, label.Extra, "c"), running(11, label.Extra, "d")}, 2, "has its 3 nodes"},
		{[]label.Job{running(10, "after-0", "c"), waiting(9, "after-0", 1)}, 0, "job 9 at the same moment"},
		{[]label.Job{head, requeued}, 0, ""},
	} {
		if why, _ := unwanted(c.jobs[c.own], c.jobs, plan{MaxNodes: 3}); !strings.Contains(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("job %s of %v: got %q, want %q", c.jobs[c.own].ID(), label.IDs(c.jobs), why, c.why)
		}
	}
}

func TestUpKeepsTheWaitingJobsThatStillFit(t *testing.T) {
	head, extras := running(1, "after-0", "a", "b"), []label.Job{waiting(2, label.Extra, 1), waiting(3, label.Extra, 1)}
	for _, c := range []struct {
		known []label.Job
		plan  plan
		want  string
	}{
		{nil, plan{MinNodes: 2, MaxNodes: 4}, "[] 2"},
		{[]label.Job{waiting(1, "after-0", 2)}, plan{MinNodes: 2, MaxNodes: 2}, "[] 0"},
		{[]label.Job{waiting(1, "after-0", 2)}, plan{MinNodes: 1, MaxNodes: 2}, "[1] 1"},
		{[]label.Job{waiting(1, "after-0", 2)}, plan{MinNodes: 2, MaxNodes: 2, Options: []string{"-pgpu"}}, "[1] 2"},
		{append([]label.Job{head}, extras...), plan{MinNodes: 2, MaxNodes: 4}, "[] 0"},
		{append([]label.Job{head}, extras...), plan{MinNodes: 2, MaxNodes: 3}, "[3] 0"},
		{append([]label.Job{head}, extras...), plan{MinNodes: 4, MaxNodes: 4}, "[2 3] 2"},
	} {
		stale, missing := (&raising{plan: c.plan, previous: &plan{}, known: c.known}).fit()
		if got := fmt.Sprint(label.IDs(stale), missing); got != c.want {
			t.Errorf("%v for %+v: got %s, want %s", label.IDs(c.known), c.plan, got, c.want)
		}
	}
}

func TestWaitingAsksLessAndLessOften(t *testing.T) {
	looks := waitingLooks
	var elapsed, last time.Duration
	for elapsed < time.Hour {
		if looks.asked(); looks.pause < last || elapsed+looks.pause > time.Minute && looks.pause < 10*time.Second {
			t.Fatalf("a pause of %v after %v", looks.pause, elapsed)
		}
		elapsed, last = elapsed+looks.pause, looks.pause
	}
}
