package fleet

import (
	"context"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// JobFlags choose a job, for commands that work on the whole of one.
func JobFlags() []urfave.Flag {
	return []urfave.Flag{
		&urfave.StringFlag{Name: "job", Usage: "work on the job `ID`, or on a named allocation", DefaultText: "the surrounding job"},
		&urfave.StringSliceFlag{Name: "srun-arg", Usage: "pass `OPTION` to the srun that starts the agents"},
	}
}

// Flags are shared by the commands that work on any set of nodes.
func Flags() []urfave.Flag {
	return append(JobFlags(),
		&urfave.StringFlag{Name: "nodes", Usage: "only the nodes in `LIST`, such as n[01-04]"},
		&urfave.BoolFlag{Name: "head", Usage: "only the head", DisableDefaultText: true},
		cli.DurationFlag("timeout", 0, "give up on a node after `TIME`, such as 30 or 5m"),
	)
}

// Select reads JobFlags or Flags.
func Select(c *cli.Context) (Selection, error) {
	selection := Selection{Scheduler: c.Scheduler, HeadOnly: c.Flags.Bool("head"), LaunchOptions: c.Flags.StringSlice("srun-arg")}
	var err error
	if c.Flags.IsSet("nodes") {
		if selection.Nodes, err = hostlist.Expand(c.Flags.String("nodes")); err != nil {
			return selection, exit.Usage.Errorf("--nodes: %w", err)
		}
		if len(selection.Nodes) == 0 || selection.HeadOnly {
			return selection, c.Usagef("--nodes needs at least one node, and cannot go with --head")
		}
	}
	if c.Flags.IsSet("job") {
		selection.Jobs, err = ResolveJobs(c, c.Scheduler, c.Flags.String("job"))
	}
	return selection, err
}

// OpenSelected opens the nodes that a command's flags select.
func OpenSelected(c *cli.Context, mode Mode) (*Fleet, error) {
	selection, err := Select(c)
	if err != nil {
		return nil, err
	}
	return Open(c, selection, mode)
}

// WithTimeout applies --timeout. Calls that it cuts short fail with the code [exit.Timeout].
func WithTimeout(c *cli.Context) (context.Context, context.CancelFunc) {
	limit := c.Duration("timeout")
	if limit == 0 {
		return context.WithCancel(c)
	}
	return context.WithTimeoutCause(c, limit, exit.Timeout.Wrap(fmt.Errorf("timed out after %v", limit)))
}
