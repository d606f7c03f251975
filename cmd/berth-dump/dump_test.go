package main

import (
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// The tests with a real Ray are in cmd/berth-ray. Here a few files stand for its session.
const session = `mkdir -p /tmp/ray/session_1/logs && ln -sfn session_1 /tmp/ray/session_latest && cd /tmp/ray/session_1/logs
echo "[2026-01-01 12:00:0$((9 - ${HOSTNAME#n0})),000 E 1 1] a.cc:1: Too many open files" >raylet.out
echo state >debug_state.txt; echo closed >unreadable.log; chmod 0 unreadable.log; mkfifo fifo
`

func laySessions(t *testing.T, cluster *testcluster.Cluster, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		cluster.On(node, session+"chown -hR alice /tmp/ray").OK()
		t.Cleanup(func() { cluster.On(node, "rm -rf /tmp/ray").OK() })
	}
}

// withKey lets alice in through sshd until the test ends, and returns the flags for that.
func withKey(t *testing.T, alice *testcluster.User) string {
	t.Helper()
	alice.Run(`ssh-keygen -q -t ed25519 -N '' -C dump-test -f key && mkdir -p -m 700 ~/.ssh && cat key.pub >>~/.ssh/authorized_keys
		ssh-keyscan -t ed25519 n01 n02 n03 >known 2>/dev/null; echo "UserKnownHostsFile $PWD/known" >config`).OK()
	t.Cleanup(func() { alice.Run(`sed -i /dump-test/d ~/.ssh/authorized_keys; rm -rf ~/.cache/berth`).OK() })
	return " --ssh-config config "
}

func TestAJobsArchive(t *testing.T) {
	cluster := testcluster.Use(t)
	alice, bob := cluster.User("alice"), cluster.User("bob")
	bob.Submit("-w n01", "echo running; exec -a bobs-raylet sleep infinity").Await("running")
	alice.Submit("-w n01", "echo running; exec -a other-jobs-raylet sleep infinity").Await("running")
	job := alice.Submit("-w n01,n02 --gpus-per-node=1", "echo running; exec -a mine bash -c 'sleep infinity; :' --api-key ARGUMENT-SECRET").Await("running")
	laySessions(t, cluster, "n01", "n02")

	alice.Run("umask 0; MY_TOKEN=VARIABLE-SECRET INDEX=https://me:URL-SECRET@host/ berth-dump cluster -o d.tar.gz --job "+job.ID).OK().
		Says("from 2 of 2 nodes", "12:00:07.000  n02/logs/raylet.out, also on n01", "Likely cause: Ray ran out of file descriptors", "Saved d.tar.gz")
	alice.Run("stat -c %a d.tar.gz; ls -A").OK().Says("600\n").Omits("partial")
	alice.Run(`python -m tarfile -t d.tar.gz && tar -xzf d.tar.gz && cd d && grep -r "" .`).OK().Says(
		"./job.txt:JobId="+job.ID, "./summary.txt:Likely cause", "./n01-head/job-output.log:running", "./n02/logs/debug_state.txt:state",
		"./n02/pip_packages.txt:ray==", "./n02/limits.txt:Max open files", "./n02/interfaces.txt:ib0", "./n02/disks.txt:/dev/shm",
		"./n02/cgroup.txt:out-of-memory kills", "./n02/gpus.txt:CUDA_VISIBLE_DEVICES=0", "./n02/environment.txt:MY_TOKEN=[removed]",
		"mine -c 'sleep infinity; :' --api-key '[removed]'", `"reason": "permission denied"`, `"reason": "not a regular file"`,
	).Omits("-SECRET", "bobs-raylet", "other-jobs-raylet")

	t.Run("parts can be left out", func(t *testing.T) {
		alice.Run("berth-dump cluster --stream --nodes n02 --logs --no-pip --no-debug-state --no-processes-verbose --no-environment "+
			"--no-job-record --exclude 'ray.*out' --job "+job.ID+" 2>/dev/null | tar -tz").OK().
			Says("/processes.txt", "/manifest.json").Omits("n01", "pip_packages", "debug_state", "environment", "job.txt", "raylet.out")
		alice.Run("berth-dump cluster -S --no-processes-verbose --job " + job.ID + " | tar -xzO").OK().Omits("--api-key")
	})
	t.Run("a file is replaced only when asked", func(t *testing.T) {
		alice.Run("echo mine >kept; berth-dump cluster -o kept --job " + job.ID).Exits(2).Says("--force")
		alice.Run("grep mine kept && berth-dump cluster -o kept --force --job " + job.ID + " && tar -tzf kept").OK().Says("kept.d/summary.txt")
	})
	t.Run("a full disk leaves nothing", func(t *testing.T) {
		cluster.On("login", "mkdir /tmp/full && mount -t tmpfs -o size=4k tmpfs /tmp/full").OK()
		defer cluster.On("login", "umount /tmp/full && rmdir /tmp/full")
		alice.Run("berth-dump cluster -o /tmp/full/d.tar.gz --job " + job.ID).Exits(1).Says("no space left on device").Omits("Saved")
		alice.Run(`test -z "$(ls -A /tmp/full)"`).OK()
	})
}

func TestASessionFromBeforeTheJobIsNotItsOwn(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	laySessions(t, cluster, "n01")
	cluster.On("n01", "touch -d '1 hour ago' /tmp/ray/session_1").OK()
	alice.Submit("-w n01", "berth-dump local -S | tar -tz").Wait().OK().Says("found no Ray session", "/job.txt").Omits("raylet.out")
	alice.Submit("-w n01", "berth-dump local --session-dir /tmp/ray -S | tar -tz").Wait().OK().Says("/n01/logs/raylet.out")
	alice.Submit("-w n01", "berth-dump local --session-dir /tmp/typo").Wait().Exits(1).Says("there is no folder /tmp/typo/logs")
}

func TestDeadAndHangingNodesAreNamed(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := alice.Submit("--no-kill -w n01,n02,n03", "berth-nodes up && echo running; sleep infinity").Await("running")
	laySessions(t, cluster, "n01")
	cluster.On("n02", "pkill -STOP -x berth-agent").OK()
	defer cluster.On("n02", "pkill -CONT -x berth-agent")
	cluster.Crash("n03")
	alice.Run("berth-dump cluster -o d.tar.gz --timeout 8 --job "+job.ID).Exits(3).
		Says("from 1 of 3 nodes", "n02: timed out after 8s", "n03: cannot connect")
	alice.Run("tar -xzf d.tar.gz && cat d/n01-head/logs/raylet.out d/manifest.json").OK().Says("Too many open files", `"error": "timed out after 8s"`)
	alice.Run("timeout --preserve-status -s INT 5 berth-dump cluster -o stopped.tar.gz --job " + job.ID).Exits(3).Says("n02: interrupt")
	alice.Run("tar -tzf stopped.tar.gz").OK().Says("n01-head/logs/raylet.out")
}

func TestHostsThroughSSHD(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	laySessions(t, cluster, "n01", "n02")
	dump := "berth-dump cluster" + withKey(t, alice)
	alice.Write("hosts", "\ufeff# workers\r\nn01 slots=4\r\n\r\nn02\r\n")
	alice.Write("ray.yaml", "provider: {type: local, head_ip: n02, worker_ips: [n01]}\nauth: {ssh_user: alice, ssh_private_key: key}\n")
	for arguments, head := range map[string]string{
		"--hosts 'n[01-02]' --ssh-key key":    "n01",
		"-h n01,n02 -U alice -K key -T /x":    "n01",
		"--host n01,n02 --ssh-key key --pip":  "n01",
		"--hostfile hosts -K key --no-local":  "n01",
		"--ray-config ray.yaml --debug-state": "n02",
		"ray.yaml":                            "n02",
	} {
		alice.Run("set -o pipefail; "+dump+arguments+" -S | tar -tz").OK().Says("from 2 of 2 nodes", "/"+head+"-head/logs/raylet.out").Omits("/login")
	}
	alice.Run("ONLY_HERE=1 "+dump+"ray.yaml --local -o d.tar.gz && tar -xzf d.tar.gz && grep -rl ONLY_HERE d").OK().
		Says("d/login/environment.txt").Omits("d/n01/env", "d/n02-head/env")
	alice.Run(dump+"--hosts n01,n04 -K key -o unknown.tar.gz").Exits(3).Says("from 1 of 2 nodes", "n04: ")

	// The cluster has no Docker engine, so a script on one node stands for its client.
	alice.Write("docker", "#!/bin/sh\n"+`[ "$1 $2 $3" = "exec -i --" ] && export CONTAINER="$4" && shift 4 && exec "$@"`)
	cluster.On("n01", "mount -t tmpfs tmpfs /usr/local/bin && cp "+alice.Dir+"/docker /usr/local/bin/").OK()
	defer cluster.On("n01", "umount /usr/local/bin")
	alice.Run(dump+"--hosts n01 -K key -d box -S | tar -xzO").OK().Says("CONTAINER=box", "Too many open files")
}

func TestBadInputChangesNothing(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	for arguments, message := range map[string]string{
		"cluster":                    "not inside a job",
		"cluster --local --no-local": "cannot go with",
		"cluster a.yaml b.yaml":      `unexpected argument "b.yaml"`,
		"local --exclude '('":        "--exclude",
		"local --max-size lots":      `"lots" is not a size`,
		"local --max-file-size 5":    "less than 16K",
		"local --stream -o a":        "cannot go with",
		"local -o missing/a":         "no such file or directory",
		"local -o /dev/null --force": "not a regular file",
	} {
		alice.Run("berth-dump " + arguments).Exits(2).Says(message)
	}
	alice.Run(`test -z "$(ls -A)"`).OK()
}
