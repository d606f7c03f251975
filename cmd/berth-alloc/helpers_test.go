package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// name is the allocation that the helpers look at.
const name = "dev"

// A user is alice, who must leave nothing behind.
type user struct {
	*testcluster.User
	cluster *testcluster.Cluster
	t       *testing.T
}

func newUser(t *testing.T) user {
	t.Helper()
	cluster := testcluster.Use(t)
	u := user{cluster.User("alice"), cluster, t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(u.Run("squeue; berth-alloc list --json; tail -n 20 ~/.local/state/berth/allocations/*/*.log").Stdout)
		}
	})
	return u
}

type listed struct {
	Name, State, Head string
	Nodes             []string
	MinNodes          int  `json:"min_nodes"`
	MaxNodes          int  `json:"max_nodes"`
	PendingJobs       int  `json:"pending_jobs"`
	TimeLeft          *int `json:"time_left_seconds"`
	Idle              *int `json:"idle_seconds"`
	Jobs              []struct {
		ID    string
		RawID string `json:"raw_id"`
		Nodes []struct {
			Name  string
			Idle  int    `json:"idle_seconds"`
			Cause string `json:"last_busy_with"`
		}
	}
}

// find returns the zero value if there is no such allocation.
func (u user) find() listed {
	u.t.Helper()
	var all []listed
	if err := json.Unmarshal([]byte(u.Run("berth-alloc list --json").OK().Stdout), &all); err != nil {
		u.t.Fatal(err)
	}
	if i := slices.IndexFunc(all, func(a listed) bool { return a.Name == name }); i >= 0 {
		return all[i]
	}
	return listed{}
}

// awaitNodes waits until commands reach exactly these nodes, and the allocation has no others.
func (u user) awaitNodes(nodes ...string) listed {
	u.t.Helper()
	var found listed
	u.cluster.Eventually(name+" to have "+strings.Join(nodes, ","), func() bool {
		found = u.find()
		ready := u.Run("ls ~/.local/state/berth/jobs | grep -c ,alloc," + name + ",ready,").Stdout
		return slices.Equal(slices.Sorted(slices.Values(found.Nodes)), nodes) && found.Idle != nil &&
			strings.TrimSpace(ready) == strconv.Itoa(len(found.Jobs)-found.PendingJobs)
	})
	return found
}

const hostnames = "berth-nodes exec --job " + name + " -- hostname | grep -o '[^ ]*$' | sort; exit ${PIPESTATUS[0]}"

func (u user) reaches(nodes ...string) {
	u.t.Helper()
	output := u.Run(hostnames).OK().Stdout
	if got := strings.Fields(output); !slices.Equal(got, nodes) {
		u.t.Errorf("a command reached %q, want %q", got, nodes)
	}
}

func (u user) queue() []string { return strings.Fields(u.Run("squeue --me -ho %A").OK().Stdout) }

// down also checks that nothing is left.
func (u user) down() {
	u.t.Helper()
	u.Run("berth-alloc down " + name).OK()
	if queue := u.queue(); len(queue) > 0 {
		u.t.Errorf("jobs %v are left", queue)
	}
	if left := u.cluster.Leftovers() + u.Run("ls -d ~/.local/state/berth/allocations/*,"+name).Stdout +
		u.cluster.On("login", "ps -o args= -u alice").Stdout; left != "" {
		u.t.Errorf("left behind:\n%s", left)
	}
}

// fill gives these nodes wholly to bob.
func (u user) fill(nodes string) *testcluster.Job {
	u.t.Helper()
	return u.cluster.User("bob").Submit("--exclusive --time=30 -w "+nodes, "echo full; exec sleep infinity").Await("full")
}

func (u user) cancel(job *testcluster.Job) { u.cluster.On("login", "scancel "+job.ID).OK() }
