package dump

import (
	"slices"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/resources"
)

const contentsGroup = "Contents"

// leastSize leaves room for more than the note that a file was cut.
const leastSize = 16 << 10

var parts = []struct {
	collect.Part
	what string
}{
	{collect.Logs, "Ray's logs and the job's output"},
	{collect.DebugState, "Ray's debug_state files"},
	{collect.Packages, "the Python packages"},
	{collect.Processes, "the processes"},
	{collect.ProcessArguments, "the processes' arguments"},
	{collect.Environment, "the environment variables"},
	{collect.JobRecord, "the job as the scheduler sees it"},
	{collect.Limits, "the resource limits"},
	{collect.Cgroup, "the cgroup's figures and out-of-memory kills"},
	{collect.GPUs, "the GPUs"},
	{collect.Interfaces, "the network interfaces"},
	{collect.Disks, "the disk space"},
	{collect.RayNode, "the resources and ports that berth gave Ray"},
}

// LocalFlags are those that both commands have.
func LocalFlags() []urfave.Flag {
	flags := []urfave.Flag{
		&urfave.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the archive to `FILE`, or into a folder", DefaultText: "berth-dump-JOB.tar.gz", TakesFile: true},
		&urfave.BoolFlag{Name: "force", Aliases: []string{"f"}, Usage: "replace the file if it exists", DisableDefaultText: true},
		&urfave.BoolFlag{Name: "stream", Aliases: []string{"S"}, Usage: "write the archive to stdout", DisableDefaultText: true},
		// Ray's command needs a temporary file, and its users' scripts may name one.
		&urfave.StringFlag{Name: "tempfile", Aliases: []string{"T"}, Hidden: true},
		&urfave.StringFlag{Name: "session-dir", Category: contentsGroup, Usage: "take the logs of the Ray session in `DIR`", DefaultText: "the job's, or the newest"},
		&urfave.StringSliceFlag{Name: "exclude", Category: contentsGroup, Usage: "leave out the logs whose path begins with a match of `REGEX`"},
		&urfave.StringFlag{Name: "max-file-size", Category: contentsGroup, Usage: "keep only the start and end of a file above `SIZE`", DefaultText: "64M"},
		&urfave.StringFlag{Name: "max-size", Category: contentsGroup, Usage: "cut the largest files until all of them fit in `SIZE` uncompressed", DefaultText: "no limit"},
	}
	for _, part := range parts {
		flags = append(flags,
			&urfave.BoolFlag{Name: string(part.Part), Value: true, Hidden: true},
			&urfave.BoolFlag{Name: "no-" + string(part.Part), Category: contentsGroup, Usage: "leave out " + part.what, DisableDefaultText: true})
	}
	return flags
}

// ClusterFlags add the choice of nodes, also in the spellings of "ray cluster-dump".
func ClusterFlags() []urfave.Flag {
	spellings := map[string][]string{"hosts": {"host"}, "ssh-user": {"U"}, "ssh-key": {"K"}, "docker": {"d"}}
	choice := fleet.Flags()
	for _, flag := range choice {
		switch flag := flag.(type) {
		case *urfave.StringFlag:
			flag.Aliases = append(flag.Aliases, spellings[flag.Name]...)
		case *urfave.StringSliceFlag:
			flag.Aliases = append(flag.Aliases, spellings[flag.Name]...)
		}
	}
	return slices.Concat(LocalFlags(), choice, []urfave.Flag{
		&urfave.BoolFlag{Name: "local", Aliases: []string{"L"}, Usage: "add this machine", DisableDefaultText: true},
		&urfave.BoolFlag{Name: "no-local", Usage: "leave this machine out, even if it is one of the nodes", DisableDefaultText: true},
	})
}

func contents(c *cli.Context) (collect.Contents, error) {
	contents := collect.Contents{
		Exclude: c.Flags.StringSlice("exclude"), SessionDir: c.Flags.String("session-dir"), MaxFileBytes: DefaultMaxFileBytes,
	}
	for _, part := range parts {
		if c.Flags.Bool("no-"+string(part.Part)) || !c.Flags.Bool(string(part.Part)) {
			contents.Without = append(contents.Without, part.Part)
		}
	}
	for flag, bytes := range map[string]*int64{"max-file-size": &contents.MaxFileBytes, "max-size": &contents.MaxBytes} {
		if !c.Flags.IsSet(flag) {
			continue
		}
		var err error
		if *bytes, err = resources.ParseQuantity(resources.Memory, c.Flags.String(flag)); err != nil {
			return contents, c.Usagef("--%s: %w", flag, err)
		} else if *bytes < leastSize {
			return contents, c.Usagef("--%s: %s is less than 16K", flag, c.Flags.String(flag))
		}
	}
	if _, err := contents.Excluded(); err != nil {
		return contents, c.Usagef("%w", err)
	}
	return contents, nil
}
