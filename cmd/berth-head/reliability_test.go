package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// as is the start of a command line that runs on the login node as if in this job, on these nodes.
func as(job *testcluster.Job, nodes ...string) string {
	return fmt.Sprintf("SLURM_JOB_ID=%s SLURM_JOB_NODELIST=%s SLURM_JOB_CPUS_PER_NODE='1(x%d)' ", job.ID, strings.Join(nodes, ","), len(nodes))
}

func group(t *testing.T, c *testcluster.Cluster, parent string) (alice, bob userWithRegistry) {
	t.Helper()
	dir := strings.TrimSpace(c.On("login", "mktemp -u "+parent+"/test-XXXXXX").OK().Stdout)
	t.Cleanup(func() { c.On("login", "rm -r "+dir) })
	settings := fmt.Sprintf("registry = %q", dir+"/registry")
	return newUser(t, c, "alice", settings), newUser(t, c, "bob", settings)
}

func TestTwoUsersShareARegistry(t *testing.T) {
	for _, parent := range []string{"/home/project", "/scratch"} {
		t.Run(parent, func(t *testing.T) {
			c := testcluster.Use(t)
			alice, bob := group(t, c, parent)
			bob.sees() // and his node remembers that there is no folder
			hers := alice.Submit("-w n01", "umask 077; "+hold).Await("exit 0")
			his := bob.Submit("-w n01,n02 -N2", "umask 077; "+hold).Await("exit 0")
			bob.Run("berth-head list").OK().Says("OWNER", "alice  "+hers.ID, "n02   2", "alive (RUNNING)")
			bob.Run("berth-head release --job " + hers.ID).Exits(2).Says("another user's")
			bob.Run("berth-head remove "+hers.ID).Exits(2).Says("alive (RUNNING)", "--force")

			alice.Run("scancel " + hers.ID).OK()
			hers.Wait()
			bob.Run("berth-head prune --dry-run").OK().Says("would remove job " + hers.ID)
			bob.Run("umask 077; berth-head prune").OK().Says("removed job " + hers.ID + " (head n01, instance 1): no longer in the queue")
			alice.sees(entry{"bob", his.ID, "alive", "RUNNING", "n02", 0, 2})
			alice.Run("berth-head remove --force " + his.ID).OK().Says("removed job " + his.ID)
			bob.sees()
		})
	}
}

func TestTheControllerCannotEvictALiveEntry(t *testing.T) {
	c := testcluster.Use(t)
	alice, bob := group(t, c, "/home/project")
	hers, his := alice.Submit("-w n01 -p hidden", hold), bob.Submit("-w n02", "echo up; sleep 600")
	hers.Await("exit 0")
	his.Await("up")
	// stays checks that neither bob's claim nor his prune takes alice's entry.
	stays := func(env string, claimCode, pruneCode int, says string) {
		t.Helper()
		bob.Run(env + as(his, "n01") + "berth-head claim").Exits(claimCode).Says(says)
		bob.Run(env + "berth-head prune").Exits(pruneCode).Omits("removed")
		bob.Run("ls").Omits("temp_")
	}

	stays("", 129, 0, "already hosts")
	stays("SQUEUE_STATES=PD SQUEUE_USERS=root SQUEUE_PARTITION=main SQUEUE_NAMES=x SQUEUE_ACCOUNT=x SQUEUE_QOS=x SQUEUE_LICENSES=x "+
		"SQUEUE_FORMAT=%u SQUEUE_FORMAT2=Name SQUEUE_SORT=x SQUEUE_ARRAY=1 SQUEUE_PRIORITY=1 SLURM_CLUSTERS=far ", 129, 0, "already hosts")

	c.On("login", "scontrol suspend "+hers.ID).OK()
	stays("", 129, 0, "already hosts")
	bob.sees(entry{"alice", hers.ID, "alive", "SUSPENDED", "n01", 0, 1})
	c.On("login", "scontrol resume "+hers.ID).OK()

	func() {
		c.On("login", "echo PrivateData=jobs >>/etc/slurm/slurm.conf; scontrol reconfigure").OK()
		defer func() { c.On("login", "sed -i '$d' /etc/slurm/slurm.conf; scontrol reconfigure").OK() }()
		stays("", 75, 0, "PrivateData")
		bob.Run("berth-head list --heads").OK().Says("n01")
		bob.Run("berth-head remove "+hers.ID).Exits(2).Says("unknown", "--force")
	}()

	func() {
		bob.Run("(cat /etc/slurm/slurm.conf; echo MessageTimeout=1) >slurm.conf").OK()
		const impatient = "SLURM_CONF=$PWD/slurm.conf "
		c.On("login", "pkill -STOP -ox slurmctld").OK()
		defer func() { c.On("login", "pkill -CONT -ox slurmctld").OK() }()
		stays(impatient, 75, 75, "did not answer")
		bob.Run(impatient + "berth-head remove " + hers.ID).Exits(75)
		bob.Run(impatient+as(his, "n01", "n02")+"berth-head claim").OK().Says("kept all other entries", "head n02 and instance 2")
	}()
	bob.sees(entry{"alice", hers.ID, "alive", "RUNNING", "n01", 0, 1}, entry{"bob", his.ID, "alive", "RUNNING", "n02", 0, 2})
}

func TestAFullDiskLosesNothing(t *testing.T) {
	c := testcluster.Use(t)
	c.On("login", "mkdir /tmp/small && mount -t tmpfs -o size=64k,mode=1777 tmpfs /tmp/small").OK()
	t.Cleanup(func() { c.On("login", "umount /tmp/small && rmdir /tmp/small").OK() })
	alice := newUser(t, c, "alice", `registry = "/tmp/small/registry"`)
	first, second := alice.Submit("", "echo up; sleep 600"), alice.Submit("", "echo up; sleep 600")
	first.Await("up")
	second.Await("up")
	alice.Run(as(first, "a") + "berth-head claim && rm temp_*; cat /dev/zero >/tmp/small/filler").Says("No space")

	alice.Run(as(second, "b") + "berth-head claim").Exits(1).Says("no space left")
	alice.Run(as(first, "a") + "berth-head release").Exits(1).Says("no space left")
	alice.Run("ls -A . /tmp/small/registry").Omits("temp_", "berth-new", "berth-queue", "gen.2")
	alice.sees(entry{"alice", first.ID, "alive", "RUNNING", "a", 0, 1})

	// Here the output is what does not fit. A new entry is taken back, and an older one stays.
	const full = "berth-head claim --instance-num-path /tmp/small/instance"
	alice.Run(as(second, "b") + full + " --registry roomy").Exits(1).Says(`cannot write "/tmp/small/instance"`)
	alice.Run("berth-head list --registry roomy; ls -A . /tmp/small").OK().Omits("alive", "temp_", "instance", ".berth-")
	alice.Run(as(first, "a") + full).Exits(1)
	alice.sees(entry{"alice", first.ID, "alive", "RUNNING", "a", 0, 1})
}
