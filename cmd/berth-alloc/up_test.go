package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAnAllocationGrowsShrinksAndGoesDownAlone(t *testing.T) {
	alice := newUser(t)
	namesake := alice.Submit("-J dev --comment=dev", "echo running; exec sleep infinity").Await("running")
	alice.Run("berth-alloc up dev --min-nodes 2 -- --time 10 --gpus-per-node=1").OK().Says("dev has 2 nodes")
	first := alice.find()
	if first.State != "up" || len(first.Jobs) != 1 || first.TimeLeft == nil || *first.TimeLeft > 600 || *first.TimeLeft < 300 {
		t.Fatalf("listed %+v", first)
	}
	if processes := alice.cluster.On("login", "ps -o args= -u alice").Stdout; processes != "" {
		t.Errorf("the login node runs %s", processes)
	}
	alice.Run("berth-alloc up dev; berth-alloc up dev --min-nodes 2 --json").OK().Omits("submitted").Says(`"min_nodes": 2`)

	// Small jobs would all fit on one node.
	alice.Run("berth-alloc up dev --min-nodes 2 --max-nodes 4").OK()
	alice.awaitNodes("n01", "n02", "n03", "n04")
	alice.reaches("n01", "n02", "n03", "n04")
	alice.Run("berth-alloc list").OK().Says("dev   up     4      2-4      n[01-04]")
	alice.Write("data/file", "pushed")
	alice.Run(`berth-nodes push --job dev data /tmp/ && berth-nodes exec --job dev -- sh -c 'echo $(cat /tmp/data/file) $CUDA_VISIBLE_DEVICES; rm -r /tmp/data' |
		grep -c 'pushed [01]'`).OK().Says("4\n")

	alice.Run("berth-alloc up dev --max-nodes 1").OK().Says("dev has 1 node: " + first.Head)
	alice.reaches(first.Head)
	alice.Run("berth-alloc up dev --min-nodes 3").OK().Says("for 2 nodes", "dev has 3 nodes")
	if now := alice.find(); now.Head != first.Head || now.Jobs[0].ID != first.Jobs[0].ID || len(now.Nodes) != 3 {
		t.Errorf("listed %+v after %+v", now, first)
	}

	alice.cluster.User("bob").Run("berth-alloc down dev").OK().Says("you have no allocation dev")
	alice.Run("berth-alloc down dev").OK().Says("dev is down")
	if queue := alice.queue(); !slices.Equal(queue, []string{namesake.ID}) {
		t.Errorf("the queue has %v, want only %s", queue, namesake.ID)
	}
	alice.cancel(namesake)
	namesake.Wait()
	alice.Run("berth-nodes exec --job dev -- true").Exits(2).Says("neither a job id nor an allocation")
	alice.down()
}

func TestBadRequestsChangeNothing(t *testing.T) {
	alice := newUser(t)
	for arguments, message := range map[string]string{
		"":                                     "name one allocation",
		"1234":                                 "bad name",
		"'a b'":                                "bad name",
		"../dev":                               "bad name",
		strings.Repeat("x", 64):                "bad name",
		"dev --min-nodes 3 --max-nodes 2":      "above --max-nodes",
		"dev --min-nodes 0":                    "not between",
		"dev --max-nodes 0":                    "above --max-nodes",
		"dev --max-nodes 99999":                "more than 1000",
		"dev --idle-timeout soon":              "not a time",
		"dev --end-when-idle --idle-timeout 0": "needs an --idle-timeout",
		"dev -- -N2":                           "number of nodes",
		"dev -- --comment x":                   "comments",
		"dev --scheduler local":                "need a cluster",
	} {
		alice.Run("berth-alloc up " + arguments).Exits(2).Says(message)
	}
	for arguments, message := range map[string]string{
		"-- --partition nonesuch": "Invalid partition name",
		"-- --mem 1T":             "Memory specification can not be satisfied",
		"-- job.sh":               "Script arguments not permitted",
		"-- --time":               "requires an argument",
	} {
		alice.Run("berth-alloc up dev " + arguments).Exits(1).Says(message)
	}
	alice.Run("BERTH_STATE_DIR=/proc/none berth-alloc up dev").Exits(1).Says("cannot write", "BERTH_STATE_DIR")
	// Each node has its own /tmp.
	alice.Run("BERTH_STATE_DIR=/tmp/unshared berth-alloc up dev; code=$?; rm -r /tmp/unshared; exit $code").Exits(1).Says("lost a job", "share")
	alice.Run("ls ~/.local/state/berth/allocations").Omits("dev")
	alice.down()
}

func TestAProfileHoldsANodeType(t *testing.T) {
	alice := newUser(t)
	alice.Write("config/berth/config.toml", "\ufeff[cluster.gpu]\r\nsbatch_arg = [\"--gpus-per-node=2\", \"-x\", \"n01\"]\r\nidle-timeout = \"1h\"\r\n")
	alice.Run("XDG_CONFIG_HOME=$PWD/config berth-alloc up dev --cluster gpu --max-nodes 2 --json -- --export=NONE").OK().
		Says(`"idle_timeout_seconds": 3600`)
	alice.awaitNodes("n02", "n03")
	alice.Run("berth-nodes exec --job dev -- printenv CUDA_VISIBLE_DEVICES | grep -c 0,1").OK().Says("2\n")
	alice.down()
}

func TestNodesComeOneByOneWhereArraysAreRefused(t *testing.T) {
	alice := newUser(t)
	alice.Write("strict/sbatch", `#!/bin/sh
		case "$*" in *--array*) echo 'sbatch: error: Invalid job array specification' >&2; exit 1;; esac; exec /usr/bin/sbatch "$@"`)
	alice.Run("PATH=$PWD/strict:$PATH berth-alloc up dev --max-nodes 3").OK()
	alice.awaitNodes("n01", "n02", "n03")
	alice.down()
}

func TestAFullQueue(t *testing.T) {
	alice := newUser(t)
	front, back := alice.fill("n[01-02]"), alice.fill("n[03-04]")
	alice.Run("berth-alloc up dev --min-nodes 2 --timeout 4").Exits(1).Says("waits for 2 nodes (", "timed out after 4s", "is cancelled")
	alice.Run("timeout -s INT 1 berth-alloc up dev").Says("is cancelled")
	if queue := alice.queue(); len(queue) > 0 {
		t.Fatalf("jobs %v are left", queue)
	}

	alice.Run("berth-alloc up dev --min-nodes 2 --max-nodes 4 --no-wait").OK()
	queued := alice.queue()
	alice.Run("berth-alloc list").OK().Says("dev   pending  0", queued[0]+" (")
	alice.Run("berth-nodes exec --job dev -- true").Exits(2).Says("PENDING")
	alice.Run("berth-alloc up dev --timeout 0.5").Exits(1).Omits("cancelled")
	if queue := alice.queue(); !slices.Equal(queue, queued) {
		t.Fatalf("the queue has %v after a time-out, want the earlier %v", queue, queued)
	}

	alice.cancel(front)
	alice.Run("berth-alloc up dev").OK().Says("dev has 2 nodes")
	alice.cluster.Eventually("two jobs to wait", func() bool { return alice.find().PendingJobs == 2 })
	if jobs := alice.find().Jobs; jobs[1].ID != jobs[1].RawID+"_0" || jobs[2].ID != jobs[1].RawID+"_1" {
		t.Errorf("one submission should have made both of the last jobs in %+v", jobs)
	}
	alice.reaches("n01", "n02")
	alice.cancel(back)
	head := alice.awaitNodes("n01", "n02", "n03", "n04").Jobs[0].ID

	alice.Run("scancel " + head).OK()
	alice.cluster.Eventually("the others to end with the head", func() bool { return len(alice.queue()) == 0 })
	alice.down()
}

func TestSeveralUpsAtOnceMakeOneAllocation(t *testing.T) {
	alice := newUser(t)
	alice.Run(`for i in 1 2 3 4; do berth-alloc up dev --min-nodes 2 & pids+=($!); done; for pid in ${pids[@]}; do wait $pid || exit; done`).OK()
	if queue := alice.queue(); len(queue) != 1 {
		t.Errorf("the queue has %v", queue)
	}
	alice.down()

	// With no lock, and an sbatch slow enough that each command sees an empty queue.
	alice.Write("slow/sbatch", "#!/bin/sh\nsleep 1; exec /usr/bin/sbatch \"$@\"")
	alice.Run(`lock=~/.local/state/berth/allocations/lock; rm $lock; mkdir $lock; trap 'rmdir $lock' EXIT
		for i in 1 2 3; do PATH=$PWD/slow:$PATH berth-alloc up dev --min-nodes 2 & pids+=($!); done
		for pid in ${pids[@]}; do wait $pid || exit; done`).OK()
	alice.cluster.Eventually("one job to be left", func() bool { return len(alice.queue()) == 1 })
	alice.reaches("n01", "n02")
	alice.down()
}

func TestAKilledUpLeavesNothingThatCannotBeFound(t *testing.T) {
	alice := newUser(t)
	// The job is queued, and berth-alloc never learns its id.
	alice.Write("fatal/sbatch", "#!/bin/sh\n/usr/bin/sbatch \"$@\" >/dev/null; kill -KILL $PPID")
	alice.Run("PATH=$PWD/fatal:$PATH berth-alloc up dev; exit").Exits(137)
	alice.awaitNodes("n01")
	alice.down()
	for _, delay := range []float64{0.01, 0.03, 0.1, 0.3} {
		alice.Run(fmt.Sprintf("timeout -s KILL %v berth-alloc up dev --max-nodes 3; true", delay))
		alice.down()
	}
}

func TestDownSaysWhatItCouldNotEnd(t *testing.T) {
	alice := newUser(t)
	alice.Run("berth-alloc up dev").OK()
	job := alice.queue()[0]
	alice.Write("deaf/scancel", "#!/bin/sh\n")
	alice.Write("denied/scancel", "#!/bin/sh\necho 'scancel: error: Access/permission denied' >&2; exit 1")
	alice.Write("silent/squeue", "#!/bin/sh\necho 'Unable to contact slurm controller' >&2; exit 1")
	running := "job " + job + " is RUNNING on n01, and still costs"
	alice.Run("PATH=$PWD/deaf:$PATH berth-alloc down dev --timeout 1").Exits(1).Says(running, "timed out")
	alice.Run("PATH=$PWD/denied:$PATH berth-alloc down dev").Exits(1).Says(running, "permission denied")
	alice.Run("PATH=$PWD/silent:$PATH berth-alloc down dev").Exits(75).Says("job " + job + " still runs on n01")
	alice.Run("PATH=$PWD/silent:$PATH berth-nodes exec --job dev -- true").OK()
	alice.down()
}
