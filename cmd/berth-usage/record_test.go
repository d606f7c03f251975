package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
	"github.com/berth-hpc/berth/internal/usage"
)

// A summary is the part of the JSON report that the tests read.
type summary struct {
	Complete bool
	ExitCode usage.Figure `json:"exit_code"`
	Nodes    []struct {
		Seconds    float64
		CPUsMean   usage.Figure `json:"cpus_mean"`
		MemoryPeak usage.Figure `json:"memory_peak_bytes"`
		OOMKills   usage.Figure `json:"oom_kills"`
	}
}

func summaryOf(t *testing.T, user *testcluster.User, recording string) summary {
	t.Helper()
	return decode[summary](t, user.Run("berth-usage report --json "+recording).OK().Stdout)
}

func TestTheExampleChainRecordsAKnownLoad(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Copy("testdata/load.py")
	alice.Copy("../../scripts/examples/recorded.sbatch")
	alice.Write("work", `#!/bin/bash
		echo "head $BERTH_HEAD_NODE of $(berth-head list --heads)"
		berth-nodes exec --nodes n02 -- python load.py 6; exit 9`)
	other := cluster.User("bob").Submit("-w n02 -c1", neighbour).Await("loaded")
	job := alice.Sbatch("-w n01,n02 -c2 recorded.sbatch ./work")
	job.Wait().Exits(9).Says("head n01 of n01", "berth-usage: used in")
	alice.Run("berth-usage report usage-"+job.ID+".jsonl").OK().Says("Idle nodes: n01.", "--nodes=1", "--mem=1G")
	cluster.On("login", "scancel "+other.ID).OK()

	got, ticks := summaryOf(t, alice, "usage-"+job.ID+".jsonl"), traceOf(alice)
	node := got.Nodes[1]
	near(t, "CPU seconds", usage.Known(node.CPUsMean.Value*node.Seconds), ticks[len(ticks)-1].cpu)
	near(t, "peak memory", node.MemoryPeak, 700*mib)
	if !got.Complete || got.ExitCode != usage.Known(9) || !strings.Contains(alice.Read("usage-"+job.ID+".html"), "Idle nodes: n01.") {
		t.Errorf("got %+v", got)
	}
	alice.Run("berth-head list --json").OK().Omits(`"n01"`)
	other.Wait()
	if left := cluster.Leftovers(); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestSpikesAndKillsBetweenSamplesAreSeen(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	alice.Submit("--mem=1200M", `berth-nodes up
		berth-usage record -o spike.jsonl --interval 1h -- python -c 'b"x" * (900 << 20)'
		berth-usage record -o kill.jsonl -- python -c 'b"x" * (1300 << 20)'; echo "code $?"
		berth-usage show --interval 0.1 --json >show.json
		berth-usage record -o after.jsonl -- true`).Wait().Says("code 137", "Out of memory: the kernel killed processes on n0", "--mem=2560M")
	near(t, "the spike", summaryOf(t, alice, "spike.jsonl").Nodes[0].MemoryPeak, 900*mib)
	kills := fmt.Sprint(summaryOf(t, alice, "kill.jsonl").Nodes[0].OOMKills, snapshots(t, alice.Read("show.json"))[0].OOMKills,
		summaryOf(t, alice, "after.jsonl").Nodes[0].OOMKills)
	if kills != "1 1 0" {
		t.Errorf("the kills during, since the job's start and afterwards are %s, want 1 1 0", kills)
	}
}

func TestRecordPassesOnStreamsSignalsAndCodes(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	const record = "berth-usage record --scheduler local -o u.jsonl "
	if got := alice.Run("echo words | " + record + "-- sh -c 'cat; exit 3'").Exits(3).Stdout; got != "words\n" {
		t.Errorf("stdout is %q", got)
	}
	alice.Run(record + `-- bash -c 'trap "exit 42" USR1; touch ready; while :; do sleep 0.05; done' &
		until [[ -e ready ]]; do sleep 0.05; done; kill -USR1 $!; wait $!`).Exits(42).Says("the earlier u.jsonl is now u.1.jsonl")
	alice.Run(record + "--timeout 0.3 -- sleep infinity").Exits(124)
	alice.Run(`berth-usage record --scheduler local -o open.jsonl & until grep -qs sample open.jsonl; do sleep 0.05; done; kill $!; wait $!`).OK()
	for name, want := range map[string]string{"u.1.jsonl": "3", "u.2.jsonl": "42", "u.jsonl": "124", "open.jsonl": ""} {
		if got := summaryOf(t, alice, name); !got.Complete || got.ExitCode.String() != want {
			t.Errorf("%s: %+v, want the code %q", name, got, want)
		}
	}
}

func TestRecordingsSurviveALostNodeAWarningAndTheJobsEnd(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit("-w n01,n02", "berth-nodes up; echo ready; berth-usage record -o inside.jsonl --interval 0.2 -- sleep infinity").Await("ready")
	alice.Run("(berth-usage record -o outside.jsonl --interval 0.2 --job " + job.ID + "; echo $? >code) >log 2>&1 &").OK()
	more := func(name, part string, count int) {
		t.Helper()
		count += strings.Count(alice.Read(name), part)
		cluster.Eventually(name+" to grow", func() bool { return strings.Count(alice.Read(name), part) >= count })
	}
	more("inside.jsonl", `"sample","node":"n02"`, 2)
	more("outside.jsonl", `"sample","node":"n02"`, 2)
	cluster.On("n02", "kill -KILL $(pgrep -u alice -x berth-agent)").OK()
	alice.Run("scancel --signal=TERM " + job.ID).OK()
	more("outside.jsonl", `"sample","node":"n01"`, 8)

	alice.Run("scancel " + job.ID).OK()
	job.Wait()
	cluster.Eventually("the recorder to end", func() bool { return alice.Read("code") != "" })
	alice.Run("cat log; exit $(<code)").Exits(3).Says("the recording of n02 ends early")
	alice.Run("berth-usage report outside.jsonl").OK().Says("Lost n02").Omits("cut off")
	alice.Run("berth-usage report inside.jsonl").OK().Says("Lost n02", "--mem=256M").Omits("--time")
}
