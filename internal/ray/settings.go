// Package ray holds what berth-ray's three parts agree on: a cluster's settings, and the calls between the
// client (the command), the supervisor (in the head's agent) and each node.
package ray

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/netif"
	"github.com/berth-hpc/berth/internal/resources"
)

// Defaults of the settings that have one.
const (
	DefaultStartTimeout   = 5 * time.Minute
	DefaultWorkerRestarts = 3
)

// Given holds the cluster flags that a user set, by name. They travel like this so that one command's can be laid
// over another's.
type Given map[string][]string

// Over returns base with these flags in place of its own.
func (g Given) Over(base Given) Given {
	merged := Given{}
	maps.Copy(merged, base)
	maps.Copy(merged, g)
	return merged
}

// Settings are what stays the same for a cluster's whole life.
type Settings struct {
	// The head has its own values on top of the others.
	Resources, HeadResources resources.Overrides
	RayArgs, HeadRayArgs     []string

	NoDashboard       bool
	InsecureNoAuth    bool
	Iface             string
	TempDir, SpillDir string
	Setup, Wrap       string
	StageEnv          bool

	MinNodes       int
	WorkerRestarts int
	StartTimeout   time.Duration
}

// Settings checks the flags and reads them.
func (g Given) Settings() (Settings, error) {
	s := Settings{
		Resources:     resources.Overrides{Quantities: resources.Quantities{}, Labels: resources.Labels{}},
		HeadResources: resources.Overrides{Quantities: resources.Quantities{}, Labels: resources.Labels{}},
		MinNodes:      1, WorkerRestarts: DefaultWorkerRestarts, StartTimeout: DefaultStartTimeout,
	}
	for _, name := range slices.Sorted(maps.Keys(g)) {
		for _, value := range g[name] {
			if err := s.set(name, value); err != nil {
				return s, exit.Usage.Errorf("--%s: %w", name, err)
			}
		}
	}
	if s.StageEnv && s.Wrap != "" {
		return s, exit.Usage.Errorf("--stage-env cannot go with --wrap, which brings its own environment")
	}
	return s, nil
}

var quantityFlags = map[string]string{
	"num-cpus": resources.CPU, "num-gpus": resources.GPU, "memory": resources.Memory, "object-store-memory": resources.ObjectStore,
}

func (s *Settings) set(flag, value string) (err error) {
	overrides, args := s.Resources, &s.RayArgs
	name, forHead := strings.CutPrefix(flag, "head-")
	if forHead {
		overrides, args = s.HeadResources, &s.HeadRayArgs
	}
	switch name {
	case "num-cpus", "num-gpus", "memory", "object-store-memory":
		overrides.Quantities[quantityFlags[name]], err = resources.ParseQuantity(quantityFlags[name], value)
	case "resources":
		var quantities resources.Quantities
		quantities, err = resources.ParseQuantities(value)
		maps.Copy(overrides.Quantities, quantities)
	case "labels":
		var labels resources.Labels
		labels, err = resources.ParseLabels(value)
		maps.Copy(overrides.Labels, labels)
	case "ray-arg":
		*args, err = append(*args, value), checkRayArg(value)
	case "no-dashboard":
		s.NoDashboard, err = strconv.ParseBool(value)
	case "insecure-no-auth":
		s.InsecureNoAuth, err = strconv.ParseBool(value)
	case "iface":
		s.Iface, err = value, netif.Check(value)
	case "temp-dir":
		s.TempDir = value
	case "spill-dir":
		s.SpillDir = value
	case "setup":
		s.Setup = value
	case "wrap":
		s.Wrap = value
	case "stage-env":
		s.StageEnv, err = strconv.ParseBool(value)
	case "min-nodes":
		s.MinNodes, err = atLeast(1, value)
	case "max-worker-restarts":
		s.WorkerRestarts, err = atLeast(0, value)
	case "start-timeout":
		if s.StartTimeout, err = time.ParseDuration(value); err != nil || s.StartTimeout <= 0 {
			err = errors.New("must be more than 0")
		}
	}
	return err
}

func atLeast(least int, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("%q is not a whole number from %d", text, least)
	}
	return n, nil
}

// checkRayArg refuses the options of "ray start" whose values berth has to know.
func checkRayArg(arg string) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
	instead := map[string]string{
		"node-ip-address": "iface", "include-dashboard": "no-dashboard", "object-spilling-directory": "spill-dir",
		"temp-dir": "temp-dir", "resources": "resources", "labels": "labels",
	}[name]
	switch {
	case !strings.HasPrefix(arg, "--"):
		return fmt.Errorf("%q is not an option; write it as --name=value", arg)
	case quantityFlags[name] != "":
		return fmt.Errorf("pass --%s to berth itself", name)
	case instead != "":
		return fmt.Errorf("use berth's --%s in place of %q", instead, arg)
	case slices.Contains([]string{"head", "address", "port", "dashboard-port", "ray-client-server-port", "block"}, name):
		return fmt.Errorf("berth sets --%s itself", name)
	}
	return nil
}

// ResourcesFor returns the overrides for the head or for a worker.
func (s Settings) ResourcesFor(head bool) resources.Overrides {
	merged := resources.Overrides{Quantities: resources.Quantities{}, Labels: resources.Labels{}}
	maps.Copy(merged.Quantities, s.Resources.Quantities)
	maps.Copy(merged.Labels, s.Resources.Labels)
	if head {
		maps.Copy(merged.Quantities, s.HeadResources.Quantities)
		maps.Copy(merged.Labels, s.HeadResources.Labels)
	}
	return merged
}

// Command puts --wrap before a command line. It is shell text, so that it may quote and use variables.
func (s Settings) Command(argv ...string) []string {
	if s.Wrap == "" {
		return argv
	}
	return append([]string{"bash", "-c", "exec " + s.Wrap + ` "$@"`, "berth-wrap"}, argv...)
}
