package main

import (
	"slices"

	"github.com/berth-hpc/berth/internal/agent"
)

// services lists what an agent does besides running commands.
func services() []agent.Route {
	return slices.Concat(
		[]agent.Route{},
	)
}
