package main

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

// awaitReach waits until a command succeeds, on exactly these nodes.
func (u user) awaitReach(nodes ...string) {
	u.t.Helper()
	u.cluster.Eventually("commands to reach "+strings.Join(nodes, ","), func() bool {
		got := u.Run(hostnames)
		return got.Code == 0 && slices.Equal(strings.Fields(got.Stdout), nodes)
	})
}

// work starts a command on a node. The function that it returns lets the command finish, and waits until it has.
func (u user) work(node string) (finish func()) {
	u.t.Helper()
	u.Run(`(berth-nodes exec --job dev --nodes ` + node + ` -- sh -c 'touch began; until [ -e rest ]; do sleep 0.2; done'; echo $? >ended) \
		>/dev/null 2>&1 </dev/null & until [ -e began ]; do sleep 0.1; done`).OK()
	return func() {
		u.t.Helper()
		u.Run("touch rest; until [ -s ended ]; do sleep 0.1; done; code=$(<ended); rm began rest ended; exit $code").OK()
	}
}

// noticed does what Slurm does after its SlurmdTimeout.
func (u user) noticed(node string) {
	u.cluster.On("login", "scontrol update NodeName="+node+" State=DOWN Reason=crashed").OK()
}

func TestACrashedNodeDoesNotEndTheOthers(t *testing.T) {
	alice := newUser(t)
	alice.Run("mkdir since-deleted && cd since-deleted && berth-alloc up dev --min-nodes 3 --max-nodes 4 -- --no-requeue").OK()
	first := alice.awaitNodes("n01", "n02", "n03", "n04").Jobs[0].ID
	alice.Run("rmdir since-deleted").OK()
	finish := alice.work("n03")

	// The head runs the batch script of the minimum's job.
	alice.cluster.Crash("n01")
	alice.Run("! berth-nodes exec --job dev -- sh -c 'echo on $(hostname)'").OK().Says("on n02", "on n03", "on n04", "n01: ")
	alice.cluster.Eventually("a new head", func() bool { return alice.Run("berth-nodes exec --job dev --head -- true").Code == 0 })
	alice.noticed("n01")
	alice.awaitReach("n02", "n03", "n04")
	finish()
	now := alice.find()
	if now.Jobs[0].ID != first || now.Head != "n02" && now.Head != "n03" {
		t.Fatalf("listed %+v", now)
	}

	other := map[string]string{"n02": "n03", "n03": "n02"}[now.Head]
	alice.cluster.Crash(other)
	alice.noticed(other)
	alice.awaitReach(now.Head, "n04")

	// With its last node the first job is gone, and the next keeps the allocation.
	alice.cluster.Crash(now.Head)
	alice.noticed(now.Head)
	alice.awaitReach("n04")
	alice.Run("berth-alloc up dev --min-nodes 1 --idle-timeout 1 --end-when-idle").OK()
	alice.cluster.Eventually("the allocation to end", func() bool { return len(alice.queue()) == 0 })
	alice.Run("berth-alloc down dev").OK()
}

func TestTheHeadRebootsBeforeSlurmNotices(t *testing.T) {
	alice := newUser(t)
	alice.Run("berth-alloc up dev --min-nodes 2 --max-nodes 4 -- --no-requeue --mem=2500M").OK()
	first := alice.awaitNodes("n01", "n02", "n03", "n04").Jobs[0].ID
	// Slurm looks for the batch script only of a job that has started no step for 20 s, which leaves time for this.
	everyCommandCoversAllJobs(alice)
	alice.cluster.Eventually("the job to age", func() bool {
		return alice.Run(`squeue -j `+first+` -ho %M | grep -v '^0:\([01].\|2[0-2]\)'`).Code == 0
	})
	finish := alice.work("n02")
	alice.cluster.Control("crash", "n01").OK()
	boot := sync.OnceFunc(func() { alice.cluster.Control("boot", "n01").OK() })
	defer boot()
	alice.cluster.Eventually("a try to start an agent there", func() bool {
		return alice.Run("squeue --steps -j "+first+" -ho '%j %N' | grep -x 'berth n01'").Code == 0
	})
	boot()
	alice.awaitReach("n01", "n02", "n03", "n04")
	finish()
	if now := alice.find(); now.Head != "n02" || now.Jobs[0].ID != first {
		t.Errorf("listed %+v", now)
	}
	alice.Run("berth-nodes ssh-config --job dev >config && ssh -F config n01 hostname").OK().Says("n01")
	alice.down()
}

func TestKilledAgentsAreReplacedWhileAnotherNodeWorks(t *testing.T) {
	alice := newUser(t)
	alice.Run("berth-alloc up dev --min-nodes 3").OK()
	finish := alice.work("n02")
	for _, node := range []string{"n03", "n01", "n03"} {
		alice.Run("! berth-nodes exec --job dev --nodes " + node + " -- sh -c 'kill -KILL $PPID'").OK()
		alice.awaitReach("n01", "n02", "n03")
	}
	finish()
	if head := alice.find().Head; head != "n01" {
		t.Errorf("the head is %q", head)
	}
	alice.Run("berth-alloc up dev --idle-timeout 1 --end-when-idle").OK()
	alice.cluster.Eventually("the allocation to end", func() bool { return len(alice.queue()) == 0 })
	alice.down()
}

func TestAgentsStartRightAfterTheControllerRestarts(t *testing.T) {
	alice := newUser(t)
	alice.Run("berth-alloc up dev --min-nodes 2").OK()
	plain := alice.Submit("-N2 --mem=300M", "echo running; exec sleep infinity").Await("running")
	alice.cluster.RestartController(0)
	alice.Run("berth-nodes exec --job " + plain.ID + " -- true").OK()
	alice.reaches("n01", "n02")
	alice.cancel(plain)
	plain.Wait()
	alice.down()
}
