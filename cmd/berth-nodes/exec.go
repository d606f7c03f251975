package main

import (
	"context"
	"io"
	"os"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

func execCommand() cli.Command {
	return cli.Command{
		Name: "exec", Summary: "run a command on every node", Args: "-- CMD [ARG...]", Flags: fleet.Flags(), RunsProgram: true,
		Run: func(c *cli.Context) error {
			if len(c.Passed) == 0 {
				return c.Usagef("no command given")
			}
			caller, err := remote.ThisCaller()
			if err != nil {
				return err
			}
			f, err := fleet.OpenSelected(c, fleet.Private)
			if err != nil {
				return err
			}
			defer f.Close()
			return fleet.Failures(fleet.Each(c, f.Nodes, func(ctx context.Context, node *fleet.Node) (_ remote.None, err error) {
				var s *fleet.Session[remote.None]
				if node.ThroughSSHD() {
					s, err = fleet.Shell(ctx, node, "exec "+shellescape.QuoteCommand(c.Passed), os.Stderr)
				} else {
					s, err = fleet.Start(ctx, node, remote.Exec, remote.Command{Caller: caller, Argv: c.Passed}, os.Stderr)
				}
				if err != nil {
					return false, err
				}
				_ = s.CloseWrite()
				_, _ = io.Copy(os.Stdout, s.In)
				return false, s.Wait()
			}))
		},
	}
}
