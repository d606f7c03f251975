package main

import (
	"slices"

	"github.com/berth-hpc/berth/internal/access"
	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/alloc/activity"
	"github.com/berth-hpc/berth/internal/alloc/standby"
	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/ray/supervisor"
	"github.com/berth-hpc/berth/internal/stage"
	"github.com/berth-hpc/berth/internal/transfer"
	"github.com/berth-hpc/berth/internal/usage/probe"
)

// services lists what an agent does besides running commands.
func services() []agent.Route {
	return slices.Concat(
		activity.Routes(),
		access.Routes(),
		node.Routes(),
		supervisor.Routes(),
		probe.Routes(),
		[]agent.Route{collect.Route(), standby.Route()},
		stage.Routes(),
		transfer.Routes(),
	)
}
