package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A result is a finding and the nodes that had it.
type result struct {
	node.Finding
	Nodes []string `json:"nodes"`
}

type results []*result

func (all *results) add(name string, findings ...node.Finding) {
	for _, finding := range findings {
		index := slices.IndexFunc(*all, func(r *result) bool { return r.Finding == finding })
		if index < 0 {
			// It goes after the same check's other results.
			for index = len(*all); index > 0 && (*all)[index-1].Check != finding.Check; index-- {
			}
			if index == 0 {
				index = len(*all)
			}
			*all = slices.Insert(*all, index, &result{Finding: finding})
		}
		(*all)[index].Nodes = append((*all)[index].Nodes, name)
	}
}

type inspected struct {
	node.Report
	session *fleet.Session[node.Report]
}

// Check tests whether Ray could run on the job's nodes, without starting it.
func Check(c *cli.Context) error {
	w, err := wish(c)
	if err != nil {
		return err
	}
	return fleet.OnSelected(c, func(ctx context.Context, nodes []*fleet.Node) error { return check(ctx, c, nodes, w) })
}

func check(ctx context.Context, c *cli.Context, nodes []*fleet.Node, w ray.Wish) error {
	stateRoot, err := state.Root()
	if err != nil {
		return err
	}
	registry, err := heads.Dir(c.Flags.String("registry"), nodes[0].Run.Cluster)
	if registry == "" { // any other error shows again as a finding
		return err
	}
	var all results
	probes := map[string]string{}
	for name, dir := range map[string]string{"state folder": stateRoot, "registry": registry} {
		probe, err := makeProbe(dir)
		if err != nil {
			all.add(c.Scheduler.NodeName(), node.Failure(name, err, "use a writable, shared folder that has hard links: BERTH_STATE_DIR, --registry"))
			continue
		}
		defer os.Remove(probe)
		probes[name] = probe
	}
	outcomes := fleet.Each(ctx, nodes, func(ctx context.Context, target *fleet.Node) (i inspected, err error) {
		part, err := node.PartOf(ctx, target, w, target.Head)
		if err == nil {
			i.session, err = fleet.Start(ctx, target, node.Check, node.Inspection{Part: part, Argv: w.Argv, Probes: probes}, nil)
		}
		if err == nil {
			i.Report, err = i.session.Next()
		}
		return i, err
	})
	dialPeers(ctx, outcomes)
	for _, outcome := range outcomes {
		if all.add(outcome.Node.Name, outcome.Value.Findings...); outcome.Err != nil {
			all.add(outcome.Node.Name, node.Failure("node", outcome.Err, "mend that, or exclude the node from the job"))
		}
	}
	all.requireOneVersion(node.RayCheck)
	all.requireOneVersion(node.PythonCheck)
	return all.print(c.Flags.Bool("json"))
}

// makeProbe makes a file as the registry and the state folder do, by a hard link.
func makeProbe(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, ".check-*")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	return file.Name() + ".link", errors.Join(file.Close(), os.Link(file.Name(), file.Name()+".link"))
}

// dialPeers has each node dial the head and its two neighbours, which tests every node in both directions.
func dialPeers(ctx context.Context, outcomes []fleet.Outcome[inspected]) {
	var ring []*fleet.Node
	var peers []node.Peer
	byNode := map[*fleet.Node]*fleet.Outcome[inspected]{}
	for i, outcome := range outcomes {
		if outcome.Err == nil && outcome.Value.Listening.IsValid() {
			ring, peers = append(ring, outcome.Node), append(peers, node.Peer{Name: outcome.Node.Name, Address: outcome.Value.Listening})
			byNode[outcome.Node] = &outcomes[i]
		}
	}
	for _, dialled := range fleet.Each(ctx, ring, func(_ context.Context, target *fleet.Node) (node.Report, error) {
		i, session := slices.Index(ring, target), byNode[target].Value.session
		_ = remote.Send(session.Stream, []node.Peer{peers[0], peers[(i+1)%len(peers)], peers[(i+len(peers)-1)%len(peers)]})
		return session.Next()
	}) {
		outcome := byNode[dialled.Node]
		outcome.Value.Findings, outcome.Err = append(outcome.Value.Findings, dialled.Value.Findings...), dialled.Err
	}
}

// requireOneVersion fails the nodes that differ from the first, which is the head.
func (all results) requireOneVersion(check string) {
	var first *result
	for _, r := range all {
		if r.Check != check || r.Verdict != node.Passed {
			continue
		}
		if first == nil {
			first = r
			continue
		}
		r.Verdict, r.Fix = node.Failed, "use one environment on all nodes"
		r.Detail += fmt.Sprintf(", but %s has %s", first.Nodes[0], first.Detail)
	}
}

func (all results) print(asJSON bool) (err error) {
	var rows [][]string
	failures := 0
	for _, r := range all {
		verdict, nodes := string(r.Verdict), hostlist.Fold(r.Nodes)
		for i, line := range strings.Split(r.Detail, "\n") {
			if rows = append(rows, []string{r.Check, verdict, nodes, line}); i > 0 {
				rows[len(rows)-1] = []string{"", "", "", line}
			}
		}
		if r.Fix != "" {
			rows = append(rows, []string{"", "", "", "fix: " + r.Fix})
		}
		if r.Verdict == node.Failed {
			failures++
		}
	}
	if asJSON {
		err = cli.PrintJSON(all)
	} else {
		err = cli.PrintTable([]string{"CHECK", "STATUS", "NODES", "DETAIL"}, rows)
	}
	if err == nil && failures > 0 {
		return exit.Failed.Errorf("%s failed", text.Count(failures, "check"))
	}
	return err
}
