package main

import (
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// leaker writes the token into a worker's log, and ends with a task that the kernel kills.
const leaker = onNode + `
token = open(os.environ["RAY_AUTH_TOKEN_PATH"]).read()
open("token", "w").write(token)
on("n02", lambda: print("the worker says", token, flush=True))
on("n02", lambda: len(b"x" * 2**31))`

func TestFailuresAndTheTimeLimitLeaveAnArchive(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("leaker.py", leaker)
	alice.Run("mkdir elsewhere").OK()
	job := alice.Submit(small+"-t5 -w n01,n02", `berth-ray start --no-dashboard --temp-dir /dev/shm
		berth-ray run -- true
		berth-ray run --dump never -- false
		berth-ray run -- no-such-program
		echo "$(ls | grep -c berth-dump) archives so far"
		berth-ray run -- python leaker.py; echo "exit $?"
		cd elsewhere
		berth-ray run --dump always -- true
		berth-ray run -- bash -c 'trap "" TERM; echo working; sleep infinity'`).Await("working")
	alice.Run("berth-dump cluster -o asked.tar.gz --job " + job.ID).OK().Says("from 2 of 2 nodes")
	cluster.On("login", "scontrol update EndTime=now+1 JobId="+job.ID).OK()
	stem := "berth-dump-" + job.ID
	job.Wait().Says("0 archives so far", "exit 1", "saved diagnostics to "+alice.Dir+"/"+stem+".tar.gz", stem+".3.tar.gz",
		"Likely cause: memory ran out", "n02/cgroup.txt: oom-kill").Omits("Report event failed")
	awaitClean(t, cluster, alice)

	for name, occasion := range map[string]string{
		stem: "exited with code 1", stem + ".2": "--dump is always", stem + ".3": "Likely cause: the job ran out of time", "asked": "from 2 of 2",
	} {
		alice.Run("tar -xzf "+name+".tar.gz && cd "+name+" && cat summary.txt && ls n01-head/logs n02 && cat n02/{node.json,processes.txt,logs/worker*.out}").
			OK().Says(occasion, "gcs_server.out", "debug_state.txt", "ray-start.log", "first_port", "raylet --raylet_socket_name", "the worker says ****")
		alice.Run("test -s token && ! zgrep -aFf token " + name + ".tar.gz").OK()
	}
}

func TestAfterScancelOnlyDumpAlwaysSaves(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit(small+"-N1", quick+`-- bash -c 'echo first; exec sleep infinity' &
		BERTH_DUMP=always `+quick+`-- bash -c 'echo second; exec sleep infinity'`).Await("first").Await("second")
	alice.Run("scancel " + job.ID).OK()
	once(t, job.Wait().Says("--dump is always").Stdout, "saved diagnostics")
	alice.Run("tar -tzf berth-dump-" + job.ID + ".tar.gz").OK().Says("logs/raylet.out")
	awaitClean(t, cluster, alice)
}

func TestAFailedStartLeavesAnArchive(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit(small+"-N2", "berth-ray run --dump sometimes -- true; echo exit $?; "+quick+"--ray-arg=--no-such-option -- true")
	job.Wait().Exits(125).Says("choose auto, always or never", "exit 2", "Saved because Ray did not start", "Likely cause: Ray refused an option")
	alice.Run("tar -xzOf berth-dump-" + job.ID + ".tar.gz --wildcards '*/ray-start.log'").OK().Says("No such option")
	awaitClean(t, cluster, alice)
}
