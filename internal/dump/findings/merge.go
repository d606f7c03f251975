package findings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-hpc/berth/internal/diagnose"
)

// A Group is one kind of error: where it came first, and all the nodes that have it.
type Group struct {
	Finding
	// Nodes begins with the finding's own.
	Nodes []string
}

func earlier(a, b Finding) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset))
}

// Merge groups the findings of several nodes, the earliest first.
func Merge(byNode map[string][]Finding) []Group {
	var all, groups []Group
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		for _, found := range byNode[node] {
			all = append(all, Group{found, []string{node}})
		}
	}
	slices.SortStableFunc(all, func(a, b Group) int { return earlier(a.Finding, b.Finding) })
	places := map[string]int{}
	for _, one := range all {
		if place, seen := places[kind(one.Text)]; seen {
			groups[place].Nodes = append(groups[place].Nodes, one.Nodes...)
		} else {
			places[kind(one.Text)], groups = len(groups), append(groups, one)
		}
	}
	return groups
}

// Cause returns the likeliest known cause and the group that shows it.
func Cause(groups []Group) (cause diagnose.Cause, evidence Group, known bool) {
	for _, facts := range []bool{true, false} {
		var lines []string
		for _, group := range groups {
			if group.Fact == facts {
				lines = append(lines, group.Text)
			}
		}
		if cause, shown := diagnose.Lines(lines); len(shown) > 0 {
			return cause, groups[slices.IndexFunc(groups, func(g Group) bool { return g.Text == shown[0] })], true
		}
	}
	return cause, evidence, false
}
