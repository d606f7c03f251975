package main

import (
	"context"
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/sshd"
	"github.com/berth-hpc/berth/internal/transfer"
)

func copyFlags() []urfave.Flag {
	return append(fleet.Flags(), cli.JSONFlag(),
		&urfave.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: "report only failures", DisableDefaultText: true})
}

func pushCommand() cli.Command {
	return cli.Command{
		Name:    "push",
		Summary: "copy files and folders to every node",
		Args:    "SRC... DEST",
		Help: "Keeps modes, times and symbolic links. A file appears whole or not at all.\n\n" +
			"The sources go into DEST if it ends with a slash or is a folder. A single source can also be given a\n" +
			"new name, as with cp. 'SRC/.' means a folder's content.",
		Example: "berth-nodes push data model.pt /tmp/work/",
		Flags:   copyFlags(),
		Run:     push,
	}
}

func pullCommand() cli.Command {
	return cli.Command{
		Name:    "pull",
		Summary: "copy files and folders from every node into DIR/NODE/",
		Args:    "SRC... DIR",
		Help: "Keeps modes, times and symbolic links. A file appears whole or not at all.\n\n" +
			"A quoted pattern is matched on each node. 'SRC/.' means a folder's content.",
		Example: "berth-nodes pull '/tmp/work/*.log' logs",
		Flags:   copyFlags(),
		Run:     pull,
	}
}

func copyOperands(c *cli.Context) (sources []string, dest, dir string, err error) {
	operands := slices.Concat(c.Operands, c.Passed)
	if len(operands) < 2 || slices.Contains(operands, "") {
		return nil, "", "", c.Usagef("%s needs %s, and none may be empty", c.Flags.Command.Name, c.Flags.Command.ArgsUsage)
	}
	dir, err = os.Getwd()
	return operands[:len(operands)-1], operands[len(operands)-1], dir, err
}

// refuseNodePrefix catches scp's NODE:PATH, which would be a relative path here.
func refuseNodePrefix(nodes []*fleet.Node, paths ...string) error {
	for _, path := range paths {
		name, rest, found := strings.Cut(path, ":")
		if found && slices.ContainsFunc(nodes, func(node *fleet.Node) bool { return node.Name == name }) {
			return exit.Hint(exit.Usage.Errorf("%q begins with a node's name", path),
				"write --nodes %s and %q, or put ./ before a path that really has this name", name, rest)
		}
	}
	return nil
}

func push(c *cli.Context) error {
	sources, dest, dir, err := copyOperands(c)
	if err != nil {
		return err
	}
	operands, err := transfer.ReadOperands(c, dir, sources, dest)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error {
		if err := refuseNodePrefix(nodes, dest); err != nil {
			return err
		}
		view := transfer.NewView(c, "pushed", "to", operands.Archive.Size()*int64(len(nodes)))
		view.Skipped(nil, operands.Archive.Special)
		outcomes := operands.Plan(ctx, nodes, view.Progress).To(ctx, nodes)
		return view.Finish(outcomes, operands.Archive.Missed())
	})
}

func pull(c *cli.Context) error {
	sources, into, dir, err := copyOperands(c)
	if err != nil {
		return err
	}
	into = sshd.ExpandHome(into)
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error {
		if err := refuseNodePrefix(nodes, sources...); err != nil {
			return err
		}
		if err := os.MkdirAll(into, 0o777); err != nil {
			return exit.Usage.Wrap(err)
		}
		view := transfer.NewView(c, "pulled", "from", 0)
		request := transfer.Pull{Sources: sources, Dir: dir, Into: into, Progress: view.Progress, Skipped: view.Skipped}
		return view.Finish(request.From(ctx, nodes), nil)
	})
}
