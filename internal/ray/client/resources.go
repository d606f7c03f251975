package client

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Resources shows what each node would offer, and why, without starting Ray.
func Resources(c *cli.Context) error {
	w, err := wish(c)
	if err != nil {
		return err
	}
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error { return showResources(ctx, c, nodes, w) })
}

func showResources(ctx context.Context, c *cli.Context, nodes []*fleet.Node, w ray.Wish) (err error) {
	outcomes := fleet.Each(ctx, nodes, func(ctx context.Context, target *fleet.Node) (resources.Resolved, error) {
		part, err := node.PartOf(ctx, target, w, target.Head)
		if err != nil {
			return resources.Resolved{}, err
		}
		return fleet.Call(ctx, target, node.Resolve, part)
	})
	all := []resources.Resolved{}
	for _, outcome := range outcomes {
		if exit.CodeOf(outcome.Err, exit.Failed) == exit.Usage {
			return exit.Usage.Wrap(fleet.Failures(outcomes))
		} else if outcome.Err == nil {
			all = append(all, outcome.Value)
		}
	}
	for _, warning := range resources.Warnings(all) {
		c.Logf("warning: %s", warning)
	}
	if c.Flags.Bool("json") {
		err = cli.PrintJSON(all)
	} else if len(all) > 0 {
		err = cli.PrintTable([]string{"NAME", "NODES", "VALUE", "FROM"}, resourceRows(all))
	}
	return cmp.Or(err, fleet.Failures(outcomes))
}

// resourceRows has a row for each value, with all the nodes that have it for the same reason.
func resourceRows(all []resources.Resolved) [][]string {
	type row struct{ name, value, source string }
	var quantities, labels []row
	having := map[row][]string{}
	for _, resolved := range all {
		for _, name := range slices.Sorted(maps.Keys(resolved.Sources)) {
			r, list := row{name, amount(resolved.Resources, name), resolved.Sources[name]}, &quantities
			if value, isLabel := resolved.Labels[name]; isLabel {
				r.name, r.value, list = "label "+name, value, &labels
			}
			if having[r] == nil {
				*list = append(*list, r)
			}
			having[r] = append(having[r], resolved.Node)
		}
	}
	var rows [][]string
	for _, list := range [][]row{quantities, labels} {
		slices.SortStableFunc(list, func(a, b row) int { return cmp.Compare(a.name, b.name) })
		for _, r := range list {
			rows = append(rows, []string{r.name, hostlist.Fold(having[r]), r.value, r.source})
		}
	}
	return rows
}
