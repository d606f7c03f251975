package nodes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/netif"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// InterfaceFlag is --iface.
func InterfaceFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "iface", Usage: "use the addresses on `NETWORK`: an interface such as ib0, or a subnet"}
}

// Interface reads [InterfaceFlag].
func Interface(c *cli.Context) (string, error) {
	network := c.Flags.String("iface")
	if err := netif.Check(network); network != "" && err != nil {
		return "", exit.Usage.Errorf("--iface: %w", err)
	}
	return network, nil
}

// An entry is one node of the list. What is not known is null.
type entry struct {
	Node    string  `json:"node"`
	Head    bool    `json:"head"`
	CPUs    *int    `json:"cpus"`
	GPUs    *int    `json:"gpus"`
	Address *string `json:"address"`
	Answers bool    `json:"answers"`
	Error   *string `json:"error"`
	slots   int
}

// A Listing says how to list the nodes.
type Listing struct {
	// Format is one of Formats.
	Format    string
	Interface string
	// Slots, if not 0, is every node's count in a hostfile.
	Slots int
	// WriteTo, if set, is the file to make on every node.
	WriteTo string
}

// List prints the nodes, the head first.
func List(c *cli.Context, listing Listing) error {
	if !slices.Contains(Formats, listing.Format) {
		return c.Usagef("unknown format %q; choose from %s", listing.Format, strings.Join(Formats, ", "))
	}
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error { return list(ctx, c, nodes, listing) })
}

func list(ctx context.Context, c *cli.Context, nodes []*fleet.Node, listing Listing) error {
	outcomes := fleet.Each(ctx, nodes, func(ctx context.Context, node *fleet.Node) (entry, error) {
		return inspect(ctx, node, listing.Interface)
	})
	entries := make([]entry, len(outcomes))
	for i, outcome := range outcomes {
		if entries[i] = outcome.Value; outcome.Err != nil {
			entries[i].Error = new(outcome.Err.Error())
		}
	}
	content, err := listing.render(entries)
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write(content); err != nil {
		return err
	}
	if listing.WriteTo != "" {
		if err := writeOnEach(c, outcomes, listing.WriteTo, content); err != nil {
			return err
		}
	}
	return fleet.Failures(outcomes)
}

// countScript is for machines whose CPUs or GPUs no scheduler has counted.
const countScript = `unset OMP_NUM_THREADS; nproc; nvidia-smi -L 2>/dev/null | grep -c '^GPU '; true`

// countTime is for a GPU driver that hangs.
const countTime = 30 * time.Second

func inspect(ctx context.Context, node *fleet.Node, network string) (entry, error) {
	e := entry{Node: node.Name, Head: node.Head, slots: node.Slots()}
	if node.CPUs > 0 {
		e.CPUs = new(node.CPUs)
	}
	if node.GPUs != scheduler.Unmanaged {
		e.GPUs = new(node.GPUs)
	}
	if _, err := node.Connect(ctx); err != nil {
		return e, err
	}
	e.Answers = true
	if e.CPUs == nil || e.GPUs == nil {
		limited, cancel := context.WithTimeoutCause(ctx, countTime, fmt.Errorf("nvidia-smi gave no count within %v", countTime))
		defer cancel()
		counts, err := fleet.Output(limited, node, countScript)
		if err != nil {
			return e, err
		}
		var cpus, gpus int
		if _, err := fmt.Sscan(counts, &cpus, &gpus); err == nil {
			e.CPUs, e.GPUs = cmp.Or(e.CPUs, &cpus), cmp.Or(e.GPUs, &gpus)
		}
	}
	if network == "" {
		e.Address = new(node.Address())
		return e, nil
	}
	address, err := fleet.Call(ctx, node, remote.Address, network)
	if err == nil {
		e.Address = new(address.String())
	}
	return e, err
}
