package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

func TestTheExampleJobSeesEveryNodeAndLeavesNothing(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Copy(examples + "hello.py")
	alice.Copy(examples + "ray.sbatch")
	alice.Sbatch("ray.sbatch").Wait().OK().Says("4 nodes (head n01), 8 CPUs, 0 GPUs",
		"hello from n01: 2 CPUs, 0 GPUs, 2.0 GiB", "hello from n04: 2 CPUs, 0 GPUs, 2.8 GiB", "dashboard at")
	if files := alice.Run("ls | grep -v '^slurm-'").Stdout; files != "hello.py\nray.sbatch\n" {
		t.Errorf("the job's folder has:\n%s", files)
	}
	awaitClean(t, cluster, alice)
}

func TestTheDemoRunsWithoutSlurm(t *testing.T) {
	testcluster.Use(t)
	demo := exec.CommandContext(t.Context(), "../../scripts/offline", "bash", "-c", "PATH=/opt/berth-test/ray/bin:$PATH ../../scripts/demo")
	demo.Env = append(demo.Environ(), "BERTH_STATE_DIR="+t.TempDir())
	if output, err := demo.CombinedOutput(); err != nil || !strings.Contains(string(output), "hello from ") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestAProgramBehavesAsIfItRanAlone(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("plain", "echo no shebang")
	job := alice.Submit(small+"-N1", `
		export SLURM_RESTART_COUNT=2 # as in a job that a requeued one submitted
		RAY_AUTH_MODE=token berth-ray start --no-dashboard
		RAY_AUTH_TOKEN=stale http_proxy=proxy berth-ray run -- bash -c 'echo "$RAY_AUTH_MODE ${RAY_AUTH_TOKEN-alone}, ${no_proxy##*,}"'
		printf 'first\nsecond\n' >input
		{ berth-ray run -- bash -c 'read -r line; echo "it read $line"'; read -r line; echo "the script read $line"; } <input
		berth-ray run --dump never -- bash -c 'echo out; echo err >&2; exit 7' >out 2>err; echo "code $? $(cat out)/$(cat err)"
		head -c 3000000 /dev/urandom >blob; berth-ray run cat <blob | cmp - blob && echo "binary survives"
		berth-ray run printf '<%s>' '' 'a b' '$HOME' --job $'\xff' | od -An -c | tr -d ' \n'; echo
		berth-ray run -- yes | head -1; echo "broken pipe ${PIPESTATUS[0]}"
		berth-ray run -- bash -c 'kill -KILL $$'; echo "killed $?"
		berth-ray run -- nonesuch; echo "missing $?"
		berth-ray run -- ./input; echo "not executable $?"
		berth-ray run -- ./plain
		berth-ray run -- bash -c 'cat $0 >&5' <(echo substituted) 5>fifth; echo "$(cat fifth) file"
		berth-ray run -- bash -c 'setsid sleep 1234 & sleep 1234 & exit'; echo "children left: $(pgrep -cf 'sleep 1234')"
		mkfifo ready
		berth-ray run -- bash -c 'trap "echo got USR1" USR1; trap "exit 9" TERM; echo >ready; while :; do sleep 0.05; done' &
		read -r <ready; kill -USR1 $!; sleep 0.5; kill -TERM $!; wait $!; echo "terminated $?"
		berth-ray run --num-cpus 1 -- true; echo "other settings $?"
		berth-ray run --no-dashboard --min-nodes 1 -- true; echo "same settings $?"`)
	job.Wait().OK().Says("token alone, n0", "it read first", "the script read second", "code 7 out/err", "binary survives",
		"<><ab><$HOME><--job><377>", "broken pipe 141", "killed 137", "nonesuch: command not found\nmissing 127",
		"not executable 126", "no shebang", "substituted file", "children left: 0", "got USR1", "terminated 9",
		"with another --num-cpus", "other settings 2", "same settings 0")
	awaitClean(t, cluster, alice)
}

func TestJobsOnTheSameNodesKeepApart(t *testing.T) {
	cluster := testcluster.Use(t)
	alice, bob := cluster.User("alice"), cluster.User("bob")
	program := onNode + `
print("address", os.environ["RAY_ADDRESS"], "token", os.environ["RAY_AUTH_TOKEN_PATH"], "up", flush=True)
while not os.path.exists("go" + os.environ["SLURM_JOB_ID"]):
    time.sleep(0.1)
assert {node["Labels"]["berth/job"] for node in ray.nodes()} == {os.environ["SLURM_JOB_ID"]} and len(ray.nodes()) == 2
print("worker of", on("n02", lambda: os.environ["SLURM_JOB_ID"]))`
	users := []*testcluster.User{alice, alice, bob}
	var jobs []*testcluster.Job
	for _, user := range users {
		user.Write("program.py", program)
		jobs = append(jobs, user.Submit("--hold -c1 --mem=1300M -w n01,n02", quick+"-- python program.py"))
	}
	cluster.On("login", fmt.Sprintf("scontrol release %s,%s,%s", jobs[0].ID, jobs[1].ID, jobs[2].ID)).OK()
	for _, job := range jobs {
		job.Await(" up\n")
	}

	var address, tokenPath string
	_, said, _ := strings.Cut(jobs[0].Log(), "\naddress ")
	if _, err := fmt.Sscanf(said, "%s token %s", &address, &tokenPath); err != nil {
		t.Fatal(err)
	}
	token := cluster.On("n01", "cat "+tokenPath).OK().Stdout
	cluster.On("n01", "ps axww; cat /proc/[0-9]*/environ /home/alice/test-*/slurm-*.out; true").Omits(token)
	bob.Run("berth-ray stop --job " + jobs[0].ID).Exits(2).Says("another user")
	bob.Run(fmt.Sprintf(`srun --jobid %s --overlap -N1 -n1 -w n01 bash -c 'cat %s; ray status --address %s 2>&1 | tail -n 3'`,
		jobs[2].ID, tokenPath, address)).Says("Permission denied", "uthentication").Omits("Node status")

	// Each one's end leaves the others running.
	for i, job := range jobs {
		users[i].Write("go"+job.ID, "")
		job.Wait().OK().Says("worker of " + job.ID)
	}
	awaitClean(t, cluster, alice, bob)
}

func TestALocalProgramIsInsideItsJob(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	alice.Run(withoutRay(alice) + "BERTH_SCHEDULER=local berth-ray run -- berth-ray run -- berth-ray status").OK().Says("running 2 programs")
}

func TestCtrlCEndsTheScriptToo(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	alice.Write("sweep", "#!/bin/bash\nberth-ray run -- bash -c 'echo >ready; exec sleep 100'\necho the script went on")
	alice.Run(withoutRay(alice) + `set -m; BERTH_SCHEDULER=local ./sweep & read -r <ready; kill -INT -- -$!; wait $!; echo "exit $?"`).
		Says("exit 130").Omits("went on")
}
