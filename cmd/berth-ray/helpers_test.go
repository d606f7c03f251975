package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

const examples = "../../scripts/examples/"

// The dashboard is most of Ray's start, so the tests that are not about it go without.
const (
	small = "-c2 --mem=1500M "
	quick = "berth-ray run --no-dashboard "
)

// onNode is Python that defines on(name, function): run the function as a task on that node.
const onNode = `
import os, ray, signal, sys, time
ray.init()
def on(name, function):
    return ray.get(ray.remote(function).options(num_cpus=0, max_retries=0, label_selector={"berth/node": name}).remote())
`

// awaitClean waits because a job's last processes may outlive its place in the queue by a moment.
func awaitClean(t *testing.T, cluster *testcluster.Cluster, users ...*testcluster.User) {
	t.Helper()
	left := cluster.Leftovers()
	defer func() {
		if left != "" {
			t.Errorf("left behind:\n%s", left)
		}
	}()
	cluster.Eventually("the nodes to be clean", func() bool {
		if left != "" {
			left = cluster.Leftovers()
		}
		return left == ""
	})
	for _, user := range users {
		if entries := decode[struct{ Entries []json.RawMessage }](t, user.Run("berth-head list --json").OK().Stdout).Entries; len(entries) > 0 {
			t.Errorf("the registry still has %s", entries)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func once(t *testing.T, log, part string) {
	t.Helper()
	if count := strings.Count(log, part); count != 1 {
		t.Errorf("%q is in the log %d times, want once:\n%s", part, count, log)
	}
}

// sleeper starts a job that only holds its nodes, for commands from the login node.
func sleeper(user *testcluster.User, options string) *testcluster.Job {
	return user.Submit(options, "echo running; sleep infinity").Await("running")
}

// withoutRay gives a user's scripts a stand-in for Ray that is up at once, for tests of berth's own doings. It
// returns the lines that begin such a script.
func withoutRay(user *testcluster.User) string {
	user.Write("instant/ray", "#!/bin/sh\necho 'ray, version 2.54.0'\n[ $1 = start ] && echo 'Ray runtime started.' && exec sleep infinity")
	return "PATH=$PWD/instant:$PATH; export BERTH_NO_DASHBOARD=true; mkfifo ready\n"
}
