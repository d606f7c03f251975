// Package alloc is berth-alloc: named allocations that grow, shrink and end by themselves.
//
// An allocation is the user's jobs that carry its label. "up" submits the minimum and writes a plan. Each job has a
// holder, which keeps that job's agents up: first its batch script, and if that node crashes, a successor on another.
// The holder of the oldest job, the head's, is also the keeper: it alone submits the jobs above the minimum and gives
// idle nodes back. If that whole job is lost, the next takes over.
package alloc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// An allocation is a name on this cluster. It need not have jobs.
type allocation struct {
	name    string
	cluster string
	sched   scheduler.Scheduler
	folder  state.Jobs
	// program is berth-alloc's own path.
	program string
	logf    func(format string, args ...any)
}

// named returns the allocation that the command's one operand names.
func named(c *cli.Context) (*allocation, error) {
	if len(c.Operands) != 1 {
		return nil, c.Usagef("name one allocation")
	}
	if !label.IsName(c.Operands[0]) {
		return nil, exit.Hint(exit.Usage.Errorf("bad name %.80q", c.Operands[0]), label.NameRule)
	}
	return open(c, c.Operands[0])
}

func open(c *cli.Context, name string) (*allocation, error) {
	if err := c.Scheduler.CheckOptions(nil); err != nil {
		return nil, exit.Hint(exit.Usage.Wrap(err), "allocations need a cluster with Slurm")
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, cluster, err := fleet.JobsFolder(c, c.Scheduler)
	return &allocation{name, cluster, c.Scheduler, folder, program, c.Logf}, err
}

// report logs a failure that the work goes on after.
func (a *allocation) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		a.logf("%v", err)
	}
}

func (a *allocation) holdCommand() []string {
	return []string{a.program, activity.HoldVerb, "--scheduler=" + a.sched.Name(), a.name}
}

// jobs asks the scheduler once.
func (a *allocation) jobs(ctx context.Context) ([]label.Job, error) {
	queue, err := a.sched.Jobs(ctx)
	return label.Group(queue)[a.name], err
}

func (a *allocation) marked(kind label.Kind) []scheduler.Run {
	return label.Marked(a.folder, a.cluster, a.name, kind)
}

// sweep removes what killed jobs have left in the state folder. It asks nothing if the queue accounts for every file.
func (a *allocation) sweep(ctx context.Context, queue []scheduler.Job) {
	running := map[scheduler.Run]bool{}
	for _, job := range queue {
		running[job.Run] = job.Phase == scheduler.Running
	}
	if slices.ContainsFunc(a.folder.List(), func(file state.File) bool { return !running[file.Run] }) {
		a.folder.Sweep(ctx, a.sched, scheduler.Run{})
	}
}

func (a *allocation) logPath(id scheduler.JobID) string {
	return filepath.Join(a.dir(), scheduler.LogName(id))
}

// submit queues the minimum as one job, so that nobody pays for a part of it while the rest waits. Other nodes are
// a job each, so that each can start and end by itself. None gets a node that the others have.
func (a *allocation) submit(ctx context.Context, p plan, slot label.Slot, nodes int, others []label.Job) (scheduler.JobID, error) {
	copies := 1
	if slot == label.Extra {
		nodes, copies = 1, nodes
	}
	// The script needs nothing from the environment, which the user's options may hold back.
	script := fmt.Sprintf("BERTH_STATE_DIR=%s exec %s", shellescape.Quote(filepath.Dir(string(a.folder))),
		shellescape.QuoteCommand(a.holdCommand()))
	return a.sched.Submit(ctx, scheduler.Submission{
		Name: a.name, Tag: label.Tag(a.name, slot), Script: script, Nodes: nodes, Copies: copies,
		Avoid: nodeNames(others), LogDir: a.dir(), Options: p.Options,
	})
}

// nodeNames lists the nodes of the jobs that have started.
func nodeNames(jobs []label.Job) (names []string) {
	for _, job := range label.Those(jobs, label.Job.Started) {
		names = append(names, job.NodeNames()...)
	}
	return names
}

// size counts the nodes that the jobs have or wait for.
func size(jobs []label.Job) (nodes int) {
	for _, job := range jobs {
		if job.Started() {
			nodes += len(job.Nodes)
		} else if job.Waiting() {
			nodes += job.NodeCount
		}
	}
	return nodes
}
