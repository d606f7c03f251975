package alloc

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const (
	// A job announces itself in the state folder, so the controller is needed only for news of one that waits or fails.
	markPause = 100 * time.Millisecond
	// silenceTime is how long running jobs may take to get ready. It is above the agents' own time to start.
	silenceTime = 2 * time.Minute
	logLines    = 5
)

var waitingLooks = backoff{first: time.Second, longest: 30 * time.Second}

// await returns when the minimum is ready for commands.
func (r *raising) await(ctx context.Context) error {
	looks := waitingLooks
	looks.asked()
	var told string
	var startedAt time.Time
	for marked := r.marked(label.Ready); ; {
		ready := label.Those(r.known, func(job label.Job) bool { return slices.Contains(marked, job.Run) })
		switch {
		case len(nodeNames(ready)) >= r.plan.MinNodes:
			return nil
		case size(r.known) < r.plan.MinNodes:
			return r.explain("lost a job before it had " + text.Count(r.plan.MinNodes, "node"))
		case len(nodeNames(r.known)) < r.plan.MinNodes:
			startedAt = time.Time{}
		case startedAt.IsZero():
			startedAt = time.Now()
		case time.Since(startedAt) > silenceTime:
			return r.explain(fmt.Sprintf("has its nodes, but they did not get ready within %v", silenceTime))
		}
		news := "the nodes are getting ready"
		if waiting := label.Those(r.known, label.Job.Waiting); len(waiting) > 0 {
			news = describeWait(waiting[0])
		}
		// Most jobs on a free cluster have started by the second look.
		if news != told && looks.pause > looks.first {
			r.logf("%s", news)
			told = news
		}
		if !sleep(ctx, markPause) {
			return fmt.Errorf("gave up on the allocation %s (%w) while %s", r.name, context.Cause(ctx), news)
		}
		if now := r.marked(label.Ready); looks.due() || !slices.Equal(now, marked) {
			looks.asked()
			marked = now
			if jobs, err := r.jobs(ctx); err == nil {
				r.known = jobs
			} else if ctx.Err() == nil {
				r.logf("still waiting: %v", err)
			}
		}
	}
}

func describeWait(job label.Job) string {
	news := fmt.Sprintf("job %s waits for %s (%s)", job.ID(), text.Count(job.NodeCount, "node"), job.Reason)
	if !job.Start.IsZero() {
		news += ", expected to start at " + job.Start.Format(time.DateTime)
	}
	return news
}

// explain adds the end of the job's own log.
func (r *raising) explain(what string) error {
	content, err := os.ReadFile(r.logPath(r.submitted))
	if err != nil && r.submitted != "" {
		return exit.Hint(fmt.Errorf("the allocation %s %s, and it has no log", r.name, what),
			"unless somebody cancelled it, check that the compute nodes share %s (BERTH_STATE_DIR)", r.root())
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	if tail := strings.Join(lines[max(len(lines)-logLines, 0):], "\n  "); tail != "" {
		what += ":\n  " + tail
	}
	return fmt.Errorf("the allocation %s %s", r.name, what)
}

// show tells what the command has left.
func (r *raising) show(c *cli.Context) error {
	if c.Flags.Bool("json") {
		return cli.PrintJSON(r.summarize(c, r.known))
	}
	if names := nodeNames(r.known); len(names) >= r.plan.MinNodes {
		r.logf("%s has %s: %s", r.name, text.Count(len(names), "node"), hostlist.Fold(names))
	}
	if len(nodeNames(r.known)) < r.plan.MaxNodes {
		r.logf("%s grows to %s as they are granted; see 'berth-alloc list'", r.name, text.Count(r.plan.MaxNodes, "node"))
	}
	return nil
}
