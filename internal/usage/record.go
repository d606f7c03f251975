package usage

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// startPatience bounds how long a slow node keeps the command waiting, and lastPatience the wait for last samples.
	startPatience, lastPatience = 3 * time.Second, time.Second
	// timeoutGrace is what a command gets between SIGTERM and SIGKILL when its time is up.
	timeoutGrace = 5 * time.Second
)

// A Recording is one run of "berth-usage record".
type Recording struct {
	Path     string
	Interval time.Duration
	// Command is the work to record. Without one, the recording lasts for Duration, until a signal, or to the job's end.
	Command   []string
	Duration  time.Duration
	Scheduler scheduler.Scheduler
	// Logf tells the user something.
	Logf func(format string, args ...any)
}

// Run records, and returns the command's exit code. A node that cannot be sampled does not fail the command.
func (r Recording) Run(ctx context.Context, nodes []*fleet.Node) error {
	signals := make(chan os.Signal, len(remote.Relayed))
	for _, relayed := range remote.Relayed {
		if !signal.Ignored(relayed) { // as under nohup
			signal.Notify(signals, relayed)
		}
	}
	jobEnded, checkJob := JobEnd(ctx, r.Scheduler, nodes[0].Run)
	options := Options{Path: r.Path, Interval: r.Interval, Linger: lastPatience, Logf: r.Logf}
	if len(r.Command) == 0 {
		options.Terminated = checkJob
	}
	recorder, err := Start(context.WithoutCancel(ctx), nodes, options)
	if err != nil {
		return err
	}
	select {
	case <-recorder.Ready():
	case <-time.After(startPatience):
	}
	var exitCode Figure
	if len(r.Command) > 0 {
		err = r.runCommand(ctx, signals)
		exitCode = Known(exit.CodeOf(err, exit.Internal))
	} else {
		err = r.wait(ctx, signals, jobEnded, recorder.Over())
	}
	summary, fileErr := recorder.Stop(exitCode)
	for _, line := range summary.Brief(0) {
		r.Logf("%s", line)
	}
	switch lost := summary.lost(); {
	case fileErr != nil && err != nil:
		r.Logf("%v", fileErr)
	case fileErr != nil:
		return fileErr
	case lost != nil && len(r.Command) == 0 && err == nil:
		return lost
	}
	return err
}

func (r Recording) runCommand(ctx context.Context, signals <-chan os.Signal) error {
	child, err := proc.Start(proc.Spec{Argv: r.Command, Env: os.Environ(), Dir: ".", Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		return err
	}
	for {
		select {
		case received := <-signals:
			child.Signal(received.(syscall.Signal))
		case <-ctx.Done():
			child.EndWithin(timeoutGrace)
			return context.Cause(ctx)
		case <-child.Done():
			return child.Wait().Err()
		}
	}
}

func (r Recording) wait(ctx context.Context, signals <-chan os.Signal, jobEnded, nodesGone <-chan struct{}) error {
	var enough <-chan time.Time
	if r.Duration > 0 {
		enough = time.After(r.Duration)
	}
	for {
		select {
		case received := <-signals:
			if received == syscall.SIGUSR1 || received == syscall.SIGUSR2 { // a warning that is meant for the work
				continue
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-enough:
		case <-jobEnded:
		case <-nodesGone:
		}
		return nil
	}
}

// lost is the error for the nodes whose recording ends early, or nil.
func (s *Summary) lost() error {
	names := s.nodesWhere(func(n *NodeSummary) bool { return n.Lost != "" })
	if names == "" {
		return nil
	}
	if len(s.Headlines()) == 0 {
		return exit.Internal.Errorf("no node could be sampled")
	}
	return exit.Partial.Errorf("the recording of %s ends early", names)
}
