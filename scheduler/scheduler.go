// Package scheduler is what berth needs from a batch scheduler, and the backend for a machine that has none.
package scheduler

import (
	"context"
	"errors"
	"io"
	"time"
)

// Errors that every backend wraps, so that callers can tell them apart with [errors.Is].
var (
	// ErrNoJob means that this process runs outside any job.
	ErrNoJob = errors.New("not inside a job")
	// ErrUnknownJob means that the id is malformed or that the scheduler knows no such job.
	ErrUnknownJob = errors.New("no such job")
	// ErrUnavailable means that the scheduler did not answer. Trying again may help.
	ErrUnavailable = errors.New("the scheduler did not answer")
	// ErrRejected means that the scheduler answered, and refused.
	ErrRejected = errors.New("the scheduler refused")
)

// A Scheduler describes, starts and ends jobs. No method's number of queries grows with the count of nodes or jobs.
type Scheduler interface {
	// Name is the value of --scheduler that selects this backend.
	Name() string
	// Site describes the cluster that this machine belongs to.
	Site
	// Current describes the job around this process from its environment alone: the run, and each node's name,
	// CPUs and group. Outside a job it returns ErrNoJob.
	Current() (Job, error)
	// Describe asks the scheduler about one job. A job that has not started has no nodes.
	Describe(ctx context.Context, id JobID) (Job, error)
	// Status tells which runs still live. It always has an answer for each: on an error, all that it could not
	// judge are Unknown.
	Status(ctx context.Context, runs []Run) (map[Run]Status, error)
	// Launch starts one task on each of the job's nodes, with all that the job holds there.
	Launch(ctx context.Context, job Job, task Task) (Step, error)
	Queue
}

// Site holds the facts that do not depend on a job.
type Site interface {
	// Cluster is the cluster's name. Job ids are unique only within a cluster.
	Cluster(ctx context.Context) (string, error)
	// Grace is the time between SIGTERM and SIGKILL when the scheduler ends a job.
	Grace(ctx context.Context) (time.Duration, error)
	// NodeName is the scheduler's name for this machine.
	NodeName() string
	// NodeEnv is the environment for a command that a task runs on behalf of a caller elsewhere: the caller's
	// variables, with this node's job and device variables from task, and none that number or rank tasks.
	NodeEnv(caller, task []string) []string
}

// Queue submits and ends the calling user's jobs.
type Queue interface {
	// CheckOptions refuses options of the user's that would undo a [Submission]'s other fields, or make it
	// anything but one job on this cluster. It asks the scheduler nothing.
	CheckOptions(options []string) error
	// Submit queues a script. A refusal wraps ErrRejected and gives the scheduler's reason.
	Submit(ctx context.Context, submission Submission) (JobID, error)
	// Jobs lists the calling user's jobs that are not over. Their nodes have names only.
	Jobs(ctx context.Context) ([]Job, error)
	// Requeue ends the job's current run and queues it again.
	Requeue(ctx context.Context, job Job) error
	// Shrink gives back all of a running job's nodes but these, which must include the one that runs its script.
	Shrink(ctx context.Context, id JobID, keep []string) error
	// Cancel ends jobs, given by [Job.Handle] or as Submit returned them. A job that is already over is no error.
	Cancel(ctx context.Context, ids ...JobID) error
}

// GroupVariable tells a task its [Node.Group], because two components of a job can share a node. Unset means 0.
const GroupVariable = "BERTH_NODE_GROUP"

// A Task is the program that [Scheduler.Launch] starts.
type Task struct {
	// Argv begins with an absolute path that is valid on every node.
	Argv []string
	// Nodes limits the launch to some of the job's nodes. Empty means all.
	Nodes []string
	// Options go to the scheduler's launcher as they are.
	Options []string
	// StartWithin bounds the wait for the scheduler to make room.
	StartWithin time.Duration
}

// A Step is a set of running tasks. It outlives the process that launched it.
type Step interface {
	// Stdin reaches every task. They read end-of-file when it is closed or this process ends.
	Stdin() io.WriteCloser
	// Stdout carries all tasks' output, and ends when they have. Lines of up to 1,000 bytes arrive whole.
	Stdout() io.Reader
	// Failed is closed once any part of the step has ended, so that no more tasks will come from it.
	Failed() <-chan struct{}
	// Done is closed once the whole step has ended.
	Done() <-chan struct{}
	// Messages returns what the launcher and the tasks wrote to stderr.
	Messages() string
	// Refusals gives the reason for each node on which, by the launcher's word so far, the task failed.
	Refusals() map[string]string
	// Launchers are the ids of the processes on this machine that have been started for the step.
	Launchers() []int
	// Kill ends the tasks with no chance to clean up.
	Kill()
}

// LogName is the name of a submitted job's log.
func LogName(id JobID) string { return string(id) + ".log" }

// A Submission is a batch job to queue.
type Submission struct {
	Name string
	// Tag comes back in [Job.Tag], so that a job can be found when its id was never recorded.
	Tag string
	// Script is for /bin/sh.
	Script string
	Nodes  int
	// Copies above 1 makes that many jobs, which start and end apart and may share nodes.
	Copies int
	// Avoid names nodes that the job must not get.
	Avoid []string
	// LogDir holds each job's output, in the file that [LogName] gives.
	LogDir string
	// Options go to the scheduler's submit command as they are.
	Options []string
}
