package client

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/text"
)

// Env prints the shell commands that point Ray's own tools at the cluster. The token itself stays in its file.
func Env(c *cli.Context) error {
	return withCluster(c, func(_ *fleet.Node, cluster ray.Cluster) error {
		change := ray.Access(os.Environ(), cluster.Address, cluster.TokenPath, cluster.Hosts())
		script := "unset " + strings.Join(change.Unset, " ") + ";\n"
		for _, variable := range append(change.Set, "BERTH_RAY_CLIENT_ADDRESS=ray://"+cluster.ClientAddress.String()) {
			name, value, _ := strings.Cut(variable, "=")
			script += fmt.Sprintf("export %s=%s;\n", name, shellescape.Quote(value))
		}
		_, err := fmt.Print(script)
		return err
	})
}

// Status shows the cluster and its nodes.
func Status(c *cli.Context) error {
	return withCluster(c, func(_ *fleet.Node, cluster ray.Cluster) error {
		if c.Flags.Bool("json") {
			return cli.PrintJSON(cluster)
		}
		fmt.Printf("Ray %s at %s, up for %v, running %s\n", text.Line(cluster.Version), cluster.Address,
			time.Since(cluster.Since).Round(time.Second), text.Count(cluster.Programs, "program"))
		var rows [][]string
		for _, member := range cluster.Nodes {
			role := "worker"
			if member.Head {
				role = "head"
			}
			rows = append(rows, []string{
				member.Node, string(member.Job), role, member.Address.String(), string(member.State), strconv.Itoa(member.Restarts),
				amount(member.Resources, resources.CPU), amount(member.Resources, resources.GPU),
				amount(member.Resources, resources.Memory), amount(member.Resources, resources.ObjectStore),
			})
		}
		return cli.PrintTable([]string{"NODE", "JOB", "ROLE", "ADDRESS", "STATE", "RESTARTS", "CPU", "GPU", "MEMORY", "OBJECTS"}, rows)
	})
}

func amount(quantities resources.Quantities, name string) string {
	if name == resources.Memory || name == resources.ObjectStore {
		return humanize.IBytes(uint64(quantities[name]))
	}
	return strconv.FormatInt(quantities[name], 10)
}
