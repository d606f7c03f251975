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
	// silenceTime is how long running jobs may take to get ready. It is above the agents' own time to start.
	silenceTime = 2 * time.Minute
	logLines    = 5
)

// A job announces itself in the state folder, so the controller is needed only for news of one that waits or fails.
var waitingLooks = backoff{first: 2 * time.Second, longest: 30 * time.Second}

// ready lists the nodes that commands can use, by the state folder alone. It goes by the jobs that the scheduler
// has confirmed, because a killed job leaves its mark, and counts the marks of others.
func (r *raising) ready() (nodes []string, strangers int) {
	for _, run := range r.marked(label.Ready) {
		if !slices.ContainsFunc(r.known, func(job label.Job) bool { return job.Run == run && job.Live() }) {
			strangers++
		} else if p, ok := r.published(run); ok {
			for _, member := range p.Roster.Members {
				if member.Failure == "" {
					nodes = append(nodes, member.Name)
				}
			}
		}
	}
	return nodes, strangers
}

// await returns when the minimum is ready for commands.
func (r *raising) await(ctx context.Context) error {
	var told string
	var startedAt time.Time
	for looks, looked := waitingLooks, false; ; looked = true {
		nodes, strangers := r.ready()
		switch {
		case len(nodes) >= r.plan.MinNodes:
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
		if news != told && looked {
			r.logf("%s", news)
			told = news
		}
		before := strangers
		looks.waitFor(ctx, func() bool {
			nodes, strangers = r.ready()
			return len(nodes) >= r.plan.MinNodes || strangers > before
		})
		if len(nodes) >= r.plan.MinNodes {
			return nil
		}
		if err := r.look(ctx); ctx.Err() != nil {
			return fmt.Errorf("gave up on the allocation %s (%w) while %s", r.name, context.Cause(ctx), news)
		} else if err != nil {
			r.logf("still waiting: %v", err)
		}
	}
}

func describeWait(job label.Job) string {
	news := fmt.Sprintf("job %s waits for %s (%s)", job.Handle, text.Count(job.NodeCount, "node"), job.Reason)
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
	names, _ := r.ready()
	if len(names) >= r.plan.MinNodes {
		r.logf("%s has %s: %s", r.name, text.Count(len(names), "node"), hostlist.Fold(names))
	}
	if len(names) < r.plan.MaxNodes {
		r.logf("%s will have %s once the queue allows; see 'berth-alloc list'", r.name, text.Count(r.plan.MaxNodes, "node"))
	}
	return nil
}
