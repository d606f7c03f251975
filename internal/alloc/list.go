package alloc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A summary is one allocation. What is not known is null.
type summary struct {
	Name string `json:"name"`
	// State is "up", "pending" or "ending".
	State       string   `json:"state"`
	MinNodes    *int     `json:"min_nodes"`
	MaxNodes    *int     `json:"max_nodes"`
	IdleTimeout *int     `json:"idle_timeout_seconds"`
	EndWhenIdle *bool    `json:"end_when_idle"`
	Head        *string  `json:"head"`
	Nodes       []string `json:"nodes"`
	PendingJobs int      `json:"pending_jobs"`
	// TimeLeft is the head's, with which the allocation ends.
	TimeLeft *int `json:"time_left_seconds"`
	// Idle is that of the node that was busy last.
	Idle *int         `json:"idle_seconds"`
	Jobs []jobSummary `json:"jobs"`
	Logs string       `json:"logs"`
}

type jobSummary struct {
	ID scheduler.JobID `json:"id"`
	// RawID differs from ID for an array's task, and is shared by those that are pending.
	RawID     scheduler.JobID `json:"raw_id"`
	State     string          `json:"state"`
	Reason    string          `json:"reason"`
	NodeCount int             `json:"node_count"`
	// Start is expected while the job is pending.
	Start    *time.Time    `json:"start"`
	TimeLeft *int          `json:"time_left_seconds"`
	Nodes    []nodeSummary `json:"nodes"`
}

type nodeSummary struct {
	Name     string          `json:"name"`
	Idle     *int            `json:"idle_seconds"`
	LastBusy *activity.Cause `json:"last_busy_with"`
}

func seconds(d time.Duration) *int { return new(int(max(d, 0).Seconds())) }

func (a *allocation) summarize(ctx context.Context, jobs []label.Job) summary {
	s := summary{Name: a.name, State: "ending", Nodes: []string{}, Jobs: []jobSummary{}, Logs: a.dir()}
	if p, err := a.readPlan(); err == nil {
		s.MinNodes, s.MaxNodes, s.IdleTimeout, s.EndWhenIdle = &p.MinNodes, &p.MaxNodes, seconds(p.IdleTimeout), &p.EndWhenIdle
	}
	holdings := a.survey(ctx, jobs, false)
	for _, job := range jobs {
		j := jobSummary{ID: job.Handle, RawID: job.ID(), State: job.State, Reason: job.Reason, NodeCount: job.NodeCount, Nodes: []nodeSummary{}}
		if !job.Start.IsZero() {
			j.Start = &job.Start
		}
		if job.Started() && !job.End.IsZero() {
			j.TimeLeft = seconds(time.Until(job.End))
		}
		if job.Waiting() {
			s.State, s.PendingJobs = "pending", s.PendingJobs+1
		}
		for _, h := range holdings {
			if h.job.ID() == job.ID() {
				j.Nodes = append(j.Nodes, s.add(h))
			}
		}
		s.Jobs = append(s.Jobs, j)
	}
	if len(holdings) > 0 {
		s.State, s.Head, s.TimeLeft = "up", &holdings[0].node, s.Jobs[0].TimeLeft
	}
	return s
}

func (s *summary) add(h holding) nodeSummary {
	if !slices.Contains(s.Nodes, h.node) {
		s.Nodes = append(s.Nodes, h.node)
	}
	if !h.answered {
		return nodeSummary{Name: h.node}
	}
	if idle := seconds(h.Idle); s.Idle == nil || *idle < *s.Idle {
		s.Idle = idle
	}
	return nodeSummary{h.node, seconds(h.Idle), &h.Cause}
}

// List shows the user's allocations.
func List(c *cli.Context) error {
	site, err := open(c, "")
	if err != nil {
		return err
	}
	queue, err := c.Scheduler.Jobs(c)
	if err != nil {
		return err
	}
	groups := label.Group(queue)
	site.sweep(c, queue)
	site.sweepFolders(groups)
	names := slices.Sorted(maps.Keys(groups))
	summaries := make([]summary, len(names))
	var surveying sync.WaitGroup
	for i, name := range names {
		a := *site
		a.name = name
		surveying.Go(func() { summaries[i] = a.summarize(c, groups[name]) })
	}
	surveying.Wait()
	if c.Flags.Bool("json") {
		return cli.PrintJSON(summaries)
	}
	rows := make([][]string, len(summaries))
	for i, s := range summaries {
		rows[i] = s.row()
	}
	return cli.PrintTable([]string{"NAME", "STATE", "NODES", "MIN-MAX", "NODELIST", "JOBS", "TIME LEFT", "IDLE", "PENDING"}, rows)
}

func (s summary) row() []string {
	bounds := "-"
	if s.MinNodes != nil {
		bounds = fmt.Sprintf("%d-%d", *s.MinNodes, *s.MaxNodes)
	}
	var started, pending []string
	for _, job := range s.Jobs {
		if len(job.Nodes) > 0 {
			started = append(started, string(job.ID))
		} else if len(pending) < s.PendingJobs {
			pending = append(pending, string(job.ID))
		}
	}
	waits := "-"
	if len(pending) > 0 {
		waits = fmt.Sprintf("%s (%s)", someOf(pending), s.Jobs[len(started)].Reason)
	}
	return []string{
		s.Name, s.State, fmt.Sprint(len(s.Nodes)), bounds, cmp.Or(hostlist.Fold(s.Nodes), "-"),
		cmp.Or(someOf(started), "-"), span(s.TimeLeft), span(s.Idle), waits,
	}
}

// someOf keeps a large allocation's row short.
func someOf(ids []string) string {
	const shown = 3
	if len(ids) <= shown+1 {
		return strings.Join(ids, ",")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ","), len(ids)-shown)
}

func span(seconds *int) string {
	if seconds == nil {
		return "-"
	}
	return (time.Duration(*seconds) * time.Second).String()
}
