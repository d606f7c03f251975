package main

import (
	"regexp"
	"slices"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// borrower runs a task in each job that joins, and prints how each one's node left.
const borrower = `
import os, ray, time
ray.init()
print("ready", flush=True)
seen = set()
while not os.path.exists("finish"):
    for node in ray.nodes():
        job, state = node["Labels"]["berth/job"], (node["NodeID"], node["Alive"])
        if state in seen or job == os.environ["SLURM_JOB_ID"]:
            continue
        seen.add(state)
        if node["Alive"]:
            task = ray.remote(lambda: os.environ["SLURM_JOB_ID"]).options(num_cpus=0, label_selector={"berth/job": job})
            print("worked in", ray.get(task.remote()), "with", int(node["Resources"].get("GPU", 0)), "GPUs", flush=True)
        else:
            print("job", job, "left:", node["DeathReasonMessage"], flush=True)
    time.sleep(0.2)
`

func TestJobsJoinAndLeaveARunningCluster(t *testing.T) {
	cluster := testcluster.Use(t)
	alice, bob := cluster.User("alice"), cluster.User("bob")
	alice.Write("borrower.py", borrower)
	head := alice.Submit("--hold -c1 --mem=1500M -w n01", quick+"python borrower.py")
	lender := func(options string) *testcluster.Job {
		return alice.Submit("-c1 --mem=1G "+options, "berth-ray join "+head.ID+`; echo "join exited $?"`)
	}
	// These begin to wait while the head's job is still queued.
	preempted, timed := lender("-w n02 -p preemptible --gpus=2"), lender("-w n03 --time=10")
	alice.Run("scontrol release " + head.ID).OK()
	head.Await("ready")
	cancelled, neighbour := lender("-w n04"), lender("-w n01")
	head.Await("worked in " + preempted.ID + " with 2 GPUs")
	for _, job := range []*testcluster.Job{timed, cancelled, neighbour} {
		head.Await("worked in " + job.ID + " with 0 GPUs")
		job.Await("lent 1 node")
	}
	bob.Submit("", "berth-ray join "+head.ID).Wait().Exits(2).Says("another user")

	cluster.On("login", "scontrol update JobId="+timed.ID+" EndTime=now+1").OK()
	alice.Run("scancel " + cancelled.ID).OK()
	bob.Submit("-w n02 -c4", "true").Wait().OK()
	for job, how := range map[*testcluster.Job]string{preempted: "PREEMPTION", timed: "TIME LIMIT", cancelled: "CANCELLED"} {
		job.Wait().Says(how)
		head.Await("job " + job.ID + " left:")
		// On a loaded machine the time for the drain can run out.
		if want := "job " + job.ID + " left: (job " + job.ID + " is taking n0. back|received SIGTERM)"; !regexp.MustCompile(want).MatchString(head.Log()) {
			t.Errorf("the log lacks %q:\n%s", want, head.Log())
		}
	}
	status := decode[struct{ Nodes []struct{ Job, State string } }](t, alice.Run("berth-ray status --json --job "+head.ID).OK().Stdout)
	for _, node := range status.Nodes {
		if stays := slices.Contains([]string{head.ID, neighbour.ID}, node.Job); stays != (node.State == "up") {
			t.Errorf("the node of job %s is %s", node.Job, node.State)
		}
	}

	alice.Write("finish", "")
	head.Wait().OK().Omits("restarting", "clean-up:")
	neighbour.Wait().OK().Says("have left the Ray cluster", "join exited 0")
	awaitClean(t, cluster, alice)
}

func TestJoinNeedsAnotherJobsCluster(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	idle, over := sleeper(alice, ""), alice.Submit("", "true")
	over.Wait()
	alice.Submit("", `
		berth-ray join --wait 1 `+idle.ID+`; echo "idle $?"
		berth-ray join `+over.ID+`; echo "over $?"
		berth-ray join $SLURM_JOB_ID; echo "itself $?"
		berth-ray join nonesuch; echo "unknown $?"
		berth-ray join; echo "none $?"`,
	).Wait().OK().Says("has no Ray cluster up", "idle 125", "is not running", "over 2", "cannot join itself", "itself 2", "unknown 2", "none 2")
	alice.Run("scancel " + idle.ID).OK()
	awaitClean(t, cluster, alice)
}
