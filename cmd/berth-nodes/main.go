// Command berth-nodes runs commands and copies files on a job's nodes, or on any hosts.
package main

import "github.com/berth-hpc/berth/internal/cli"

func main() {
	cli.App{
		Name:    "berth-nodes",
		Summary: "commands and files on every node",
		Commands: []cli.Command{
			listCommand(),
			execCommand(),
			pushCommand(),
			pullCommand(),
			upCommand(),
			downCommand(),
			sshConfigCommand(),
			proxyCommand(),
			authorizeCommand(),
			revokeCommand(),
		},
	}.Main()
}
