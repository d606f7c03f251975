package main

import (
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/internal/nodes"
)

func upCommand() cli.Command {
	return cli.Command{
		Name:    "up",
		Summary: "keep the agents running between commands",
		Help:    "Later commands for this job then start no step and ask the scheduler nothing. The agents end with the job.",
		Example: "berth-nodes up",
		Flags:   append(fleet.JobFlags(), heads.Flag()),
		Run:     nodes.Up,
	}
}

func downCommand() cli.Command {
	return cli.Command{
		Name:    "down",
		Summary: "let the agents end",
		Help:    "Commands and Ray clusters that still use the agents keep them until they finish.",
		Example: "berth-nodes down",
		Flags:   fleet.JobFlags(),
		Run:     nodes.Down,
	}
}

func sshConfigCommand() cli.Command {
	return cli.Command{
		Name:    "ssh-config",
		Summary: "print a config with which ssh, scp, sftp and rsync reach the job's nodes",
		Help:    "They go through the agents, which stay up as after 'berth-nodes up'. The nodes' sshd is not used.",
		Example: "berth-nodes ssh-config --job 1234 >job.conf && ssh -F job.conf n01",
		Flags:   append(fleet.JobFlags(), nodes.InterfaceFlag(), heads.Flag()),
		Run:     nodes.SSHConfig,
	}
}

func proxyCommand() cli.Command {
	return cli.Command{
		Name:    "proxy",
		Summary: "be the ProxyCommand of ssh-config",
		Args:    "NODE",
		Flags:   fleet.JobFlags(),
		Hidden:  true,
		Run:     nodes.Proxy,
	}
}
