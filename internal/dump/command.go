package dump

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/text"
)

// Local is "berth-dump local".
func Local(c *cli.Context) error {
	return run(c, func(d *Dump) (func(), error) {
		d.Local = ThisMachine(c.Scheduler)
		d.Nodes = []*fleet.Node{d.Local}
		return func() {}, nil
	})
}

// Cluster is "berth-dump cluster".
func Cluster(c *cli.Context) error {
	switch operands := slices.Concat(c.Operands, c.Passed); {
	case len(operands) > 1 || len(operands) == 1 && c.Flags.IsSet("ray-config"):
		return c.Usagef("unexpected argument %q", operands[len(operands)-1])
	case len(operands) == 1:
		if err := c.Flags.Set("ray-config", operands[0]); err != nil {
			return err
		}
	}
	add, drop := c.Flags.Bool("local"), c.Flags.Bool("no-local")
	if add && drop {
		return c.Usagef("--local cannot go with --no-local")
	}
	return run(c, func(d *Dump) (func(), error) {
		nodes, err := fleet.OpenSelected(c, fleet.Private)
		if err != nil {
			return nil, err
		}
		d.Nodes = slices.Clone(nodes.Nodes)
		here := ThisMachine(c.Scheduler)
		isHere := func(node *fleet.Node) bool { return node.Name == here.Name || node.Name == "localhost" }
		if add && !slices.ContainsFunc(d.Nodes, isHere) {
			d.Local, d.Nodes = here, append(d.Nodes, here)
		} else if drop {
			d.Nodes = slices.DeleteFunc(d.Nodes, isHere)
		}
		if len(d.Nodes) == 0 {
			nodes.Close()
			return nil, c.Usagef("--no-local leaves no node")
		}
		return nodes.Close, nil
	})
}

// AcceptHostSpelling lets "-h HOSTS" mean what it does to "ray cluster-dump". Alone, -h still asks for help.
func AcceptHostSpelling(args []string) []string {
	args = slices.Clone(args)
	if at := slices.Index(args, "-h"); at > 0 && at+1 < len(args) && !strings.HasPrefix(args[at+1], "-") {
		args[at] = "--hosts"
	}
	return args
}

func run(c *cli.Context, open func(*Dump) (release func(), err error)) (err error) {
	d := Dump{Scheduler: c.Scheduler}
	if d.Contents, err = contents(c); err != nil {
		return err
	}
	path := c.Flags.String("output")
	stream := c.Flags.Bool("stream") || path == "-"
	switch {
	case stream && path != "" && path != "-":
		return c.Usagef("--stream cannot go with --output")
	case stream && term.IsTerminal(int(os.Stdout.Fd())):
		return c.Usagef("stdout is a terminal; send the archive to a file or a pipe")
	}
	d.Caller, _ = remote.ThisCaller() // a folder that has been deleted is no reason to go without a dump
	release, err := open(&d)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := fleet.WithTimeout(c)
	defer cancel()
	if info, err := os.Stat(path); stream || path == "" || err == nil && info.IsDir() {
		path = FreeName(path, d.Nodes[0].Run)
	}
	if stream {
		result, err := d.Write(ctx, os.Stdout, TopFolder(path), os.TempDir())
		if err != nil {
			return cannotWrite("the archive", err)
		}
		fmt.Fprint(os.Stderr, result.Summary)
		return result.Missing
	}
	draft, err := NewDraft(path, c.Flags.Bool("force"))
	if err != nil {
		return err
	}
	defer draft.Discard()
	result, err := draft.Save(ctx, d)
	if err != nil {
		return err
	}
	fmt.Printf("%sSaved %s\n", result.Summary, text.Line(path))
	return result.Missing
}
