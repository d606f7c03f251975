package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
)

// openForStart publishes the job's agents, so that later commands find the cluster.
func openForStart(c *cli.Context, w *ray.Wish) (*fleet.Fleet, error) {
	nodes, err := fleet.OpenSelected(c, fleet.Shared)
	if err != nil {
		return nil, err
	}
	if settings, _ := w.Given.Settings(); settings.MinNodes > len(nodes.Nodes) {
		nodes.Close()
		return nil, c.Usagef("--min-nodes is %d, but the job has only %d", settings.MinNodes, len(nodes.Nodes))
	}
	// A start never fails because the registry cannot be written.
	if w.Registry, err = heads.Dir(c.Flags.String("registry"), nodes.Nodes[0].Run.Cluster); exit.CodeOf(err, exit.Failed) == exit.Usage {
		nodes.Close()
		return nil, err
	}
	return nodes, nil
}

// Start starts a cluster that stays up until Stop or the job's end.
func Start(c *cli.Context) error {
	w, err := wish(c)
	if err != nil {
		return err
	}
	nodes, err := openForStart(c, &w)
	if err == nil {
		defer nodes.Close()
		err = await(c, nodes.Nodes[0], ray.Start, w)
	}
	// A start that fails has one exit code, whether "run" or "start" made it.
	if exit.CodeOf(err, exit.Failed) == exit.Failed {
		return exit.Internal.Wrap(err)
	}
	return err
}

// Stop ends the cluster, and waits for the clean-up. It is no error if there is none.
func Stop(c *cli.Context) error {
	nodes, err := fleet.OpenSelected(c, fleet.Existing)
	if err == nil {
		defer nodes.Dismiss()
		err = await(c, nodes.Nodes[0], ray.Stop, false)
	}
	if isNotRunning(err) {
		c.Logf("no Ray cluster is up")
		return nil
	}
	return err
}

// await calls one of the supervisor's services, and shows its progress.
func await[Request any](ctx context.Context, head *fleet.Node, service remote.Service[Request, remote.None], request Request) error {
	session, err := fleet.Start(ctx, head, service, request, os.Stderr)
	if err == nil {
		_, _ = io.Copy(io.Discard, session.In)
		err = session.Wait()
	}
	if _, reported := errors.AsType[exit.Code](err); err != nil && !reported {
		return fmt.Errorf("%s: %w", head.Name, err)
	}
	return err
}

func isNotRunning(err error) bool {
	return errors.Is(err, fleet.ErrNoAgents) || exit.CodeOf(err, exit.Failed) == ray.NotRunning
}

// withCluster runs a command that needs a cluster which is up.
func withCluster(c *cli.Context, use func(head *fleet.Node, cluster ray.Cluster) error) error {
	var cluster ray.Cluster
	nodes, err := fleet.OpenSelected(c, fleet.Existing)
	if err == nil {
		defer nodes.Close()
		cluster, err = fleet.Call(c, nodes.Nodes[0], ray.Describe, false)
	}
	switch {
	case isNotRunning(err):
		start := "berth-ray start"
		if c.Flags.IsSet("job") {
			start += " --job " + c.Flags.String("job")
		}
		return exit.Hint(errors.New("no Ray cluster is up in this job"), "start one with '%s'", start)
	case err != nil:
		return err
	}
	return use(nodes.Nodes[0], cluster)
}
