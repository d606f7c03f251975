// Command berth-agent is the part of berth that runs on a node. The other commands start it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/backend"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/gpu/driver"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/scratch"
	"github.com/berth-hpc/berth/internal/stage"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

const usage = `berth-agent runs on a job's nodes. berth's other commands start it; it is not for users.

  berth-agent serve SCHEDULER   be the node's SSH server, as a task of a step
  berth-agent call SERVICE      serve one call on stdin and stdout, under sshd
  berth-agent gpu               read the GPUs for the agent that started it
  berth-agent relay             carry connections to the agents on stdin and stdout, as a task of a step
  berth-agent --version`

// The agent reads no settings: all that it needs comes with each call.
func main() {
	err := run(os.Args[1:])
	exit.Print(os.Stderr, "berth-agent", err)
	os.Exit(int(exit.CodeOf(err, exit.Failed)))
}

func run(args []string) error {
	verb, operand := "", ""
	if len(args) > 0 {
		verb, operand = args[0], args[len(args)-1]
	}
	switch {
	case verb == "serve" && len(args) == 2:
		sched, err := backend.Named(operand)
		if err != nil {
			return exit.Usage.Wrap(err)
		}
		return agent.New(sched, services()...).Serve(os.Stdin, os.Stdout, scratch.Sweep, node.SweepSpills, stage.Sweep)
	case verb == "call" && len(args) == 2:
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
		defer stop()
		return agent.New(scheduler.Local{}, services()...).ServeOnce(ctx, operand).Err()
	case verb == gpu.Verb && len(args) == 1:
		return driver.Serve(os.Stdin, os.Stdout)
	case verb == "relay" && len(args) == 1:
		return agent.Relay(os.Stdin, os.Stdout)
	case verb == "--version" || verb == "-v":
		fmt.Println("berth-agent version", version.String())
	case verb == "--help" || verb == "-h":
		fmt.Println(usage)
	default:
		return exit.Usage.Errorf("%s", usage)
	}
	return nil
}
