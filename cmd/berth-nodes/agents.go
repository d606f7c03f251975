package main

import (
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/nodes"
)

func upCommand() cli.Command {
	return cli.Command{
		Name:    "up",
		Summary: "keep the agents running between commands",
		Help:    "Later commands for this job then start no step and ask the scheduler nothing. The agents end with the job.",
		Example: "berth-nodes up",
		Flags:   fleet.JobFlags(),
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
