package main

import (
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

func TestBadInputExits2AndChangesNothing(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	for command, message := range map[string]string{
		"berth-ray run --nonesuch -- true":                                                      "nonesuch",
		"berth-ray run":                                                                         "name the program",
		"berth-ray run -- true":                                                                 "not inside a job",
		"berth-ray run --job 999999 -- true":                                                    "999999",
		"berth-ray run --num-cpus 1.5 -- true":                                                  `"1.5" is not a whole number`,
		"berth-ray run --memory 4Q -- true":                                                     `"4Q" is not a size`,
		`berth-ray run --resources '{"a": 1' -- true`:                                           `{\"a\": 1`,
		"berth-ray run --labels 'zone=a b' -- true":                                             `"a b"`,
		"berth-ray run --ray-arg=--port=1 -- true":                                              "berth sets --port itself",
		"berth-ray run --checkpoint-signal SAVE -- true":                                        `"SAVE"`,
		"RAY_OVERRIDE_LABELS=nonsense berth-ray run -- true":                                    "RAY_OVERRIDE_LABELS",
		"berth-ray start --start-timeout 0":                                                     "must be more than 0",
		"BERTH_START_TIMEOUT=soon berth-ray start":                                              "BERTH_START_TIMEOUT",
		"mkdir berth; echo 'cpus = 1' >berth/config.toml; XDG_CONFIG_HOME=$PWD berth-ray start": `unknown key "cpus"`,
	} {
		alice.Run("export BERTH_STATE_DIR=$PWD/state; " + command).Exits(2).Says(message)
	}
	alice.Run("ls state").Says("No such file")
}

func TestAFailedStartNamesTheNodeAndTheCause(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := sleeper(alice, "-w n01,n02 -c2 --mem=1G")
	run := "berth-ray run --job " + job.ID
	alice.Run(run+" -- true").Exits(125).Says("n01: too little memory", "1.5 GB", "--mem=2G").Omits("diagnostics")
	run += " --dump never --no-dashboard "
	alice.Run(run + `--setup '[ $SLURMD_NODENAME = n01 ] || PATH=/usr/bin:/bin' -- true`).Exits(125).Says("n02: there is no ray on PATH")
	alice.Run(run+"--setup 'echo no such module; false' -- true").Exits(125).Says("n[01-02]: --setup failed", "| no such module")
	alice.Run("BERTH_STATE_DIR=/proc/state " + run + "-- true").Exits(125).Says("cannot write to the state folder /proc/state")
	alice.Run(run+"--temp-dir /proc/temp -- true").Exits(125).Says("/proc/temp", "--temp-dir")
	alice.Run(run + "--spill-dir '$NO_DISK/tmp' -- true").Exits(125).Says("n[01-02]: --spill-dir: $NO_DISK is not set")
	alice.Run(run+"--iface ib7 -- true").Exits(125).Says("n[01-02]", "ib7")
	alice.Run(run + "--num-gpus 1 -- true").Exits(2).Says("asks for 1 of GPU")
	alice.Run(run + "--object-store-memory 2G -- true").Exits(2).Says("too little memory for tasks")
	alice.Run("srun --jobid "+job.ID+" -N2 -n2 "+run+"-- true").Exits(2).Says("started as 2 tasks", "no srun")
	alice.Run(run + "--min-nodes 3 -- true").Exits(2).Says("only 2")
	alice.Run(run + "-- nonesuch").Exits(127).Omits("is up")
	alice.Run(run+"--ray-arg=--bogus -- echo ran").Exits(125).Says("n01: Ray refused an option", "| ray-start.log: ", "--bogus").Omits("ran\n")

	alice.Write("old/ray", "#!/bin/sh\necho 'ray, version 2.39.0'")
	alice.Run("PATH=$PWD/old:$PATH "+run+"-- true").Exits(125).Says("Ray 2.39.0 has no tokens", "--insecure-no-auth")
	alice.Write("stuck/ray", "#!/bin/sh\n[ $1 = start ] && exec sleep infinity\necho 'ray, version 2.54.0'")
	alice.Run("PATH=$PWD/stuck:$PATH " + run + "--start-timeout 1 -- true").Exits(125).Says("did not start on n[01-02] within 1s")
	cluster.On("n02", "mount -t tmpfs -o size=64k,mode=1777 small /mnt").OK()
	defer cluster.On("n02", "umount /mnt")
	alice.Write("mute/ray", "#!/bin/sh\n[ $1$SLURMD_NODENAME = startn02 ] && exit 1\nexec stuck/ray $1")
	alice.Run("PATH=$PWD/mute:$PATH "+run+`--setup 'D=/tmp; [ $SLURMD_NODENAME = n01 ] || D=/mnt; export D' --temp-dir '$D' -- true`).
		Exits(125).Says("n02: the disk of /tmp/berth-", "is full", "--temp-dir")
	alice.Write("broken/ray/__init__.py", "import no_such_package")
	alice.Run(run+`--setup '[ $SLURMD_NODENAME = n01 ] || export PYTHONPATH=$PWD/broken' -- true`).Exits(125).
		Says("n02: a Python package is missing", "No module named 'no_such_package'")
	alice.Run("scancel " + job.ID).OK()
	awaitClean(t, cluster, alice)
}

func TestAPortTakenAfterTheChoiceIsRetried(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	// On each node's first start this takes one of the ports that berth has just found free.
	alice.Write("thief", `#!/usr/bin/env python
import os, socket, sys
wanted = "--port=" if "--head" in sys.argv else "--node-manager-port="
mark = "stolen-" + os.environ["SLURMD_NODENAME"]
for argument in sys.argv:
    if argument.startswith(wanted) and not os.path.exists(mark) and (wanted == "--port=" or "--address=10.77.1.2:25009" not in sys.argv):
        open(mark, "w").close()
        taken = socket.create_server(("", int(argument[len(wanted):])), family=socket.AF_INET6, dualstack_ipv6=True)
        taken.set_inheritable(True)
os.execvp(sys.argv[1], sys.argv[1:])`)
	alice.Write("count.py", onNode+`print(sum(node["Alive"] for node in ray.nodes()), "alive")`)
	alice.Submit(small+"-w n01,n02", quick+"--wrap ./thief -- python count.py").Wait().OK().
		Says("n01: trying again: a port was taken", "n02: trying again: a port was taken", "2 alive")
	awaitClean(t, cluster, alice)
}

func TestAStartThatAColdFilesystemSlowsIsRetried(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	// A raylet waits a fixed 15 s for its agent.
	alice.Write("cold/sitecustomize.py", `import os, sys, time
if any(argument.endswith("dashboard/agent.py") for argument in sys.orig_argv[:3]) and not os.path.exists("warm"):
    open("warm", "w").close()
    time.sleep(60)`)
	alice.Submit(small+"-N1", "PYTHONPATH=$PWD/cold "+quick+"-- echo it ran").Wait().OK().
		Says("n01: trying again: Ray's processes started too slowly", "it ran")
}

func TestWorkersDieAndTheRunGoesOnUntilTheHeadDoes(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("hog.py", onNode+`
try:
    on("n02", lambda: len(b"x" * 3_000_000_000))
except ray.exceptions.RayError:
    print("working", flush=True)
time.sleep(1000)`)
	job := alice.Submit(small+"--no-kill -w n01,n02,n03", quick+"--max-worker-restarts 1 -- python hog.py")
	job.Await("working").Await("n02: out of memory: the kernel killed a process (the job's limit on this node is 1.5 GiB)")
	cluster.On("n01", "pkill -KILL -f 'ray[.]util.client.server'").OK()
	job.Await("n01: Ray's client server ended; the cluster goes on without it")
	cluster.On("n03", "pkill -KILL -x raylet").OK()
	job.Await("n03: restarting its worker (1 of 1)").Await("n03 joined the Ray cluster")
	cluster.On("n03", "pkill -TERM -x raylet").OK()
	job.Await("going on with 2 nodes, without n03: Ray's raylet ended")
	alice.Run("berth-ray status --job " + job.ID).OK().Says("gone")
	cluster.On("n01", "pkill -KILL -x gcs_server").OK()
	job.Wait().Exits(125).Says("lost the head, n01: Ray's gcs_server ended").Omits("an error in the program")
	awaitClean(t, cluster, alice)
}

func TestARestartThatHangsHasADeadline(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	// On the worker, the first start ends at once and the second says nothing.
	alice.Write("flaky/ray", `#!/bin/sh
[ "$1" = start ] || { echo 'ray, version 2.54.0'; exit; }
[ "$SLURMD_NODENAME" = n02 ] && [ -e started ] && exec sleep infinity
echo 'Ray runtime started.'
[ "$SLURMD_NODENAME" = n01 ] && exec sleep infinity
until [ -e started ]; do sleep 0.1; done`)
	alice.Submit(small+"-w n01,n02", "PATH=$PWD/flaky:$PATH "+quick+
		"--dump never --start-timeout 4 --max-worker-restarts 1 --min-nodes 2 -- sh -c 'touch started; sleep 100'").
		Wait().Exits(125).Says("lost n02", "Ray did not start within 4s")
}

func TestCrashedNodesEndTheRunBelowMinNodes(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	// This runs once the crashed node is back: the next run sweeps what both nodes were left with.
	t.Cleanup(func() {
		alice.Submit(small+"-w n01,n02,n03", withoutRay(alice)+"berth-ray run -- sleep 1").Wait().OK()
		awaitClean(t, cluster, alice)
	})
	job := alice.Submit(small+"--no-kill -w n01,n02,n03", quick+`--dump never --min-nodes 2 -- bash -c 'echo working; sleep infinity'
		echo "exit $?"`).Await("working")
	cluster.Crash("n03")
	job.Await("going on with 2 nodes, without n03: its agent stopped answering")
	cluster.On("n02", "pkill -KILL -x berth-agent").OK()
	job.Await("lost n02, which leaves fewer than --min-nodes 2").Await("exit 125")
}
