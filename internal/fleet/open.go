package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// ErrNoAgents is Open's answer under [Existing] when the job has no published agents.
var ErrNoAgents = errors.New("the job has no agents up")

// A Mode says what Open does when a job has no published agents.
type Mode int

const (
	// Private starts agents for this command alone.
	Private Mode = iota
	// Shared starts agents on all of the job's nodes and publishes them.
	Shared
	// Existing starts nothing.
	Existing
)

// A Selection says which nodes a command is for.
type Selection struct {
	Scheduler scheduler.Scheduler
	// Jobs begins with the head's job. Empty means the surrounding job.
	Jobs []scheduler.JobID
	// Nodes is a subset by name. Empty means all.
	Nodes    []string
	HeadOnly bool
	// LaunchOptions go to the scheduler's launcher.
	LaunchOptions []string
	// PickHead chooses the head when the caller is on none of the job's nodes. By default the registry does.
	PickHead func(scheduler.Job) string
	// Registry is the value of --registry.
	Registry string
	// SSHD, if set, reaches the nodes through the system's sshd. No agents are started then, whatever the mode.
	SSHD *SSHD
	// Logf, if set, takes warnings.
	Logf func(format string, args ...any)
}

// Open returns the selected nodes. Calls to them may begin at once; each waits for its own node.
func Open(ctx context.Context, selection Selection, mode Mode) (*Fleet, error) {
	if selection.SSHD != nil && len(selection.SSHD.Hosts) > 0 {
		return openHosts(selection).narrow(selection)
	}
	ids := selection.Jobs
	if len(ids) == 0 {
		here, err := selection.Scheduler.Current()
		if err != nil {
			return nil, exit.Hint(err, "run this inside a job (sbatch or salloc), name one with --job, "+
				"or use this machine alone with --scheduler local")
		}
		ids = []scheduler.JobID{here.Job}
	}
	perJob := selection
	if mode != Private || len(ids) > 1 {
		perJob.Nodes, perJob.HeadOnly = nil, false
	}
	fleets, errs := make([]*Fleet, len(ids)), make([]error, len(ids))
	var opening sync.WaitGroup
	for i, id := range ids {
		opening.Go(func() { fleets[i], errs[i] = openOneOf(ctx, perJob, id, mode) })
	}
	opening.Wait()
	err := errors.Join(errs...)
	if fleets = slices.DeleteFunc(fleets, func(f *Fleet) bool { return f == nil }); len(fleets) == 0 {
		return nil, cmp.Or(err, ErrNoAgents)
	}
	f := fleets[0]
	for _, other := range fleets[1:] {
		f.merge(other)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f.narrow(selection)
}

func (f *Fleet) narrow(selection Selection) (_ *Fleet, err error) {
	if f.Nodes, err = choose(f.all, func(node *Node) string { return node.Name }, selection); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func openJob(ctx context.Context, selection Selection, id scheduler.JobID, mode Mode) (*Fleet, error) {
	if selection.SSHD != nil {
		return openJobThroughSSHD(ctx, selection, id)
	}
	sched := selection.Scheduler
	folder, cluster, err := JobsFolder(ctx, sched)
	if err != nil {
		return nil, err
	}
	var job scheduler.Job
	// Each round ends with a fleet, or with the news that another command has just published one.
	const rounds = 5
	for range rounds {
		found, generation, err := find(ctx, selection, folder, cluster, id)
		if found != nil || err != nil {
			return found, err
		}
		if job.Job == "" {
			if job, err = describeRunning(ctx, sched, id); err != nil {
				return nil, err
			}
		}
		if job.Job != id { // another name for the job, such as an array task's
			id = job.Job
			continue
		}
		if mode == Existing {
			return nil, ErrNoAgents
		}
		f, err := launchJob(ctx, selection, job, mode, remote.Publication{Folder: folder, Generation: generation + 1})
		if !errors.Is(err, lostRace) {
			return f, err
		}
	}
	return nil, exit.Hint(fmt.Errorf("%v has agents that this machine cannot find in %s", job.Run, folder),
		"set BERTH_STATE_DIR to a folder that this machine and the job's nodes share")
}

func describeRunning(ctx context.Context, sched scheduler.Scheduler, id scheduler.JobID) (scheduler.Job, error) {
	job, err := sched.Describe(ctx, id)
	here, _ := sched.Current() // in a container's user namespace, only the job knows who the user is
	switch {
	case err != nil:
		return job, err
	case job.UID != os.Getuid() && job.Run != here.Run:
		return job, exit.Usage.Errorf("job %s belongs to another user", id)
	case job.Phase == scheduler.Suspended && job.Run == here.Run: // it has been resumed since, or this could not run
	case job.Phase != scheduler.Running || len(job.Nodes) == 0:
		return job, exit.Usage.Errorf("job %s is not running: it is %s", id, job.State)
	}
	return job, nil
}

func launchJob(ctx context.Context, selection Selection, job scheduler.Job, mode Mode, publication remote.Publication) (*Fleet, error) {
	nodes := headFirst(ctx, job, selection)
	if mode == Private { // what is published serves the job as it now is
		nodes = append(nodes, lostNodes(selection, job)...)
	}
	nodes, err := choose(nodes, func(node scheduler.Node) string { return node.Name }, selection)
	if err != nil {
		return nil, err
	}
	agent, err := AgentPath()
	if err != nil {
		return nil, err
	}
	l, err := start(selection.Scheduler, job, nodes, scheduler.Task{
		Argv: []string{agent, "serve", selection.Scheduler.Name()}, Options: selection.LaunchOptions, StartWithin: launchTime,
	}, newSeed())
	if err != nil {
		return nil, err
	}
	var sweeping sync.WaitGroup
	sweeping.Go(func() { publication.Folder.Sweep(ctx, selection.Scheduler, job.Run) })
	l.closers = append(l.closers, sweeping.Wait, func() {
		if step := l.latest.Load(); step != nil && (mode == Shared || inJob(selection.Scheduler)) {
			awaitEnd((*step).Done(), func() bool {
				return len(l.Rosters) > 0 && generationOf(newest(publication.Folder, job.Cluster, job.Job)) > 0
			})
		}
	})
	if mode == Private {
		return l.Fleet, nil
	}
	if publication.Roster, err = l.roster(ctx); err == nil {
		if _, err = Call(ctx, l.all[0], remote.Lead, publication); err != nil {
			err = fmt.Errorf("%s: %w", l.all[0].Name, err)
		}
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	l.Rosters, l.awaited = []remote.Roster{publication.Roster}, true
	return l.Fleet, nil
}
