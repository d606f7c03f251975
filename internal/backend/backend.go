// Package backend is the one place that lists the schedulers.
package backend

import (
	"fmt"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm"
)

// Named returns the scheduler of that name. With no name it is Slurm where Slurm is installed, so that a command
// on a login node refuses to run there, and this machine otherwise.
func Named(name string) (scheduler.Scheduler, error) {
	switch strings.ToLower(name) {
	case "":
		if slurm.Installed() {
			return slurm.Scheduler{}, nil
		}
		return scheduler.Local{}, nil
	case "slurm":
		return slurm.Scheduler{}, nil
	case "local":
		return scheduler.Local{}, nil
	}
	return nil, fmt.Errorf("unknown scheduler %q; choose slurm or local", name)
}

// Directives words a shape for a batch script: the start of a line of options, and the options.
func Directives(shape scheduler.Shape) (prefix string, options []string) {
	return slurm.DirectivePrefix, slurm.Directives(shape)
}
