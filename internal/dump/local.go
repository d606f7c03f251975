package dump

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"syscall"

	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// ThisMachine is a node for [Dump.Local], with the job around this process if there is one.
func ThisMachine(sched scheduler.Scheduler) *fleet.Node {
	job, _ := sched.Current()
	return &fleet.Node{Node: scheduler.Node{Name: sched.NodeName()}, Run: job.Run}
}

// openLocal runs the agent for one call. Unlike a job's agent it opens no port, and does not clean up the folders
// of killed clusters, whose logs may be what is wanted.
func openLocal(ctx context.Context, request collect.Request) (feed, error) {
	agent, err := fleet.AgentPath()
	if err != nil {
		return feed{}, err
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, agent, "call", string(collect.Service))
	command.Stderr, command.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
	stdin, inErr := command.StdinPipe()
	stdout, outErr := command.StdoutPipe()
	if err := cmp.Or(inErr, outErr, command.Start()); err != nil {
		return feed{}, err
	}
	// A child that is stuck in a filesystem outlives SIGKILL.
	context.AfterFunc(ctx, func() { stdout.Close() })
	stream := remote.NewStream(stdout, stdin)
	_ = remote.Send(stream, request) // its failure shows as the child's
	return feed{answer: stdin, next: func() (collect.Message, error) {
		message, err := remote.Receive[collect.Message](stream)
		if errors.Is(err, io.EOF) {
			if failure := command.Wait(); failure != nil {
				err = exit.Parse(cmp.Or(stderr.String(), failure.Error()))
			}
		}
		return message, err
	}}, nil
}
