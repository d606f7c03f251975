// Package nodes lists a job's nodes, and keeps their agents up between commands.
package nodes

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/text"
)

// Up publishes the job's agents, and keeps them when no command uses them.
func Up(c *cli.Context) error {
	f, err := fleet.OpenSelected(c, fleet.Shared)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fleet.Failures(fleet.CallAll(c, f.Nodes, remote.Stand, true)); err != nil {
		return err
	}
	c.Logf("agents are up on %s", text.Count(len(f.Nodes), "node"))
	return nil
}

// Down undoes Up. Whatever else holds the agents goes on.
func Down(c *cli.Context) error {
	f, err := fleet.OpenSelected(c, fleet.Existing)
	if errors.Is(err, fleet.ErrNoAgents) {
		c.Logf("%v", fleet.ErrNoAgents)
		return nil
	} else if err != nil {
		return err
	}
	defer f.Dismiss()
	started := slices.DeleteFunc(slices.Clone(f.Nodes), func(node *fleet.Node) bool {
		_, err := node.Endpoint(context.WithoutCancel(c)) // a published roster has every answer already
		return err != nil
	})
	return fleet.Failures(fleet.CallAll(c, started, remote.Stand, false))
}
