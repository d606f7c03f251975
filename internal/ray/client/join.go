package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

// Join lends the surrounding job's nodes to another job's cluster, until either ends.
func Join(c *cli.Context) error {
	if len(c.Operands) != 1 || len(c.Passed) > 0 {
		return c.Usagef("name one job, whose Ray cluster this job's nodes are to join")
	}
	w, err := wish(c)
	if err != nil {
		return err
	}
	own, err := fleet.OpenSelected(c, fleet.Shared)
	if err != nil {
		return err
	}
	defer own.Close()
	if len(own.Rosters) != 1 {
		return c.Usagef("only a single job can join another")
	}
	theirs, err := awaitCluster(c, c.Operands[0], own.Rosters[0].Run.Job)
	if err != nil {
		return err
	}
	defer theirs.Close()
	err = Lend(c, theirs.Nodes[0], ray.Loan{Roster: own.Rosters[0], Caller: w.Caller, Given: w.Given}, func() {
		c.Logf("lent %s to the Ray cluster of job %s", text.Count(len(own.Nodes), "node"), c.Operands[0])
	})
	switch {
	case err == nil || c.Err() != nil || isNotRunning(err):
		c.Logf("this job's nodes have left the Ray cluster")
		return nil
	case exit.CodeOf(err, exit.Failed) == exit.Usage:
		return err
	}
	return exit.Internal.Wrap(err)
}

// Lend offers a job's nodes to the supervisor on a head. It calls accepted once Ray runs on them, or at once for a
// standing loan that finds no cluster, and returns when the loan is over.
func Lend(ctx context.Context, head *fleet.Node, loan ray.Loan, accepted func()) error {
	session, err := fleet.Start(ctx, head, ray.Lend, loan, nil)
	for err == nil {
		if _, err = session.Next(); err == nil {
			accepted()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// awaitCluster waits for a job that may still be queued or starting Ray, and asks less and less often.
func awaitCluster(c *cli.Context, name string, own scheduler.JobID) (*fleet.Fleet, error) {
	const longestPause = 10 * time.Second
	deadline := time.Now().Add(c.Duration("wait"))
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		theirs, err := openCluster(c, name, own)
		if err == nil || !isNotRunning(err) {
			return theirs, err
		}
		if time.Now().After(deadline) {
			return nil, exit.Hint(exit.Internal.Errorf("job %s has no Ray cluster up", name), "start one there, or pass a longer --wait")
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-c.Done():
			return nil, context.Cause(c)
		}
	}
}

func openCluster(c *cli.Context, name string, own scheduler.JobID) (*fleet.Fleet, error) {
	jobs, err := fleet.ResolveJobs(c, c.Scheduler, name)
	if err != nil {
		return nil, err
	}
	theirs, err := fleet.Open(c, fleet.Selection{Scheduler: c.Scheduler, Jobs: jobs[:1]}, fleet.Existing)
	if err != nil {
		if job, unknown := c.Scheduler.Describe(c, jobs[0]); unknown == nil && job.Phase == scheduler.Pending {
			return nil, ray.NotRunning
		}
		return nil, err
	}
	if theirs.Nodes[0].Run.Job == own {
		err = c.Usagef("a job cannot join itself")
	} else {
		_, err = fleet.Call(c, theirs.Nodes[0], ray.Describe, false)
	}
	if err != nil {
		theirs.Close()
		return nil, err
	}
	return theirs, nil
}
