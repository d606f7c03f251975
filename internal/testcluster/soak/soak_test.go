// Package soak is the test that scripts/soak runs.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/testcluster"
)

var (
	jobCount = flag.Int("jobs", 0, "how many jobs to run")
	seed     = flag.Uint64("seed", 1, "the seed of the jobs and the faults")
	disk     = flag.String("disk", "", "a tmpfs that all hosts see, for the state folders")
)

const (
	// atOnce bounds the queue, so that jobs get CPU time and meet faults while they run.
	atOnce = 8
	// jobsPerFault keeps the share of jobs that meet a fault the same on a slow machine as on a fast one.
	jobsPerFault = 2
	// Every job takes seconds, and every fault heals within a minute. A job that reaches this limit has hung.
	timeLimit = "--time=5"
)

type soak struct {
	t       *testing.T
	cluster *testcluster.Cluster
	users   []*testcluster.User
	luck    *rand.Rand
	start   time.Time
	doing   string
	heals   []heal
	jobs    []job
}

type heal struct {
	at time.Time
	do func()
}

type job struct {
	*testcluster.Job
	user *testcluster.User
	kind kind
}

func TestSoak(t *testing.T) {
	if *jobCount == 0 {
		t.Skip("run scripts/soak")
	}
	cluster := testcluster.Use(t)
	s := &soak{t: t, cluster: cluster, luck: rand.New(rand.NewPCG(*seed, 1)), start: time.Now()}
	for _, name := range []string{"alice", "bob"} {
		user := cluster.User(name)
		user.Write("squares.py", squares)
		user.Run(fmt.Sprintf("mkdir -p -m 700 ~/.local %[1]s/$USER && ln -s %[1]s/$USER ~/.local/state", *disk)).OK()
		s.users = append(s.users, user)
	}

	mix, caused := rand.New(rand.NewPCG(*seed, 2)), map[string]int{}
	for n := range *jobCount {
		s.awaitQueue(atOnce - 1)
		user, k := s.users[mix.IntN(len(s.users))], weighted(mix, kinds, func(k kind) int { return k.weight })
		s.jobs = append(s.jobs, job{user.Submit("--mem=300M "+timeLimit+" "+k.options, k.script()), user, k})
		if n%jobsPerFault == jobsPerFault-1 {
			time.Sleep(time.Duration(s.luck.IntN(1500)) * time.Millisecond)
			f := weighted(s.luck, faults, func(f fault) int { return f.weight })
			s.doing = f.name
			if lasts, do := f.cause(s); do != nil {
				s.heals = append(s.heals, heal{time.Now().Add(lasts), do})
			}
			caused[f.name]++
		}
	}
	s.awaitQueue(0)
	s.healAll()
	t.Logf("%d jobs in %v, under these faults: %v", len(s.jobs), time.Since(s.start).Round(time.Second), caused)
	s.checkWork()
	s.checkLeftovers()
}

func (s *soak) logf(format string, args ...any) {
	s.t.Logf("%s %s: %s", time.Now().Format(time.TimeOnly), s.doing, fmt.Sprintf(format, args...))
}

func (s *soak) healUntil(now time.Time) {
	s.heals = slices.DeleteFunc(s.heals, func(h heal) bool {
		if h.at.After(now) {
			return false
		}
		h.do()
		return true
	})
}

func (s *soak) healAll() { s.healUntil(time.Now().Add(time.Hour)) }

// operator does what an administrator would in time: it resumes nodes, and starts jobs that Slurm holds back for two
// minutes after a requeue or for good after a failed launch.
const operator = `
	for node in $(sinfo -hN -p main -t down,drain,drng -o %N); do scontrol update NodeName=$node State=RESUME; done
	squeue -ah -t PD -o '%A %r' | while read -r job reason; do
		case $reason in
		BeginTime) scontrol update JobId=$job StartTime=now ;;
		*held*|*Held*) scontrol release $job ;;
		esac
	done
	squeue -ah -o %A`

// awaitQueue waits until the queue has at most so many jobs.
func (s *soak) awaitQueue(most int) {
	for deadline := time.Now().Add(2 * testcluster.Patience); ; time.Sleep(300 * time.Millisecond) {
		s.healUntil(time.Now())
		if queue := s.cluster.On("login", operator); queue.Code == 0 && len(strings.Fields(queue.Stdout)) <= most {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the queue is stuck:\n%s", s.cluster.On("login", "squeue -a; sinfo").Stdout)
		}
	}
}

func (s *soak) checkWork() {
	submitted, succeeded := map[string]int{}, map[string]int{}
	for _, j := range s.jobs {
		submitted[j.kind.name]++
		marks, _ := filepath.Glob(j.user.Path("runs/" + j.ID + "-*/exited-0"))
		succeeded[j.kind.name] += min(len(marks), 1)
		for _, mark := range marks {
			run := filepath.Base(filepath.Dir(mark))
			if proof := j.user.Run("cd runs/" + run + " && { " + j.kind.proof + "; }"); proof.Code != 0 {
				s.t.Errorf("run %s (%s) exited 0 without its work:\n%s%s", run, j.kind.name, proof.Stderr, j.Log())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(submitted)) {
		s.t.Logf("%s: %d of %d succeeded", name, succeeded[name], submitted[name])
		if succeeded[name] == 0 && submitted[name] >= 10 {
			s.t.Errorf("no job of the kind %q succeeded", name)
		}
	}
	logs := `grep -rE 'DUE TO TIME LIMIT|^panic:|^fatal error:' /home --include='*.out'; grep -rE 'DUE TO TIME LIMIT|^panic:|^fatal error:' ` + *disk
	if found := s.cluster.On("login", logs).Stdout; found != "" {
		s.t.Errorf("jobs hung or crashed:\n%s", found)
	}
}

// checkLeftovers allows each user one more command on each node, and one for each registry. It also allows the part
// of a file that a killed copy was writing.
func (s *soak) checkLeftovers() {
	for _, user := range s.users {
		user.Submit("-N4", "berth-nodes exec -- true").Wait().OK()
		for _, registry := range []string{"", sharedRegistry} {
			if entries := user.Run("export BERTH_REGISTRY=" + registry + "; berth-head prune >&2 && berth-head list --json").OK().Stdout; !strings.Contains(entries, `"entries": []`) {
				s.t.Errorf("the registry %q of %s still has %s", registry, user.Name, entries)
			}
		}
	}
	left := s.cluster.On("login", "find "+*disk+"/*/berth/jobs -mindepth 1 -maxdepth 1; find /home -name '.*berth*' ! -name '*.part'").Stdout
	for _, host := range append(slices.Clone(testcluster.Nodes), "login") {
		left += s.cluster.On(host, `{ ps -o user=,args= -u alice,bob; ss -Hlntuxe | grep 'uid:4200[12]'
			find /tmp /dev/shm /var/tmp -xdev -mindepth 1 -maxdepth 2 \( -user alice -o -user bob \) ! -name 'soak-*' ! -name data ! -name '*.part'; } | sed "s/^/$HOSTNAME: /"`).Stdout
	}
	if left != "" {
		s.t.Errorf("left behind:\n%s", left)
	}
}
