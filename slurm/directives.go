package slurm

import (
	"fmt"

	"github.com/berth-hpc/berth/scheduler"
)

// DirectivePrefix begins a line of options in a batch script.
const DirectivePrefix = "#SBATCH"

// Directives returns sbatch's options for a job of this shape, with one task on each node.
func Directives(shape scheduler.Shape) []string {
	var options []string
	add := func(wanted bool, format string, values ...any) {
		if wanted {
			options = append(options, fmt.Sprintf(format, values...))
		}
	}
	mebibytes, minutes := (shape.MemoryBytes+1<<20-1)>>20, int(shape.Time.Minutes())
	add(shape.Nodes > 0, "--nodes=%d", shape.Nodes)
	add(shape.CPUs > 0, "--cpus-per-task=%d", shape.CPUs)
	add(mebibytes%1024 != 0, "--mem=%dM", mebibytes)
	add(mebibytes > 0 && mebibytes%1024 == 0, "--mem=%dG", mebibytes/1024)
	if shape.GPUs != nil {
		add(true, "--gpus-per-node=%d", *shape.GPUs)
	}
	add(minutes > 0, "--time=%02d:%02d:00", minutes/60, minutes%60)
	return options
}
