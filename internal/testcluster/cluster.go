// Package testcluster drives the Slurm cluster of scripts/cluster from end-to-end tests.
//
// The tests run when LAB names a cluster that is up and has berth installed; scripts/test sees to that.
package testcluster

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because the tests share few CPUs, and only a failure waits it out.
const Patience = 4 * time.Minute

// Nodes are the cluster's compute nodes.
var Nodes = []string{"n01", "n02", "n03", "n04"}

// A Cluster is the running test cluster, as one test sees it.
type Cluster struct {
	t *testing.T
	// Dir is the cluster's folder. Its "home" and "scratch" are /home and /scratch inside.
	Dir string
}

// Use skips the test if there is no cluster. When the test ends, so do all jobs.
func Use(t *testing.T) *Cluster {
	t.Helper()
	c := &Cluster{t, os.Getenv("LAB")}
	if c.Dir == "" {
		t.Skip("the end-to-end tier needs the test cluster; run scripts/test as root")
	}
	t.Cleanup(func() {
		c.On("login", "scancel --quiet --user=alice; scancel --quiet --user=bob").OK()
		c.Eventually("the queue to empty", func() bool { return c.On("login", "squeue -ah").Stdout == "" })
		// The host keys that "authorize" pins outlast jobs, and would be known to the next test.
		c.On("login", "rm -rf /home/*/.local/state/berth/ssh").OK()
	})
	return c
}

// Control runs scripts/cluster itself, as in Control("crash", "n02").
func (c *Cluster) Control(args ...string) Result {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, filepath.Join(c.Dir, "cluster"), args...)
	command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, 2*time.Second
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || err != nil && !exited {
		c.t.Fatalf("%q: %v\n%s%s", args, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{c.t, args[len(args)-1], command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// On runs a bash script as root on a node or on "login".
func (c *Cluster) On(node, script string) Result {
	c.t.Helper()
	return c.Control("on", node, "bash", "-c", script)
}

// Crash ends every process of a node, and boots it again when the test ends.
func (c *Cluster) Crash(node string) {
	c.t.Helper()
	c.Control("crash", node).OK()
	c.t.Cleanup(func() {
		c.On("login", "scancel --quiet --user=alice; scancel --quiet --user=bob; "+
			"scontrol update NodeName="+node+" State=DOWN Reason=crashed").OK()
		c.Control("boot", node).OK()
	})
}

// RestartController stops the controller for a while. It returns before the nodes have registered again.
func (c *Cluster) RestartController(pause time.Duration) {
	c.t.Helper()
	c.On("login", "scontrol shutdown slurmctld").OK()
	c.Eventually("the controller to stop", func() bool { return c.On("login", "pgrep -x slurmctld").Code != 0 })
	time.Sleep(pause)
	c.On("login", "slurmctld </dev/null >/dev/null 2>&1").OK()
}

// Eventually waits for a condition.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Leftovers lists what users' jobs have left: processes and temporary files on the nodes, and jobs' state folders.
func (c *Cluster) Leftovers() string {
	c.t.Helper()
	found := c.On("login", "find /home/*/.local/state/berth/jobs -mindepth 1 2>/dev/null").Stdout
	for _, node := range Nodes {
		found += c.On(node, "ps -o user=,args= -u alice,bob; find /tmp /dev/shm /var/tmp -maxdepth 1 "+
			`\( -name 'berth*' -o -name 'ray*' \) \( -user alice -o -user bob \)`).Stdout
	}
	return found
}

// A Result is how a command or a job ended.
type Result struct {
	t      *testing.T
	what   string
	Code   int
	Stdout string
	Stderr string
}

// OK stops the test unless the exit code is 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits stops the test unless the exit code is want.
func (r Result) Exits(want int) Result {
	r.t.Helper()
	if r.Code != want {
		r.t.Fatalf("%s\nexited %d, want %d\n%s%s", r.what, r.Code, want, r.Stdout, r.Stderr)
	}
	return r
}

// Says fails the test unless each part is on stdout or stderr.
func (r Result) Says(parts ...string) Result {
	r.t.Helper()
	return r.check(parts, true, "lacks")
}

// Omits fails the test if any part is on stdout or stderr.
func (r Result) Omits(parts ...string) Result {
	r.t.Helper()
	return r.check(parts, false, "has")
}

func (r Result) check(parts []string, want bool, fault string) Result {
	r.t.Helper()
	for _, part := range parts {
		if strings.Contains(r.Stdout+r.Stderr, part) != want {
			r.t.Errorf("%s\noutput %s %q:\n%s%s", r.what, fault, part, r.Stdout, r.Stderr)
		}
	}
	return r
}
