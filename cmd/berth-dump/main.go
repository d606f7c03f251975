// Command berth-dump saves one diagnostic archive from all of a job's nodes.
package main

import (
	"os"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/dump"
)

func main() {
	os.Args = append(os.Args[:1], dump.AcceptHostSpelling(os.Args[1:])...)
	cli.App{Name: "berth-dump", Summary: "one diagnostic archive from all nodes", Commands: []cli.Command{
		{
			Name: "cluster", Summary: "collect from every node of a job, or from other hosts", Args: "[RAY_CLUSTER_FILE]",
			Help: "Saves Ray's logs and each node's state, with secrets removed, and prints the earliest errors and\n" +
				"their likely cause. Exits 3 if some nodes are missing. Takes the flags of 'ray cluster-dump' too.",
			Example: "berth-dump cluster --job 1234 -o dump.tar.gz", Flags: dump.ClusterFlags(), Run: dump.Cluster,
		},
		{
			Name: "local", Summary: "collect from this machine",
			Example: "berth-dump local --stream | tar -tz", Flags: dump.LocalFlags(), Run: dump.Local,
		},
	}}.Main()
}
