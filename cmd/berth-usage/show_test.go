package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/testcluster"
	"github.com/berth-hpc/berth/internal/usage"
)

const (
	mib = 1 << 20
	// neighbour keeps a CPU busy and holds 500 MiB, on the node that the tests measure.
	neighbour = `python -c 'held = b"x" * (500 << 20); print("loaded", flush=True)
while True: pass'`
)

// A tick is one line of the load's trace.
type tick struct{ wall, cpu float64 }

func traceOf(user *testcluster.User) (ticks []tick) {
	for line := range strings.Lines(user.Read("trace")) {
		var t tick
		if _, err := fmt.Sscanf(line, "%f %f\n", &t.wall, &t.cpu); err == nil {
			ticks = append(ticks, t)
		}
	}
	return ticks
}

// rateOf is what the load itself saw of a window that began at one of its ticks between from and to. Of those rates
// it returns the nearest to a figure, since the load gets an uneven share of a busy machine.
func rateOf(ticks []tick, from, to time.Time, window float64, figure float64) float64 {
	best := math.Inf(1)
	for _, first := range ticks {
		last := slices.IndexFunc(ticks, func(t tick) bool { return t.wall >= first.wall+window })
		if last >= 0 && first.wall >= float64(from.UnixMilli())/1000 && first.wall+window <= float64(to.UnixMilli())/1000 {
			if rate := (ticks[last].cpu - first.cpu) / (ticks[last].wall - first.wall); math.Abs(rate-figure) < math.Abs(best-figure) {
				best = rate
			}
		}
	}
	return best
}

func TestShowCountsTheJobAndNotItsNeighbour(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Copy("testdata/load.py")
	other := cluster.User("bob").Submit("-w n01 -c1", neighbour)
	job := alice.Submit("-w n01,n02 -c2", "python load.py").Await("loaded")
	other.Await("loaded")

	from := time.Now()
	output := alice.Run("berth-usage show --json --interval 3 --job " + job.ID).OK().Stdout
	to := time.Now()
	nodes := snapshots(t, output)
	busy, idle := nodes[0], nodes[1]
	rate := rateOf(traceOf(alice), from, to, busy.Seconds.Value, busy.CPUsUsed.Value)
	near(t, "CPUs", busy.CPUsUsed, rate)
	near(t, "memory", busy.MemoryUsed, 700*mib)
	// The kernel may drop the cache at any time, but what is there now was there before.
	cached := decode[float64](t, alice.Run("fincore --bytes --noheadings --output RES cached").OK().Stdout)
	near(t, "page cache", busy.MemoryCache, min(max(busy.MemoryCache.Value, cached, 1), 200*mib))
	near(t, "the peak with the cache", busy.MemoryPeak, min(max(busy.MemoryPeak.Value, 700*mib+cached), 900*mib))
	near(t, "the busiest process", busy.Processes[0].CPUsUsed, rate)
	var perCPU usage.Figure
	for _, cpu := range busy.PerCPU {
		perCPU = perCPU.Plus(cpu.Percent)
	}
	near(t, "the sum over single CPUs", perCPU, 100*rate)
	if busy.Node != "n01" || busy.Scope != cgroup.Job || busy.CPUsAllocated != usage.Known(2) || busy.MemoryLimit != usage.Known(2048*mib) ||
		busy.OOMKills != usage.Known(0) || busy.Processes[0].Name != "python load.py" || busy.NodeWide.CPUsUsed.Value <= busy.CPUsUsed.Value {
		t.Errorf("n01: %+v", busy)
	}
	if idle.Node != "n02" || !idle.CPUsUsed.Known || idle.CPUsUsed.Value > 0.05 || idle.MemoryUsed.Value > 25*mib {
		t.Errorf("n02: %+v", idle)
	}
	// Scripts go by these names, and must never meet null for a list.
	fields := decode[[]map[string]json.RawMessage](t, output)[1]
	for name, want := range map[string]string{"node": `"n02"`, "cpus_allocated": "2", "memory_limit_bytes": "2147483648", "gpus": "[]", "running_tasks": "[]"} {
		if string(fields[name]) != want {
			t.Errorf("%s is %s, want %s", name, fields[name], want)
		}
	}
	alice.Run("berth-usage show --interval 0.2 --nodes n01 --job "+job.ID).OK().Says("NODE-WIDE CPUS", "/ 2.0 GiB", "python load.py").Omits("n02")
	cluster.User("bob").Run("berth-usage show --job " + job.ID).Exits(2).Says("belongs to another user")
}

func TestShowOnPlainHostsSaysWhoseFiguresTheyAre(t *testing.T) {
	cluster := testcluster.Use(t)
	bob := cluster.User("bob")
	t.Cleanup(func() {
		bob.Run("rm -rf ~/.ssh ~/.cache/berth; test ! -e ssh.before || mv ssh.before ~/.ssh").OK()
	})
	bob.Run(`test ! -e ~/.ssh || mv ~/.ssh ssh.before; mkdir -m 700 ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 &&
		cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys && ssh-keyscan n03 >~/.ssh/known_hosts`).OK()
	// Each of the cluster's hosts has cgroups of its own, as a container does.
	bob.Run("berth-usage show --interval 0.2 --hosts n03").OK().Says("n03: the figures are container-wide", "libnvidia-ml.so.1 was not found")
	result := bob.Run("berth-usage show --interval 0.2 --json --hosts n03,n03:1").Exits(3).Says("n03:1")
	if nodes := snapshots(t, result.Stdout); !nodes[0].MemoryUsed.Known || nodes[0].CPUsAllocated.Value < 1 || nodes[1].Error == "" || nodes[1].CPUsUsed.Known {
		t.Errorf("got %+v", nodes)
	}
	bob.Run("berth-usage record --hosts n03 -o host.jsonl --duration 0.3 && berth-usage report host.jsonl").OK().Says("count other work")
}

func TestAHungNodeHoldsUpNoOther(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit("-w n01,n02", "berth-nodes up; echo ready; sleep infinity").Await("ready")
	cluster.On("n02", "kill -STOP $(pgrep -u alice -x berth-agent)").OK()
	result := alice.Run("berth-usage show --json --interval 0.2 --timeout 4 --job " + job.ID).Exits(3).Says("n02: timed out")
	if nodes := snapshots(t, result.Stdout); !nodes[0].CPUsUsed.Known || nodes[1].CPUsUsed.Known || nodes[1].MemoryUsed.Known {
		t.Errorf("got %+v", nodes)
	}
	alice.Run("berth-usage record -o u.jsonl --job "+job.ID+" -- echo worked").OK().Says("worked", "Lost n02: it never answered", "on n01")
	cluster.On("n02", "kill -CONT $(pgrep -u alice -x berth-agent)").OK()
}

func TestWatchInATerminalEndsWithTheJob(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit("-w n01,n02", "echo ready; sleep infinity").Await("ready")
	watch := "berth-usage watch --interval 0.2 --job " + job.ID
	frames := strings.Split(strings.TrimSpace(alice.Run(watch+" --count 3 --json").OK().Stdout), "\n")
	if len(frames) != 3 || len(snapshots(t, frames[2])) != 2 {
		t.Errorf("got %q", frames)
	}
	alice.Run(watch + " --count 1").OK().Says("NODE-WIDE CPUS").Omits("\x1b")

	const tmux = "LANG=C.UTF-8 tmux -S tmux.socket "
	t.Cleanup(func() { alice.Run(tmux + "kill-server") })
	alice.Run(tmux + `new-session -d -x 100 -y 30 '` + watch + `; echo "first $?"; ` + watch + `; echo "second $?"; sleep infinity' >/dev/null 2>&1`).OK()
	shows := func(part string) {
		t.Helper()
		cluster.Eventually("the screen to show "+part, func() bool { return strings.Contains(alice.Run(tmux+"capture-pane -p").Stdout, part) })
	}
	shows("/ 1.0 GiB")
	alice.Run(tmux + "send-keys d").OK()
	shows("RUNNING")
	alice.Run(tmux + "send-keys q").OK()
	shows("per CPU")
	alice.Run("scancel " + job.ID).OK()
	shows("second 0")
	shows("first 0")
}

func TestBadUsage(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	for command, message := range map[string]string{
		"show": "inside a job", "show --interval 0": "at least 100ms", "watch --interval soon": "not a time", "show --job 99999": "no such job",
		"record -- true": "needs -o FILE", "record -o u --duration 1 -- true": "cannot go with a command",
		"record --scheduler local -o no/u -- touch ran": "cannot record",
		"report": "needs one recording", "report absent": "no such file", "report /etc/passwd": "line 1: this is not a recording",
	} {
		alice.Run("berth-usage " + command).Exits(2).Says(message)
	}
	alice.Run("berth-usage record --scheduler local -o u -- absent").Exits(127)
	alice.Run("berth-usage record --scheduler local -o /dev/full -- touch ran").Exits(125).Says("no space left")
	if left := alice.Run("ls").Stdout; left != "" {
		t.Errorf("left behind: %s", left)
	}
}
