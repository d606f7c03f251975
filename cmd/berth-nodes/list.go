package main

import (
	"cmp"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/nodes"
)

func listCommand() cli.Command {
	return cli.Command{
		Name:    "list",
		Summary: "show the nodes, or make a hostfile of them",
		Help:    "The head comes first. A node that fails is named on stderr, and left out of all formats but table and json.",
		Example: "berth-nodes list --format mpi --iface ib0 --write /tmp/hostfile",
		Flags: append([]urfave.Flag{
			&urfave.StringFlag{Name: "format", Usage: "print as `FORM`: " + strings.Join(nodes.Formats, ", "), DefaultText: "table, or names with --write"},
			cli.JSONFlag(),
			nodes.InterfaceFlag(),
			&urfave.UintFlag{Name: "slots", Base: 10, Usage: "give each node `N` slots", DefaultText: "its CPUs for mpi, its GPUs for deepspeed"},
			&urfave.StringFlag{Name: "write", Usage: "also put the list in the file `PATH` on every node"},
		}, fleet.Flags()...),
		Run: func(c *cli.Context) (err error) {
			listing := nodes.Listing{Format: strings.ToLower(c.Flags.String("format")), Slots: int(c.Flags.Uint("slots")), WriteTo: c.Flags.String("write")}
			switch {
			case c.Flags.Bool("json") && cmp.Or(listing.Format, "json") != "json":
				return c.Usagef("--json cannot go with --format %s", listing.Format)
			case c.Flags.Bool("json"):
				listing.Format = "json"
			case listing.WriteTo != "":
				listing.Format = cmp.Or(listing.Format, "names")
			default:
				listing.Format = cmp.Or(listing.Format, "table")
			}
			if listing.Interface, err = nodes.Interface(c); err != nil {
				return err
			}
			return nodes.List(c, listing)
		},
	}
}
