// Command berth-usage shows and records what a job uses of its CPUs, memory and GPUs.
package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/usage"
	"github.com/berth-hpc/berth/internal/usage/report"
	"github.com/berth-hpc/berth/internal/usage/view"
)

// The kernel counts CPU time in ticks of up to 10 ms, so a shorter window would show mostly noise.
const shortestInterval = 100 * time.Millisecond

func main() {
	cli.App{
		Name:     "berth-usage",
		Summary:  "show and record what a job uses of its CPUs, memory and GPUs",
		Commands: []cli.Command{show(), watch(), record(), reportCommand()},
	}.Main()
}

// onNodes checks --interval, opens the selected nodes and applies --timeout.
func onNodes(c *cli.Context, work func(context.Context, []*fleet.Node) error) error {
	if c.Flags.IsSet("interval") && c.Duration("interval") < shortestInterval {
		return c.Usagef("--interval must be at least %v", shortestInterval)
	}
	return fleet.OnSelected(c, work)
}

func outputFlag(usage string) urfave.Flag {
	return &urfave.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: usage, TakesFile: true}
}

func show() cli.Command {
	return cli.Command{
		Name:    "show",
		Summary: "print what the job uses on each node now",
		Help: "The figures are the job's own, apart from those marked node-wide. Memory leaves out the page cache.\n" +
			"A figure that cannot be read is n/a, or null in JSON, with the reason.",
		Example: "berth-usage show --job 4242 --interval 5",
		Flags:   append(fleet.Flags(), cli.DurationFlag("interval", time.Second, "measure over `TIME`"), cli.JSONFlag()),
		Run: func(c *cli.Context) error {
			return onNodes(c, func(ctx context.Context, nodes []*fleet.Node) error {
				snapshots, failures := usage.Show(ctx, nodes, c.Duration("interval"))
				if c.Flags.Bool("json") {
					return errors.Join(cli.PrintJSON(snapshots), failures)
				}
				return errors.Join(view.Tables(os.Stdout, snapshots), failures)
			})
		},
	}
}

func watch() cli.Command {
	return cli.Command{
		Name:    "watch",
		Summary: "follow the job's use live",
		Help: "Keys: q quits, s changes the order, r reverses it, d switches details on and off, arrows scroll.\n" +
			"Without a terminal it prints what show does, once for each interval.",
		Example: "berth-usage watch --job 4242",
		Flags: append(fleet.Flags(), cli.DurationFlag("interval", time.Second, "sample every `TIME`"), cli.JSONFlag(),
			&urfave.UintFlag{Name: "count", Base: 10, Usage: "end after `N` samples", DefaultText: "no end"}),
		Run: func(c *cli.Context) error {
			return onNodes(c, func(ctx context.Context, nodes []*fleet.Node) error {
				return view.Watch(ctx, nodes, view.Options{
					Interval: c.Duration("interval"), Count: int(c.Flags.Uint("count")), JSON: c.Flags.Bool("json"), Scheduler: c.Scheduler,
				})
			})
		},
	}
}

func record() cli.Command {
	return cli.Command{
		Name:    "record",
		Summary: "sample all nodes into a file, around a command or until stopped",
		Args:    "-o FILE [-- COMMAND...]",
		Help: "Runs COMMAND here and returns its exit code. Without one it records until --duration is over, a signal\n" +
			"comes or the job ends. An earlier FILE is kept under a numbered name. A file cut off by a kill still opens.",
		Example: "berth-usage record -o usage.jsonl -- srun python train.py",
		Flags: append(fleet.Flags(), outputFlag("write the recording to `FILE`"),
			cli.DurationFlag("interval", 0, "sample every `TIME` (default: 1s, growing to 1m over five hours)"),
			cli.DurationFlag("duration", 0, "with no command, end after `TIME`")),
		RunsProgram: true,
		OwnsSignals: true,
		Run: func(c *cli.Context) error {
			recording := usage.Recording{
				Path: c.Flags.String("output"), Interval: c.Duration("interval"), Duration: c.Duration("duration"),
				Command: c.Passed, Scheduler: c.Scheduler, Logf: c.Logf,
			}
			switch {
			case recording.Path == "" || recording.Path == "-":
				return c.Usagef("record needs -o FILE")
			case len(c.Passed) > 0 && c.Flags.IsSet("duration"):
				return c.Usagef("--duration cannot go with a command; --timeout limits one")
			case len(c.Passed) > 0:
				if _, err := proc.LookPath(c.Passed[0], os.Environ(), "."); err != nil {
					return err
				}
			}
			return onNodes(c, recording.Run)
		},
	}
}

func reportCommand() cli.Command {
	return cli.Command{
		Name:    "report",
		Summary: "sum up a recording as text, JSON, CSV or a page with charts",
		Args:    "FILE",
		Help:    "Names idle nodes and GPUs, imbalance and memory near the limit, and the request that would fit next time.",
		Example: "berth-usage report usage.jsonl -o usage.html",
		Flags: []urfave.Flag{
			outputFlag("write the report to `FILE` instead of stdout"), cli.JSONFlag(),
			&urfave.StringFlag{Name: "format", Usage: "`NAME`: text, json, csv or html", DefaultText: "by the output's extension, or text"},
		},
		Run: func(c *cli.Context) error {
			files, format := slices.Concat(c.Operands, c.Passed), c.Flags.String("format")
			if len(files) != 1 {
				return c.Usagef("report needs one recording")
			}
			if c.Flags.Bool("json") {
				if format != "" && format != "json" {
					return c.Usagef("--json cannot go with --format %s", format)
				}
				format = "json"
			}
			return report.Write(c, report.Options{Recording: files[0], Output: c.Flags.String("output"), Format: format})
		},
	}
}
