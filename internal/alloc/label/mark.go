package label

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// A Kind is what a mark says about its job.
type Kind string

// The kinds.
const (
	// Ready means that the job's agents are published, and that commands for the allocation should use them.
	Ready Kind = "ready"
	// Twin means that the job got a node which the allocation has already.
	Twin Kind = "twin"
)

// Mark is an empty file whose name says it all. Like the run's other files, it ends with the run.
func (j Job) Mark(kind Kind) state.File {
	return state.File{Run: j.Run, Name: markPrefix(j.Allocation, kind) + j.rank()}
}

func markPrefix(name string, kind Kind) string { return "alloc," + name + "," + string(kind) + "," }

// Marked lists the runs that have such a mark, in the order of [Group]. A killed run's mark stays until a sweep.
func Marked(folder state.Jobs, cluster, name string, kind Kind) []scheduler.Run {
	marks := slices.DeleteFunc(folder.List(), func(file state.File) bool {
		return file.Run.Cluster != cluster || !strings.HasPrefix(file.Name, markPrefix(name, kind))
	})
	slices.SortFunc(marks, func(a, b state.File) int { return cmp.Compare(a.Name, b.Name) })
	runs := make([]scheduler.Run, len(marks))
	for i, mark := range marks {
		runs[i] = mark.Run
	}
	return runs
}
