package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// memberTime is how long one of several jobs may hold up the others before it is taken as it is.
const memberTime = time.Second

// ResolveJobs turns the value of --job into jobs, the head's first. An allocation stands for its jobs that are
// ready, or while there are none, for the one that will be its head.
func ResolveJobs(ctx context.Context, sched scheduler.Scheduler, name string) ([]scheduler.JobID, error) {
	if !label.IsName(name) {
		return []scheduler.JobID{scheduler.JobID(name)}, nil
	}
	folder, cluster, err := JobsFolder(ctx, sched)
	if err != nil {
		return nil, err
	}
	var ids []scheduler.JobID
	for _, run := range label.Marked(folder, cluster, name, label.Ready) {
		if !slices.Contains(ids, run.Job) {
			ids = append(ids, run.Job)
		}
	}
	if len(ids) > 0 {
		return ids, nil
	}
	queue, err := sched.Jobs(ctx)
	if err != nil && !errors.Is(err, scheduler.ErrRejected) {
		return nil, err
	}
	if ids = label.IDs(label.Group(queue)[name]); len(ids) == 0 {
		return nil, exit.Hint(exit.Usage.Errorf("%q is neither a job id nor an allocation of yours", name),
			"'berth-alloc list' shows your allocations, and 'berth-alloc up %s' makes this one", name)
	}
	return ids[:1], nil
}

// JobsFolder returns what it takes to find a job's files.
func JobsFolder(ctx context.Context, sched scheduler.Scheduler) (folder state.Jobs, cluster string, err error) {
	if folder, err = state.JobsFolder(); err == nil {
		cluster, err = sched.Cluster(ctx)
	}
	return folder, cluster, err
}

// openOneOf opens one of the selection's jobs. Where there are several, one that has left gives no fleet and no
// error, and the nodes of one that has crashed or hangs fail only the calls to them.
func openOneOf(ctx context.Context, selection Selection, id scheduler.JobID, mode Mode) (*Fleet, error) {
	if len(selection.Jobs) <= 1 {
		return openJob(ctx, selection, id, mode)
	}
	if selection.SSHD != nil {
		f, err := openJob(ctx, selection, id, mode)
		if exit.CodeOf(err, exit.Failed) == exit.Usage { // it is no longer running
			return nil, nil
		}
		return f, err
	}
	sched := selection.Scheduler
	folder, cluster, err := JobsFolder(ctx, sched)
	if err != nil {
		return nil, err
	}
	published, ok := Published(folder, cluster, id)
	if !ok {
		return nil, nil
	}
	if err := checkVersion(published.Roster.Version); err != nil {
		return nil, err
	}
	f := selection.fromRoster(published.Roster)
	limited, cancel := context.WithTimeout(ctx, memberTime)
	defer cancel()
	if _, err := f.all[0].Connect(limited); err == nil {
		return f, nil
	}
	asking, cancel := context.WithTimeout(ctx, memberTime)
	defer cancel()
	run := published.Roster.Run
	job, err := sched.Describe(asking, id)
	over := errors.Is(err, scheduler.ErrUnknownJob) || err == nil && (job.Run != run || !label.Job{Job: job}.Started())
	if _, stillThere := Published(folder, cluster, id); over || !stillThere {
		f.Close()
		return nil, context.Cause(ctx)
	}
	return f, nil
}
