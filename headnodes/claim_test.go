package headnodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/scheduler"
)

// verdicts is a scheduler under which jobs live unless it lists them.
type verdicts struct {
	of     map[scheduler.JobID]scheduler.Liveness
	err    error
	during func()
	calls  int
}

func (v *verdicts) Status(_ context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error) {
	if v.calls++; v.during != nil {
		v.during()
	}
	if v.err != nil {
		return nil, v.err
	}
	statuses := map[scheduler.Run]scheduler.Status{}
	for _, run := range runs {
		liveness, listed := v.of[run.Job]
		if !listed {
			liveness = scheduler.Alive
		}
		statuses[run] = scheduler.Status{Liveness: liveness}
	}
	return statuses, nil
}

type bench struct {
	*Registry
	*verdicts
	t   *testing.T
	dir disk
}

func newBench(t *testing.T) bench {
	dir, judge := t.TempDir(), &verdicts{of: map[scheduler.JobID]scheduler.Liveness{}}
	return bench{Open(dir, judge), judge, t, disk(dir)}
}

func run(job int) scheduler.Run {
	return scheduler.Run{Cluster: "lab", Job: scheduler.JobID(strconv.Itoa(job))}
}

func (b bench) try(job int, nodes ...string) (Result, error) {
	return b.Claim(b.t.Context(), Request{Owner: run(job), Nodes: nodes})
}

func (b bench) claim(job int, nodes ...string) Result {
	b.t.Helper()
	result, err := b.try(job, nodes...)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// holds compares the entries, each written JOB:HEAD:INSTANCE.
func (b bench) holds(want ...string) {
	b.t.Helper()
	entries, err := b.Entries(b.t.Context())
	var got []string
	for _, entry := range entries {
		got = append(got, fmt.Sprintf("%s:%s:%d", entry.Owner.Job, entry.Head, entry.Instance))
	}
	if err != nil || !slices.Equal(got, want) {
		b.t.Fatalf("the registry holds %v (%v), want %v", got, err, want)
	}
}

func TestClaimsAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t)
		b.folder = unsynced{b.dir}
		heads, instances := map[string]int{}, map[int]int{}
		for job := range rapid.IntRange(1, 10).Draw(r, "jobs") {
			ended := rapid.IntRange(-5, job-1).Draw(r, "ended") + 1
			b.of[run(ended).Job] = scheduler.Over
			gone := func(holder int) bool { return holder == 0 || b.of[run(holder).Job] == scheduler.Over }
			nodes := rapid.SliceOfNDistinct(rapid.StringMatching(`n[1-5]`), 1, 4, rapid.ID).Draw(r, "nodes")
			free := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !gone(heads[node]) })
			busy := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return gone(heads[node]) })
			instance := 1
			for !gone(instances[instance]) {
				instance++
			}
			result, err := b.try(job+1, nodes...)
			if len(free) == 0 && errors.Is(err, ErrNoFreeNode) {
				continue
			}
			if err != nil || result.Head != free[0] || result.Instance != instance || !slices.Equal(result.Nodes, append(free, busy...)) {
				r.Fatalf("got %+v, %v; want instance %d, free %v, busy %v", result, err, instance, free, busy)
			}
			heads[result.Head], instances[instance] = job+1, job+1
		}
	})
}

// unsynced spares tests that write a lot the wait for the disk.
type unsynced struct{ disk }

func (u unsynced) write(name string, data []byte) error { return writeFile(u.path(name), data) }

func TestClaimingAgainGivesTheSameAnswerAndAsksNothing(t *testing.T) {
	b := newBench(t)
	b.claim(1, "a")
	first := b.claim(2, "a", "b", "c", "b")
	if _, err := b.Release(t.Context(), run(1)); err != nil {
		t.Fatal(err)
	}
	b.claim(3, "c")
	calls := b.calls
	again := b.claim(2, "a", "b", "c", "b")
	if !first.Created || again.Created || b.calls != calls || !slices.Equal(again.Nodes, []string{"b", "c", "a"}) {
		t.Errorf("first %+v, again %+v, %d more calls", first, again, b.calls-calls)
	}
	if diff := cmp.Diff(first.Entry, again.Entry); diff != "" {
		t.Error(diff)
	}
}

func TestAReusedJobIDDoesNotInheritAHeadElsewhere(t *testing.T) {
	b := newBench(t)
	b.claim(1, "a")
	b.claim(1, "b")
	b.holds("1:b:1")
}

func TestAPinnedHeadSharesItsNode(t *testing.T) {
	b := newBench(t)
	b.claim(1, "a")
	b.err = scheduler.ErrUnavailable
	result, err := b.Claim(t.Context(), Request{Owner: run(2), Nodes: []string{"b", "a"}, Pinned: "a"})
	if err != nil || !slices.Equal(result.Nodes, []string{"a", "b"}) {
		t.Fatal(result, err)
	}
	b.holds("1:a:1", "2:a:2")
}

func TestAnotherClustersNodeIsAnotherMachine(t *testing.T) {
	b := newBench(t)
	if _, err := b.Claim(t.Context(), Request{Owner: scheduler.Run{Cluster: "far", Job: "1"}, Nodes: []string{"a"}}); err != nil {
		t.Fatal(err)
	}
	b.claim(1, "a")
	b.holds("1:a:1", "1:a:2")
}

func TestDoubtEvictsNobodyAndIsNotAFullNode(t *testing.T) {
	for name, doubt := range map[string]func(*verdicts){
		"down":   func(v *verdicts) { v.err = scheduler.ErrUnavailable },
		"hidden": func(v *verdicts) { v.of["1"] = scheduler.Unknown },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.claim(1, "a")
			doubt(b.verdicts)
			if _, err := b.try(2, "a"); !errors.Is(err, scheduler.ErrUnavailable) || errors.Is(err, ErrNoFreeNode) {
				t.Errorf("got %v", err)
			}
			b.claim(3, "a", "b")
			b.holds("1:a:1", "3:b:2")
		})
	}
}

func TestAVerdictCoversOnlyTheEntryThatWasAskedAbout(t *testing.T) {
	b := newBench(t)
	b.claim(1, "a")
	b.of["1"] = scheduler.Over
	b.during = func() {
		b.during = nil
		if _, err := b.Release(t.Context(), run(1)); err != nil {
			t.Error(err)
		}
		b.claim(1, "a") // another job with the same id
	}
	b.claim(2, "a", "b")
	b.holds("1:a:1", "2:b:2")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	b := newBench(t)
	for _, request := range []Request{
		{Owner: run(1)},
		{Owner: run(1), Nodes: []string{"a", "$(b)"}},
		{Owner: run(1), Pinned: "-oProxyCommand"},
		{Owner: scheduler.Run{Cluster: "lab", Job: "../1"}, Nodes: []string{"a"}},
		{Owner: scheduler.Run{Job: "1"}, Nodes: []string{"a"}},
	} {
		if _, err := b.Claim(t.Context(), request); !errors.Is(err, ErrBadRequest) {
			t.Errorf("%+v: %v", request, err)
		}
	}
	if names, _ := b.dir.list(); len(names) > 0 {
		t.Errorf("left %v", names)
	}
}

func TestOneHandleServesManyGoroutines(t *testing.T) {
	registry := Open(t.TempDir(), scheduler.Local{})
	instances := make([]int, 16)
	var claims sync.WaitGroup
	for i := range instances {
		claims.Go(func() {
			result, err := registry.Claim(t.Context(), Request{Owner: run(i + 1), Pinned: "a"})
			if instances[i] = result.Instance; err != nil {
				t.Error(err)
			}
		})
	}
	claims.Wait()
	if slices.Sort(instances); instances[15] != 16 || len(slices.Compact(instances)) != 16 {
		t.Errorf("got the instances %v", instances)
	}
}
