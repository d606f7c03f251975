// Package client is berth-ray's commands. They ask the supervisor, and hold nothing that it would miss.
package client

import (
	"fmt"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
)

// The flags' groups in the help.
const (
	resourceGroup    = "Resources, for each node"
	headGroup        = "Resources of the head, over those"
	environmentGroup = "Environment"
	lifeGroup        = "Life cycle"
)

func resourceFlags(prefix, group string) []urfave.Flag {
	var flags []urfave.Flag
	for _, flag := range [][2]string{
		{"num-cpus", "offer `N` CPUs"},
		{"num-gpus", "offer `N` GPUs"},
		{"memory", "offer `SIZE` to tasks, such as 16G"},
		{"object-store-memory", "give the object store `SIZE`"},
		{"resources", "offer custom `RESOURCES`, as JSON or NAME=N,..."},
		{"labels", "set `LABELS`, as JSON or KEY=VALUE,..."},
	} {
		flags = append(flags, &urfave.StringFlag{Name: prefix + flag[0], Usage: flag[1], Category: group})
	}
	return append(flags, &urfave.StringSliceFlag{
		Name: prefix + "ray-arg", Usage: "pass `OPTION` to 'ray start', written --name=value", Category: group,
	})
}

// WorkerFlags describe a node that is not the head.
func WorkerFlags() []urfave.Flag {
	return append(resourceFlags("", resourceGroup),
		&urfave.StringFlag{Name: "setup", Category: environmentGroup, Usage: "run `COMMAND` in bash on each node first, and keep the variables that it exports"},
		&urfave.StringFlag{Name: "wrap", Category: environmentGroup, Usage: "run Ray and the program under `COMMAND`, such as 'apptainer exec image.sif'"},
		&urfave.BoolFlag{Name: "stage-env", Category: environmentGroup, Usage: "run from a copy of the Python environment on each node's own storage", DisableDefaultText: true},
		&urfave.StringFlag{Name: "iface", Category: environmentGroup, Usage: "use the network of `INTERFACE`, or of a subnet"},
		&urfave.StringFlag{Name: "temp-dir", Category: environmentGroup, Usage: "keep Ray's logs and sockets under `DIR`", DefaultText: "/tmp"},
		&urfave.StringFlag{Name: "spill-dir", Category: environmentGroup, Usage: "spill objects under `DIR`", DefaultText: "a local disk"},
	)
}

// NodeFlags describe every node.
func NodeFlags() []urfave.Flag {
	return slices.Concat(WorkerFlags(), resourceFlags("head-", headGroup), []urfave.Flag{
		&urfave.BoolFlag{Name: "no-dashboard", Category: headGroup, DisableDefaultText: true,
			Usage: "save about 550 MB on the head; 'ray job' and ray.util.state need the dashboard"},
		&urfave.BoolFlag{Name: "insecure-no-auth", Category: environmentGroup, DisableDefaultText: true,
			Usage: "accept a Ray before 2.52, and open the job agent of one before 2.54; then any user of the cluster can run code as you"},
	})
}

// ClusterFlags describe a whole cluster.
func ClusterFlags() []urfave.Flag {
	timeout := cli.DurationFlag("start-timeout", ray.DefaultStartTimeout, "fail if Ray is not up after `TIME`")
	timeout.Category = lifeGroup
	return append(NodeFlags(), timeout,
		&urfave.IntFlag{Name: "min-nodes", Category: lifeGroup, Value: 1, Usage: "fail when fewer than `N` nodes remain"},
		&urfave.IntFlag{Name: "max-worker-restarts", Category: lifeGroup, Value: ray.DefaultWorkerRestarts, Usage: "restart Ray on a worker node at most `N` times"},
	)
}

// wish reads and checks all that the command says about the cluster, before anything starts.
func wish(c *cli.Context) (w ray.Wish, err error) {
	w = ray.Wish{Given: ray.Given{}, Argv: c.Passed}
	for _, flag := range ClusterFlags() {
		name := flag.Names()[0]
		if _, repeats := flag.(*urfave.StringSliceFlag); repeats && c.Flags.IsSet(name) {
			w.Given[name] = c.Flags.StringSlice(name)
		} else if c.Flags.IsSet(name) {
			w.Given[name] = []string{c.Flags.String(name)}
		}
	}
	if _, err := w.Given.Settings(); err != nil {
		return w, err
	}
	if _, err := resources.FromEnv(os.Getenv); err != nil {
		return w, exit.Usage.Wrap(err)
	}
	if w.Caller, err = remote.ThisCaller(); err != nil {
		return w, fmt.Errorf("find the current folder: %w", err)
	}
	return w, nil
}
