package main

import (
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// saver needs both nodes of its cluster, a while after SIGTERM.
const saver = onNode + `
def save(number, frame):
    print("got", signal.Signals(number).name, flush=True)
    time.sleep(2)
    print("saved on", on("n02", lambda: os.environ["SLURMD_NODENAME"]), flush=True)
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
on("n02", lambda: None)
print("working", flush=True)
time.sleep(1000)`

func TestTheProgramGetsTimeToSave(t *testing.T) {
	for name, c := range map[string]struct{ script, end string }{
		"scancel":                    {quick + "-- python saver.py", "scancel "},
		"time limit, under exec":     {"exec " + quick + "-- python saver.py", "scontrol update EndTime=now+1 JobId="},
		"scancel, wrapped and piped": {quick + "-- bash -c 'python saver.py; true' 2>&1 | tee copy", "scancel "},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := testcluster.Use(t)
			alice := cluster.User("alice")
			alice.Write("saver.py", saver)
			job := alice.Submit(small+"-t5 -w n01,n02", c.script).Await("working")
			cluster.On("login", c.end+job.ID).OK()
			once(t, job.Wait().Says("saved on n02").Omits("killing the program").Stdout, "got SIGTERM")
			awaitClean(t, cluster, alice)
		})
	}
}

func TestAProgramThatIgnoresSIGTERMStillLeavesNothing(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit(small+"-N1", quick+`-- bash -c 'trap "" TERM; echo working; sleep infinity'`).Await("working")
	alice.Run("scancel " + job.ID).OK()
	job.Wait().Says("killing the program")
	awaitClean(t, cluster, alice)
}

func TestKillingTheCommandEndsItsProgramAndCluster(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("saver.py", saver)
	job := alice.Submit(small+"-w n01,n02", quick+"-- python saver.py; sleep infinity").Await("working")
	cluster.On("n01", "pkill -KILL -x berth-ray").OK()
	job.Await("saved on n02")
	cluster.Eventually("the step to end", func() bool { return alice.Run("squeue -hs -o %j | grep berth").Code != 0 })
	alice.Run("scancel " + job.ID).OK()
	awaitClean(t, cluster, alice)
}

func TestTheNextCommandCleansUpAfterKilledAgents(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit(small+"-N1 -w n01", quick+`-- bash -c '
		trial=$(realpath $RAY_TMPDIR/ray/session_latest)/artifacts/today/search/working_dirs/trial
		mkdir -p $trial; echo precious >$trial/model; echo working; sleep infinity'`).Await("working")
	cluster.On("n01", "pkill -KILL -x berth-agent").OK()
	job.Wait().Exits(125).Says("lost the head, n01")
	cluster.On("n01", "ls -d /tmp/berth-*/token").OK()

	alice.Submit(small+"-N1 -w n01", quick+"-- true").Wait().OK()
	if model := alice.Run("cat berth-" + job.ID + "-files/n01-*/today/search/working_dirs/trial/model").Stdout; model != "precious\n" {
		t.Errorf("the trial's file holds %q", model)
	}
	once(t, job.Log(), "temp folder to "+alice.Dir+"/berth-"+job.ID+"-files/n01-")
	awaitClean(t, cluster, alice)
}

func TestAWarningSignalLeadsToABoundedRequeue(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit(small+"-N1", quick+`--checkpoint-signal usr2 --requeue --max-requeues 1 -- bash -c '
		trap "echo checkpoint; exit 0" USR2; echo "run ${SLURM_RESTART_COUNT:-0}"; while :; do sleep 0.05; done'
		echo "the script goes on"`).Await("run 0")
	// A SIGTERM that ends nothing sets no deadline.
	alice.Run("scancel --signal=TERM " + job.ID).OK()
	job.Await("requeuing job " + job.ID + " (1 of 1)")
	cluster.Eventually("the job to be pending", func() bool { return alice.Run("squeue -ho %T -j "+job.ID).Stdout == "PENDING\n" })
	awaitClean(t, cluster, alice)
	cluster.On("login", "scontrol update StartTime=now JobId="+job.ID).OK()
	job.Await("run 1")
	alice.Run("scancel --signal=USR1 " + job.ID).OK()
	once(t, job.Wait().OK().Says("not requeuing").Stdout, "the script goes on")
	awaitClean(t, cluster, alice)
}

// slowSaver NAME SIGNAL takes longer to save than a program's leftovers are given to end.
const slowSaver = `#!/bin/bash
trap 'sleep 1; echo "saved $1"; exit' $2
echo $$ >ready; while :; do sleep 0.05; done`

func TestTheCheckpointSignalOutlivesWrappers(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("saver", slowSaver)
	alice.Submit(small+"-N1", withoutRay(alice)+`
		for signal in USR1 TERM; do
			berth-ray run --checkpoint-signal USR1 -- bash -c "bash -c './saver $signal USR1; true'; true" &
			read -r <ready; kill -$signal $!; wait $!; echo "$signal gave $?"
		done`).Wait().OK().Says("saved USR1", "USR1 gave 138", "saved TERM", "TERM gave 138")
	awaitClean(t, cluster, alice)
}

func TestARequeueWaitsForTheOtherProgramsCheckpoints(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("saver", slowSaver)
	job := alice.Submit(small+"-N1", withoutRay(alice)+`
		berth-ray run --checkpoint-signal USR1 -- ./saver slowly USR1 &
		read -r <ready; berth-ray run --requeue -- bash -c 'echo working; exec sleep infinity'`).Await("working")
	alice.Run("scancel --signal=USR1 " + job.ID).OK()
	if before, _, _ := strings.Cut(job.Await("requeuing").Log(), "requeuing"); !strings.Contains(before, "saved slowly") {
		t.Errorf("requeued before the other program had saved:\n%s", job.Log())
	}
	cluster.Eventually("the job to be pending", func() bool { return alice.Run("squeue -ho %T -j "+job.ID).Stdout == "PENDING\n" })
	alice.Run("scancel " + job.ID).OK()
	awaitClean(t, cluster, alice)
}

func TestAStoppedProgramIsWokenToSave(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("saver", slowSaver)
	alice.Submit(small+"-N1", withoutRay(alice)+`
		berth-ray run -- ./saver asleep TERM &
		read -r pid <ready; kill -STOP $pid; berth-ray stop`).Wait().OK().Says("saved asleep").Omits("killing the program")
	awaitClean(t, cluster, alice)
}

func TestUnsyncedResultsAreKeptUnlessTheProgramIsKnownToHaveFinished(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("tune", `#!/bin/bash
		results=$(dirname /tmp/berth-*/token)/ray/session_1/artifacts/driver_artifacts; mkdir -p $results; echo $1 >$results/result`)
	alice.Write("saver", slowSaver)
	alice.Submit(small+"-N1", withoutRay(alice)+`
		berth-ray run -- ./tune finished
		berth-ray run -- bash -c './tune abandoned; exec ./saver it TERM' &
		read -r <ready; kill -KILL $!; while [ -e /tmp/berth-*.lease ]; do sleep 0.05; done
		berth-ray start; ./tune outside; berth-ray stop`).Wait().OK()
	if kept := alice.Run("cat berth-*-files/*/driver_artifacts/result | sort").Stdout; kept != "abandoned\noutside\n" {
		t.Errorf("kept %q", kept)
	}
	awaitClean(t, cluster, alice)
}

func TestTheNextLocalCommandEndsWhatAKilledAgentLeft(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Run(withoutRay(alice) + `export BERTH_SCHEDULER=local
		berth-ray run -- bash -c 'unset BERTH_PROCESS; sleep 4321 &>/dev/null & kill -KILL $PPID'; echo "exit $?"
		berth-ray run -- true`).OK().Says("exit 125")
	cluster.Eventually("the program's child to end", func() bool { return alice.Run("pgrep -xf 'sleep 4321'").Code == 1 })
}

func TestTheAgentsStepHasEndedWhenTheRunReturns(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	// An srun that the script's end kills keeps the job's nodes for seconds more.
	alice.Submit(small+"-N4", withoutRay(alice)+`berth-ray run -- true; echo "launchers: $(pgrep -cf '^srun --jobid')"`).
		Wait().OK().Says("launchers: 0")
}
