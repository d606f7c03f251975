package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// hold claims, says how that went, and keeps the job alive.
const hold = `berth-head claim; echo "exit $?"; sleep 600`

// userWithRegistry is a user whose commands and jobs use this registry. A relative one is in the test's folder.
type userWithRegistry struct {
	*testcluster.User
	t *testing.T
}

func newUser(t *testing.T, c *testcluster.Cluster, name, settings string) userWithRegistry {
	t.Helper()
	u := c.User(name)
	if !strings.Contains(settings, "registry") {
		settings = fmt.Sprintf("registry = %q\n%s", u.Dir+"/registry", settings)
	}
	u.Write("config.toml", settings)
	u.Run("mkdir -p ~/.config/berth && ln -sf $PWD/config.toml ~/.config/berth/").OK()
	t.Cleanup(func() { u.Run("rm ~/.config/berth/config.toml").OK() })
	return userWithRegistry{u, t}
}

type entry struct {
	Owner, Job, State, Detail, Head string
	Restart, Instance               int
}

func (u userWithRegistry) entries() []entry {
	u.t.Helper()
	var listing struct{ Entries []entry }
	if err := json.Unmarshal([]byte(u.Run("berth-head list --json").OK().Stdout), &listing); err != nil {
		u.t.Fatal(err)
	}
	return listing.Entries
}

func (u userWithRegistry) sees(want ...entry) {
	u.t.Helper()
	if got := u.entries(); !slices.Equal(got, want) {
		u.t.Fatalf("%s sees %+v, want %+v", u.Name, got, want)
	}
}

func TestAWrapperWrittenForOPTIMA(t *testing.T) {
	alice := newUser(t, testcluster.Use(t), "alice", "[cluster.site]\nthreads_per_core = 2")
	first := alice.Submit("-w n01", hold).Await("exit 0")
	second := alice.Submit("-w n01,n02 -N2 -n7 --mem=1G", `
		claim() {
			"$@" berth-head claim --cluster site --sorted_nodes_path nodes --sorted_cpus_per_node_path cpus --instance_num_path instance
			echo "$(cat nodes)|$(cat cpus)|$(cat instance)|$(cat nodes cpus instance | wc -l)"
			rm nodes cpus instance
		}
		claim
		berth-head release --job `+first.ID+`
		claim srun -N1 -n1 -w n01
		claim env -i HOME=$HOME PATH=$PATH SLURM_JOB_ID=$SLURM_JOB_ID
		scontrol show hostnames; echo $SLURM_JOB_CPUS_PER_NODE`).Wait().OK().Says("n01\nn02\n3,4\n")
	if strings.Count(second.Stdout, "\nn02 n01|2 1|2|0\n") != 3 {
		t.Errorf("the three claims of one run printed:\n%s", second.Stdout)
	}
}

func TestAJobWithNoFreeNodeMovesOn(t *testing.T) {
	c := testcluster.Use(t)
	alice := newUser(t, c, "alice", "")
	alice.Copy("../../scripts/examples/own-wrapper.sbatch")
	alice.Submit("-w n01", hold).Await("exit 0")
	refused := alice.Submit("-w n01", "mkdir empty; cd empty; berth-head claim")
	moved := alice.Sbatch(`-w n01 own-wrapper.sbatch bash -c 'echo "$SLURMD_NODENAME $BERTH_INSTANCE $0" >ran' 'two words'`)
	refused.Wait().Exits(129).Says("already hosts a head", "list --heads")
	alice.Run("rmdir empty").OK()
	moved.Wait().Exits(1).Says("Submitted batch job")
	c.Eventually("the new job to run and release", func() bool { return alice.Read("ran") != "" && len(alice.entries()) == 1 })
	if ran := alice.Read("ran"); !regexp.MustCompile(`^n0[2-4] 2 two words\n$`).MatchString(ran) {
		t.Errorf("the program wrote %q", ran)
	}
}

func TestARequeuedJobIsANewRun(t *testing.T) {
	c := testcluster.Use(t)
	alice := newUser(t, c, "alice", "")
	job := alice.Submit("-w n03", `berth-head claim && echo "run ${SLURM_RESTART_COUNT:-0}"; sleep 600`).Await("run 0")
	alice.Run("scontrol requeue " + job.ID).OK()
	c.Eventually("the first run to end", func() bool { return alice.entries()[0].Detail == "PENDING" })
	c.On("login", "scontrol update JobId="+job.ID+" StartTime=now").OK()
	job.Await("run 1")
	alice.sees(entry{"alice", job.ID, "alive", "RUNNING", "n03", 1, 1})
}

func TestAHeterogeneousJobOffersAllItsNodes(t *testing.T) {
	alice := newUser(t, testcluster.Use(t), "alice", "")
	alice.Submit("-w n01", hold).Await("exit 0")
	job := alice.Submit("-w n01 -c1 : -w n02,n03 -N2 -c2", hold).Await("exit 0")
	alice.Run("cat temp_sorted_nodes.txt temp_sorted_cpus_per_node.txt; berth-head list --heads").Says("n02 n03 n012 2 1n[01-02]\n")
	alice.Run("berth-head release --job " + job.ID + "+1").OK().Says("removed job " + job.ID + " (head n02")
}

// Sixteen array tasks, four on each node, pose as jobs that all have the same sixteen nodes.
func TestSimultaneousClaimsAreDistinctAndAskOnce(t *testing.T) {
	const tasks = 16
	c := testcluster.Use(t)
	alice := c.User("alice")
	alice.Write("shim/squeue", "#!/bin/sh\necho $SLURM_JOB_ID >>$CALLS\nexec /usr/bin/squeue \"$@\"\n")
	alice.Run("mkdir ready done").OK()
	scratch := strings.TrimSpace(alice.Run("mktemp -d /scratch/test-XXXXXX").OK().Stdout)
	t.Cleanup(func() { c.On("login", "rm -r "+scratch) })
	alice.Submit(fmt.Sprint("--array=1-", tasks), `
		export SLURM_JOB_NODELIST='v[1-16]' SLURM_JOB_CPUS_PER_NODE='1(x16)' PATH=$PWD/shim:$PATH
		touch ready/$SLURM_JOB_ID
		until set -- ready/*; (($# == 16)); do sleep 0.1; done
		for registry in home `+scratch+`/scratch; do
			name=${registry##*/}
			CALLS=$name.calls berth-head claim --registry $registry --shell >>$name.answers &
		done
		wait; touch done/$SLURM_JOB_ID; sleep 600`)
	c.Eventually("all claims", func() bool { return len(strings.Fields(alice.Run("ls done").Stdout)) == tasks })
	for name, registry := range map[string]string{"home": "home", "scratch": scratch + "/scratch"} {
		for n := 1; n <= tasks; n++ {
			if answer := fmt.Sprintf("BERTH_HEAD_NODE=v%d\nBERTH_INSTANCE=%d\n", n, n); !strings.Contains(alice.Read(name+".answers"), answer) {
				t.Errorf("on %s nobody got %q", name, answer)
			}
		}
		alice.Run("berth-head list --heads --registry " + registry).OK().Says("v[1-16]\n")
		if calls := slices.Sorted(strings.FieldsSeq(alice.Read(name + ".calls"))); len(calls) != len(slices.Compact(calls)) {
			t.Errorf("on %s a job called squeue twice: %s", name, alice.Read(name+".calls"))
		}
	}
}
