package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/sshd"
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
		&urfave.StringFlag{Name: "via", Usage: "reach a job's nodes through `SERVER`: agents or sshd", DefaultText: "agents"},
		&urfave.StringSliceFlag{Name: "hosts", Usage: "work on the machines in `LIST`, such as me@gpu[1-4]:2222, through sshd"},
		&urfave.StringFlag{Name: "hostfile", Usage: "work on the machines that `FILE` lists, through sshd"},
		&urfave.StringFlag{Name: "ray-config", Usage: "work on the machines of the Ray cluster file `FILE`, through sshd"},
		&urfave.StringFlag{Name: "ssh-user", Usage: "log in to sshd as `USER`"},
		&urfave.StringSliceFlag{Name: "ssh-key", Usage: "log in to sshd with the private key in `FILE`"},
		&urfave.StringFlag{Name: "ssh-config", Usage: "read `FILE` in place of ~/.ssh/config"},
		&urfave.BoolFlag{Name: "accept-new-host-keys", Usage: "record the keys of unknown hosts", DisableDefaultText: true},
		&urfave.StringFlag{Name: "docker", Usage: "work inside the Docker container `NAME` on each host"},
		heads.Flag(),
	)
}

// Select reads JobFlags or Flags.
func Select(c *cli.Context) (Selection, error) {
	selection := Selection{Scheduler: c.Scheduler, HeadOnly: c.Flags.Bool("head"), LaunchOptions: c.Flags.StringSlice("srun-arg")}
	selection.Registry, selection.Logf = c.Flags.String("registry"), c.Logf
	var err error
	if c.Flags.IsSet("nodes") {
		if selection.Nodes, err = hostlist.Expand(c.Flags.String("nodes")); err != nil {
			return selection, exit.Usage.Errorf("--nodes: %w", err)
		}
		if len(selection.Nodes) == 0 || selection.HeadOnly {
			return selection, c.Usagef("--nodes needs at least one node, and cannot go with --head")
		}
	}
	if selection.SSHD, err = selectSSHD(c); err != nil {
		return selection, err
	}
	if c.Flags.IsSet("job") {
		selection.Jobs, err = ResolveJobs(c, c.Scheduler, c.Flags.String("job"))
	}
	return selection, err
}

func selectSSHD(c *cli.Context) (*SSHD, error) {
	how := &SSHD{
		User: c.Flags.String("ssh-user"), Keys: c.Flags.StringSlice("ssh-key"), Container: c.Flags.String("docker"),
		ConfigFile: c.Flags.String("ssh-config"), AcceptNewHostKeys: c.Flags.Bool("accept-new-host-keys"),
	}
	var err error
	if how.Hosts, err = selectHosts(c); err != nil {
		return nil, err
	}
	switch via := strings.ToLower(c.Flags.String("via")); {
	case !slices.Contains([]string{"", "agents", "agent", "sshd"}, via):
		return nil, c.Usagef("--via %q: choose agents or sshd", c.Flags.String("via"))
	case via != "sshd" && how.Hosts == nil && how.Container != "":
		return nil, c.Usagef("--docker needs --hosts, --hostfile, --ray-config or --via sshd")
	case via != "sshd" && how.Hosts == nil:
		return nil, nil
	}
	if err := hosts.CheckUser(how.User); how.User != "" && err != nil {
		return nil, exit.Usage.Errorf("--ssh-user: %w", err)
	}
	files := slices.Concat(how.Keys, []string{how.ConfigFile})
	if len(how.Keys) == 0 && how.Hosts != nil {
		files = append(files, how.Hosts[0].Keys...)
	}
	for _, path := range files {
		if _, err := os.Stat(sshd.ExpandHome(path)); path != "" && err != nil {
			return nil, exit.Usage.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
		}
	}
	return how, nil
}

func selectHosts(c *cli.Context) (found []hosts.Host, err error) {
	given := slices.DeleteFunc([]string{"hosts", "hostfile", "ray-config", "job"}, func(flag string) bool { return !c.Flags.IsSet(flag) })
	switch {
	case len(given) > 1:
		return nil, c.Usagef("--%s cannot go with --%s", given[0], given[1])
	case len(given) == 0 || given[0] == "job":
		return nil, nil
	case given[0] == "hosts":
		found, err = hosts.Parse(strings.Join(c.Flags.StringSlice("hosts"), " "))
	case given[0] == "hostfile":
		found, err = hosts.ReadHostfile(c.Flags.String("hostfile"))
	default:
		found, err = hosts.ReadRayConfig(c.Flags.String("ray-config"))
	}
	if err == nil && len(found) == 0 {
		err = errors.New("no host is named")
	}
	if err != nil {
		return nil, exit.Usage.Errorf("--%s: %w", given[0], err)
	}
	if given[0] == "ray-config" && c.Flags.String("ssh-user") != "" {
		for i := range found {
			found[i].User = "" // the flag outranks the file
		}
	}
	return found, nil
}

// OpenSelected opens the nodes that a command's flags select.
func OpenSelected(c *cli.Context, mode Mode) (*Fleet, error) {
	selection, err := Select(c)
	if err != nil {
		return nil, err
	}
	return Open(c, selection, mode)
}

// OnSelected does a command's work on the nodes that its flags select, the head first, and then hangs up. It starts
// private agents if the job has none up. The work's context applies --timeout, where the command has one.
func OnSelected(c *cli.Context, work func(ctx context.Context, nodes []*Node) error) error {
	f, err := OpenSelected(c, Private)
	if err != nil {
		return err
	}
	defer f.Close()
	ctx, cancel := WithTimeout(c)
	defer cancel()
	return work(ctx, f.Nodes)
}

// WithTimeout applies --timeout. Calls that it cuts short fail with the code [exit.Timeout].
func WithTimeout(c *cli.Context) (context.Context, context.CancelFunc) {
	limit := c.Duration("timeout")
	if limit == 0 {
		return context.WithCancel(c)
	}
	return context.WithTimeoutCause(c, limit, exit.Timeout.Wrap(fmt.Errorf("timed out after %v", limit)))
}
