// Package access lets the user into the sshd of a job's nodes with a key of berth's own, and takes that back.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/sshd"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// By default a key lasts a little longer than its job, but no longer than longest.
	afterJob = 10 * time.Minute
	longest  = 7 * 24 * time.Hour
)

// Options are the flags of authorize and revoke.
type Options struct {
	// Lifetime is 0 for the job's own.
	Lifetime time.Duration
	// KeysFile replaces ~/.ssh/authorized_keys, and ConfigFile ~/.ssh/config.
	KeysFile, ConfigFile string
	// All revokes every job's line.
	All bool
}

// Authorize adds berth's key on the job's nodes, pins their host keys, and logs in once to see that it works.
func Authorize(c *cli.Context, options Options) error {
	selection, err := fleet.Select(c)
	if err != nil {
		return err
	}
	f, err := fleet.Open(c, selection, fleet.Private)
	if err != nil {
		return err
	}
	defer f.Close()
	ctx, cancel := fleet.WithTimeout(c)
	defer cancel()
	keyFile, pinFile, err := state.SSHFiles()
	if err != nil {
		return err
	}
	g := grant{File: options.KeysFile}
	if g.Key, err = ownKey(ctx, keyFile); err != nil {
		return fmt.Errorf("prepare the key %s: %w", keyFile, err)
	}
	if g.Expires, err = expiry(ctx, c.Scheduler, f.Nodes[0].Run, options.Lifetime); err != nil {
		return err
	}
	selection.SSHD = &fleet.SSHD{ConfigFile: options.ConfigFile}
	type prepared struct{ pin, warning string }
	dialer := &sshd.Dialer{ConfigFile: options.ConfigFile}
	outcomes := fleet.Each(ctx, f.Nodes, func(ctx context.Context, node *fleet.Node) (p prepared, err error) {
		client, err := node.Connect(ctx)
		if err != nil {
			return p, err
		}
		if p.pin, err = dialer.Pin(ctx, hosts.Host{Name: node.Name}, client, node.Address()); err != nil {
			return p, err
		}
		p.warning, err = g.send(ctx, node)
		return p, err
	})
	var pins []string
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			pins, selection.SSHD.Hosts = append(pins, outcome.Value.pin), append(selection.SSHD.Hosts, hosts.Host{Name: outcome.Node.Name})
		}
	}
	if len(pins) == 0 {
		return fleet.Failures(outcomes)
	}
	if err := edit(c, pinFile, func(content []byte) []byte { return repin(content, pins) }); err != nil {
		return fmt.Errorf("pin the host keys: %w", err)
	}
	refusals, err := logIn(c, selection)
	if err != nil {
		return err
	}
	for i, outcome := range outcomes {
		if refusal := refusals[outcome.Node.Name]; refusal != nil {
			outcomes[i].Err = exit.Hint(fmt.Errorf("the key is in place, but logging in fails: %w", refusal), "%s",
				cmp.Or(outcome.Value.warning, "the site may close sshd to users, or read another file (--authorized-keys); the agents work without it"))
		}
	}
	if err := fleet.Failures(outcomes); err != nil {
		return err
	}
	c.Logf("%s opens sshd on %s until %s", keyFile, text.Count(len(f.Nodes), "node"), g.Expires.Format(time.DateTime))
	return nil
}

func logIn(c *cli.Context, selection fleet.Selection) (refusals map[string]error, err error) {
	f, err := fleet.Open(c, selection, fleet.Private)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	refusals = map[string]error{}
	for _, outcome := range fleet.Reach(c, f.Nodes) {
		refusals[outcome.Node.Name] = outcome.Err
	}
	return refusals, nil
}

// Revoke takes the job's line out on its nodes. With All it also works outside a job, on this machine.
func Revoke(c *cli.Context, options Options) error {
	g := grant{File: options.KeysFile}
	f, err := fleet.OpenSelected(c, fleet.Private)
	switch over := errors.Is(err, scheduler.ErrNoJob); {
	case over && options.All:
		_, err = g.write(c)
		return err
	case exit.CodeOf(err, exit.Failed) == exit.Usage:
		return exit.Hint(err, "name a running job with --job, or take all of berth's keys out of this machine's home with --all")
	case err != nil:
		return err
	}
	defer f.Close()
	ctx, cancel := fleet.WithTimeout(c)
	defer cancel()
	return fleet.Failures(fleet.Each(ctx, f.Nodes, func(ctx context.Context, node *fleet.Node) (string, error) {
		if options.All {
			return fleet.Call(ctx, node, editKeys, g)
		}
		return g.send(ctx, node)
	}))
}

// send applies the grant on a node, for the job that the node belongs to.
func (g grant) send(ctx context.Context, node *fleet.Node) (warning string, err error) {
	g.Owner = ownerOf(node.Run)
	return fleet.Call(ctx, node, editKeys, g)
}

func expiry(ctx context.Context, sched scheduler.Scheduler, run scheduler.Run, lifetime time.Duration) (time.Time, error) {
	if lifetime > 0 {
		return time.Now().Add(lifetime), nil
	}
	job, err := sched.Describe(ctx, run.Job)
	// Rounded, so that repeating the command soon changes nothing.
	if latest := time.Now().Add(longest).Truncate(time.Hour); job.End.IsZero() || job.End.After(latest) {
		return latest, err
	}
	return job.End.Add(afterJob), err
}
