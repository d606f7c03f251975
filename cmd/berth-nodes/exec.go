package main

import (
	"context"
	"os"
	"path/filepath"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/execute"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/nodes"
)

func execCommand() cli.Command {
	toggle := func(name, usage string) urfave.Flag {
		return &urfave.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
	}
	return cli.Command{
		Name:    "exec",
		Summary: "run a command on every node",
		Args:    "-- CMD [ARG...]",
		Help: "The command gets your folder and environment, and BERTH_NODE, BERTH_NODE_RANK, BERTH_NODE_COUNT,\n" +
			"BERTH_HEAD_ADDR and BERTH_HEAD_PORT. The exit code is the highest of the nodes', 124 after --timeout,\n" +
			"or 125 if a node failed.",
		Example: "berth-nodes exec --group -- uname -r",
		Flags: append([]urfave.Flag{
			toggle("shell", "run one string in bash"),
			toggle("group", "print equal outputs once, when all nodes have finished"),
			toggle("no-prefix", "leave the node's name off each line"),
			cli.JSONFlag(),
			&urfave.StringFlag{Name: "out-dir", Usage: "also keep each node's output in `DIR`/NODE.log"},
			toggle("stdin", "send stdin to every node"),
			toggle("fail-fast", "end the command everywhere once it fails on one node"),
			&urfave.StringFlag{Name: "dir", Usage: "start in `FOLDER`", DefaultText: "the current one"},
			&urfave.StringSliceFlag{Name: "env", Usage: "set `NAME=VALUE` for the command"},
			nodes.InterfaceFlag(),
		}, fleet.Flags()...),
		RunsProgram: true,
		OwnsSignals: true,
		Run:         runExec,
	}
}

func runExec(c *cli.Context) error {
	request, err := execRequest(c)
	if err != nil {
		return err
	}
	c.Context = execute.Interruptible(c.Context)
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error { return execute.Run(ctx, nodes, request) })
}

func execRequest(c *cli.Context) (request execute.Request, err error) {
	request = execute.Request{
		Scheduler: c.Scheduler, Argv: c.Passed, Variables: c.Flags.StringSlice("env"), FailFast: c.Flags.Bool("fail-fast"),
		LogDir: c.Flags.String("out-dir"), Stdout: os.Stdout, Stderr: os.Stderr,
	}
	switch {
	case len(c.Passed) == 0:
		return request, c.Usagef("no command given")
	case c.Flags.Bool("shell") && len(c.Passed) > 1:
		return request, c.Usagef("--shell takes one string; quote the whole command")
	case c.Flags.Bool("shell"):
		request.Argv = []string{"bash", "-c", "--", c.Passed[0]}
	}
	for flag, format := range map[string]execute.Format{"no-prefix": execute.Plain, "group": execute.Grouped, "json": execute.JSON} {
		if c.Flags.Bool(flag) && request.Format != execute.Prefixed {
			return request, c.Usagef("choose one of --group, --json and --no-prefix")
		} else if c.Flags.Bool(flag) {
			request.Format = format
		}
	}
	for _, variable := range request.Variables {
		if err := execute.CheckVariable(variable); err != nil {
			return request, exit.Usage.Errorf("--env: %w", err)
		}
	}
	if c.Flags.Bool("stdin") {
		request.Stdin = os.Stdin
	}
	if request.Interface, err = nodes.Interface(c); err != nil {
		return request, err
	}
	request.Env, request.DirGiven = os.Environ(), c.Flags.IsSet("dir")
	request.Dir, err = filepath.Abs(c.Flags.String("dir"))
	return request, err
}
