// Package slurm is the [scheduler.Scheduler] for Slurm 20.11 and later. It works through Slurm's own commands.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// queryTimeout is above Slurm's own MessageTimeout of 10 s. A rate-limited command would retry without end.
const queryTimeout = 20 * time.Second

// Scheduler talks to the cluster that this machine's Slurm commands belong to. The zero value is ready to use.
type Scheduler struct{}

var _ scheduler.Scheduler = Scheduler{}

// Installed reports whether this machine has Slurm's commands, or this process is in a Slurm job.
func Installed() bool {
	_, err := exec.LookPath("squeue")
	return err == nil || os.Getenv("SLURM_JOB_ID") != ""
}

// Name returns "slurm".
func (Scheduler) Name() string { return "slurm" }

// NodeName returns Slurm's name for this machine inside a job, and its short host name elsewhere.
func (Scheduler) NodeName() string {
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	return cmp.Or(os.Getenv("SLURMD_NODENAME"), short)
}

// Cluster asks the controller only when neither the environment nor slurm.conf has the name.
func (Scheduler) Cluster(ctx context.Context) (string, error) {
	if name := os.Getenv("SLURM_CLUSTER_NAME"); name != "" {
		return name, nil
	}
	conf, _ := os.ReadFile(cmp.Or(os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf"))
	if name, ok := parameter(string(conf), "ClusterName"); ok {
		return strings.ToLower(name), nil // as Slurm does
	}
	return configured(ctx, "ClusterName")
}

// Grace returns KillWait.
func (Scheduler) Grace(ctx context.Context) (time.Duration, error) {
	value, err := configured(ctx, "KillWait")
	if err != nil {
		return 0, err
	}
	seconds, err := strconv.Atoi(value)
	if err != nil {
		return 0, fmt.Errorf("read KillWait: %w", err)
	}
	return time.Duration(seconds) * time.Second, nil
}

func configured(ctx context.Context, name string) (string, error) {
	config, err := query(ctx, "scontrol", "show", "config")
	if err != nil {
		return "", err
	}
	value, ok := parameter(config, name)
	if !ok {
		return "", fmt.Errorf("%w: scontrol show config has no %s", scheduler.ErrUnavailable, name)
	}
	return value, nil
}

func parameter(config, name string) (string, bool) {
	match := regexp.MustCompile(`(?im)^[ \t]*` + name + `[ \t]*=[ \t]*"?([^\s#"]+)`).FindStringSubmatch(config)
	if match == nil {
		return "", false
	}
	return match[1], true
}

// query runs a command that asks the controller something, free of the variables that would change its answer.
func query(ctx context.Context, name string, args ...string) (string, error) {
	env := withoutPrefixes(os.Environ(), "SQUEUE_", "SCONTROL_", "SCANCEL_", "SLURM_CLUSTERS=", "SLURM_DEBUG")
	return run(ctx, append(env, "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0"), name, args...)
}

func run(ctx context.Context, env []string, name string, args ...string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(limited, name, args...)
	command.Env, command.Stderr, command.WaitDelay = env, &stderr, time.Second
	// A Ctrl-C is for the caller, which may need this very answer to clean up.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := command.Output()
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil && strings.Contains(stderr.String(), "slurm_load_jobs error"):
		// squeue has been seen to exit 0 after a time-out. Its empty list would mean that every job has ended.
		return "", fmt.Errorf("%w: %s", scheduler.ErrUnavailable, strings.TrimSpace(stderr.String()))
	case err == nil:
		return string(stdout), nil
	case errors.Is(ctx.Err(), context.Canceled):
		return "", context.Cause(ctx)
	case limited.Err() != nil:
		return "", fmt.Errorf("%w: %s timed out", scheduler.ErrUnavailable, name)
	case !exited:
		return "", fmt.Errorf("run Slurm's %s: %w", name, err)
	}
	message := cmp.Or(strings.TrimSpace(stderr.String()), strings.TrimSpace(string(stdout)), err.Error())
	return "", fmt.Errorf("%w: %s: %s", classify(name, message), name, strings.TrimPrefix(message, name+": "))
}

var unreachable = regexp.MustCompile(
	`(?i)unable to contact|timed out|connect failure|connection|communication|zero bytes|standby mode|try again`)

func classify(command, message string) error {
	switch {
	case strings.Contains(message, "Invalid job id"):
		return scheduler.ErrUnknownJob
	case command == "squeue" || unreachable.MatchString(message):
		return scheduler.ErrUnavailable
	}
	return scheduler.ErrRejected
}

func withoutPrefixes(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return hasPrefix(variable, prefixes) })
}

func hasPrefix(variable string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// A job is written 7, 7_2 for an array's task, or 7+1 for a heterogeneous job's component.
var (
	jobID    = regexp.MustCompile(`^[1-9][0-9]{0,9}([_+][0-9]{1,9})?$`)
	rawJobID = regexp.MustCompile(`^[1-9][0-9]{0,9}$`)
)

func checkID(id scheduler.JobID) error {
	if !jobID.MatchString(string(id)) {
		return fmt.Errorf("%w: %q is not a job id", scheduler.ErrUnknownJob, id)
	}
	return nil
}
