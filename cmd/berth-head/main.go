// Command berth-head gives each job a head node and an instance number of its own.
package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/heads"
)

func main() {
	// A shell reports death by SIGHUP as 129, which here means that no node is free.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	cli.App{
		Name:     "berth-head",
		Summary:  "give each job a head node and an instance number of its own",
		Commands: []cli.Command{claim(), release(), list(), prune(), remove(), repair()},
	}.Main()
}

func pathFlag(name, value, usage string) urfave.Flag {
	return &urfave.StringFlag{
		Name: name, Aliases: []string{strings.ReplaceAll(name, "-", "_")}, Value: value, Usage: usage, TakesFile: true,
	}
}

func switchFlag(name, usage string) urfave.Flag {
	return &urfave.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func claim() cli.Command {
	return cli.Command{
		Name:    "claim",
		Summary: "take a head node and an instance number for this job",
		Help: "Takes the first of the job's nodes that hosts no head, and the smallest free instance number.\n" +
			"Writes three files of one line each. Claiming again in the same run gives the same answer.\n\n" +
			"Exits 129 if every node hosts a head, and 75 if the scheduler cannot say whether one is free.",
		Example: `answer=$(berth-head claim --shell) && eval "$answer" && echo "$BERTH_HEAD_NODE"`,
		Flags: []urfave.Flag{
			pathFlag("sorted-nodes-path", "temp_sorted_nodes.txt", "write the nodes to `FILE`, the head first"),
			pathFlag("sorted-cpus-per-node-path", "temp_sorted_cpus_per_node.txt", "write their CPU counts to `FILE`"),
			pathFlag("instance-num-path", "temp_instance_num.txt", "write the instance number to `FILE`"),
			&urfave.IntFlag{Name: "threads-per-core", Value: 1, Base: 10, Usage: "divide the CPU counts by `N`"},
			switchFlag("shell", "print variables for eval"),
			cli.JSONFlag(), heads.Flag(),
		},
		Run: func(c *cli.Context) error {
			return heads.Claim(c, heads.ClaimOptions{
				NodesPath:      c.Flags.String("sorted-nodes-path"),
				CPUsPath:       c.Flags.String("sorted-cpus-per-node-path"),
				InstancePath:   c.Flags.String("instance-num-path"),
				ThreadsPerCore: c.Flags.Int("threads-per-core"),
				JSON:           c.Flags.Bool("json"),
				Shell:          c.Flags.Bool("shell"),
			})
		},
	}
}

func release() cli.Command {
	return cli.Command{
		Name:    "release",
		Summary: "give up the entry of one of your jobs",
		Help:    "Frees the head and the instance number at once. Without it, the next claim frees them when the job is over.",
		Example: "berth-head release --job 4711",
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "job", Usage: "release job `ID`, or a named allocation", DefaultText: "the surrounding job"}, heads.Flag(),
		},
		Run: func(c *cli.Context) error { return heads.Release(c, c.Flags.String("job")) },
	}
}

func list() cli.Command {
	return cli.Command{
		Name:    "list",
		Summary: "show the entries, and the jobs that wait to write",
		Example: `sbatch --exclude="$(berth-head list --heads)" job.sh`,
		Flags:   []urfave.Flag{switchFlag("heads", "print only the heads in use, as a hostlist"), cli.JSONFlag(), heads.Flag()},
		Run: func(c *cli.Context) error {
			if c.Flags.Bool("heads") {
				return heads.ListHeads(c, c.Flags.Bool("json"))
			}
			return heads.List(c, c.Flags.Bool("json"))
		},
	}
}

func prune() cli.Command {
	return cli.Command{
		Name:    "prune",
		Summary: "remove the entries of ended jobs, and files that killed jobs left",
		Example: "berth-head prune --dry-run",
		Flags:   []urfave.Flag{switchFlag("dry-run", "say what would go, and change nothing"), heads.Flag()},
		Run:     func(c *cli.Context) error { return heads.Prune(c, c.Flags.Bool("dry-run")) },
	}
}

func remove() cli.Command {
	return cli.Command{
		Name:    "remove",
		Summary: "remove any job's entry",
		Args:    "JOB",
		Help:    "Write another cluster's job as CLUSTER:JOB.",
		Example: "berth-head remove 4711",
		Flags:   []urfave.Flag{switchFlag("force", "also if the job lives or its state is unknown"), heads.Flag()},
		Run:     func(c *cli.Context) error { return heads.Remove(c, c.Flags.Bool("force")) },
	}
}

func repair() cli.Command {
	return cli.Command{
		Name:    "repair",
		Summary: "mend a damaged registry",
		Help:    "Restores the entries that can still be read, and those of the last sound file. The damaged file is kept.",
		Example: "berth-head repair",
		Flags:   []urfave.Flag{heads.Flag()},
		Run:     heads.Repair,
	}
}
