// Command berth-alloc keeps named allocations that grow, shrink and end by themselves.
package main

import (
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/alloc"
	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/standby"
	"github.com/berth-hpc/berth/internal/cli"
)

func main() { app().Main() }

func app() cli.App {
	return cli.App{Name: "berth-alloc", Summary: "named allocations that grow, shrink and end by themselves", Commands: []cli.Command{
		{
			Name: "up", Summary: "make an allocation, or bring it to the size asked for", Args: "NAME [-- SBATCH_OPTION...]",
			Help: "Waits for the minimum; more nodes join as they are granted. Every berth command then takes --job NAME.\n" +
				"It is safe to repeat: an allocation that exists keeps what the command line leaves out.\n" +
				"Options after -- go to sbatch, and should ask for resources by the node. The flags below set the node count.",
			Example: "berth-alloc up dev --min-nodes 2 --max-nodes 8 -- --partition gpu --gpus-per-node 4 --time 8:00:00",
			Flags: []urfave.Flag{
				&urfave.IntFlag{Name: "min-nodes", Value: 1, Base: 10, Usage: "wait for `N` nodes, and keep them when they are idle"},
				&urfave.IntFlag{Name: "max-nodes", Base: 10, Usage: "grow to `N` nodes", DefaultText: "--min-nodes"},
				cli.DurationFlag("idle-timeout", alloc.DefaultIdleTimeout, "give back nodes above the minimum that are idle for `TIME`; 0 is never"),
				&urfave.BoolFlag{Name: "end-when-idle", Usage: "end the allocation when all of it is idle for that long", DisableDefaultText: true},
				&urfave.BoolFlag{Name: "no-wait", Usage: "return once the job is queued", DisableDefaultText: true},
				cli.DurationFlag("timeout", 24*time.Hour, "after `TIME` without the minimum, cancel the job just submitted and fail"),
				&urfave.StringSliceFlag{Name: "sbatch-arg", Usage: "pass `OPTION` to sbatch; as a setting, a profile's node type"},
				cli.JSONFlag(),
			},
			Run: alloc.Up,
		},
		{
			Name: "down", Summary: "cancel an allocation's jobs, and wait until they are gone", Args: "NAME",
			Help:    "Other jobs of the same name are left alone. Having no such allocation is no error.",
			Example: "berth-alloc down dev", Run: alloc.Down,
			Flags: []urfave.Flag{cli.DurationFlag("timeout", alloc.DefaultDownTime, "fail if a job is still there after `TIME`")},
		},
		{
			Name: "list", Summary: "show your allocations: nodes, pending jobs, time left and idle time",
			Example: "berth-alloc list --json", Flags: []urfave.Flag{cli.JSONFlag()}, Run: alloc.List,
		},
		{
			Name: activity.HoldVerb, Summary: "be the batch script of an allocation's job", Args: "NAME", Hidden: true, Run: alloc.Hold,
			Flags: []urfave.Flag{&urfave.IntFlag{Name: standby.TermFlag, Usage: "be its successor number `N` instead"}},
		},
	}}
}
