package scheduler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Local treats this machine as a one-node job. A job is a login session: its id is the session leader's process
// id, so that the commands of one shell or script share a job, and it is over when that leader is.
type Local struct{}

const (
	localGrace = 30 * time.Second
	// localJobVariable keeps what a job launches in the job, although it gets a session of its own.
	localJobVariable = "BERTH_LOCAL_JOB"
)

var errNoQueue = fmt.Errorf("%w: the local scheduler has no queue", ErrRejected)

// Name returns "local".
func (Local) Name() string { return "local" }

// Cluster includes the host's name, because process ids mean nothing on another machine that shares a home.
func (l Local) Cluster(context.Context) (string, error) { return l.cluster(), nil }

func (l Local) cluster() string { return "local-" + l.NodeName() }

// Grace is the time that a program gets between SIGTERM and SIGKILL.
func (Local) Grace(context.Context) (time.Duration, error) { return localGrace, nil }

// NodeName returns the host's name.
func (Local) NodeName() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

// NodeEnv adds the job to the caller's environment, which already belongs to this machine.
func (Local) NodeEnv(caller, task []string) []string {
	env := slices.Clone(caller)
	for _, variable := range task {
		if strings.HasPrefix(variable, localJobVariable+"=") {
			env = append(env, variable)
		}
	}
	return env
}

// Current describes this process's session, or the job that launched it.
func (l Local) Current() (Job, error) {
	if session, err := strconv.Atoi(os.Getenv(localJobVariable)); err == nil && session > 0 {
		return l.job(JobID(strconv.Itoa(session))), nil
	}
	session, err := unix.Getsid(0)
	if err != nil {
		return Job{}, fmt.Errorf("find this process's session: %w", err)
	}
	// A leader outside this container's process table is reported as 0.
	return l.job(JobID(strconv.Itoa(max(session, 1)))), nil
}

func (l Local) job(id JobID) Job {
	return Job{
		Run:       Run{Cluster: l.cluster(), Job: id, UID: os.Getuid()},
		Handle:    id,
		Phase:     Running,
		State:     "running",
		Nodes:     []Node{{Name: l.NodeName(), CPUs: runtime.NumCPU(), GPUs: Unmanaged}},
		NodeCount: 1,
	}
}

// Describe returns the job of a session.
func (l Local) Describe(_ context.Context, id JobID) (Job, error) {
	if current, err := l.Current(); err == nil && current.Job == id {
		return current, nil
	}
	if !sessionLives(id) {
		return Job{}, fmt.Errorf("%w: %q", ErrUnknownJob, id)
	}
	return l.job(id), nil
}

func sessionLives(id JobID) bool {
	leader, err := strconv.Atoi(string(id))
	return err == nil && leader > 0 && !errors.Is(unix.Kill(leader, 0), unix.ESRCH)
}

// Status judges this machine's runs by whether their session leaders exist.
func (l Local) Status(_ context.Context, runs []Run) (map[Run]Status, error) {
	current, err := l.Current()
	statuses := make(map[Run]Status, len(runs))
	for _, run := range runs {
		switch {
		case run.Cluster != l.cluster():
			statuses[run] = Status{Unknown, "on another cluster"}
		case run.Job == current.Job || sessionLives(run.Job):
			statuses[run] = Status{Alive, "running"}
		default:
			statuses[run] = Status{Over, "its session has ended"}
		}
	}
	return statuses, err
}

// Launch starts the task as a child process.
func (Local) Launch(_ context.Context, job Job, task Task) (Step, error) {
	command := exec.Command(task.Argv[0], task.Argv[1:]...) //nolint:noctx // a step outlives its caller
	command.Env = append(os.Environ(), localJobVariable+"="+string(job.Job))
	return StartStep(command)
}

// CheckOptions always refuses.
func (Local) CheckOptions([]string) error { return errNoQueue }

// Shrink always refuses.
func (Local) Shrink(context.Context, JobID, []string) error { return errNoQueue }

// Submit always refuses.
func (Local) Submit(context.Context, Submission) (JobID, error) { return "", errNoQueue }

// Jobs always refuses.
func (Local) Jobs(context.Context) ([]Job, error) { return nil, errNoQueue }

// Requeue always refuses.
func (Local) Requeue(context.Context, Job) error { return errNoQueue }

// Cancel always refuses.
func (Local) Cancel(context.Context, ...JobID) error { return errNoQueue }
