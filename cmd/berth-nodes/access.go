package main

import (
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/access"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
)

func accessFlags(own ...urfave.Flag) []urfave.Flag {
	return append(append(own,
		&urfave.StringFlag{Name: "authorized-keys", Usage: "edit `FILE` on each node", DefaultText: "~/.ssh/authorized_keys"},
		cli.DurationFlag("timeout", 2*time.Minute, "give up on a node after `TIME`"),
	), fleet.JobFlags()...)
}

func accessOptions(c *cli.Context) access.Options {
	return access.Options{
		Lifetime: c.Duration("expires"), KeysFile: c.Flags.String("authorized-keys"), ConfigFile: c.Flags.String("ssh-config"),
		All: c.Flags.Bool("all"),
	}
}

func authorizeCommand() cli.Command {
	return cli.Command{
		Name:    "authorize",
		Summary: "let --via sshd into the job's nodes",
		Help:    "Adds a key of berth's own to authorized_keys on each node, with an expiry, and pins the nodes' host keys.",
		Example: "berth-nodes authorize && berth-nodes exec --via sshd -- hostname",
		Flags: accessFlags(
			cli.DurationFlag("expires", 0, "let the key work for `TIME` (default: until the job's time limit, at most 7 days)"),
			&urfave.StringFlag{Name: "ssh-config", Usage: "read `FILE` in place of ~/.ssh/config"},
		),
		Run: func(c *cli.Context) error { return access.Authorize(c, accessOptions(c)) },
	}
}

func revokeCommand() cli.Command {
	return cli.Command{
		Name:    "revoke",
		Summary: "undo authorize",
		Help:    "Takes this job's line out of authorized_keys. Other jobs keep theirs.",
		Example: "berth-nodes revoke",
		Flags: accessFlags(
			&urfave.BoolFlag{Name: "all", Usage: "take out every job's line; outside a job, on this machine", DisableDefaultText: true},
		),
		Run: func(c *cli.Context) error { return access.Revoke(c, accessOptions(c)) },
	}
}
