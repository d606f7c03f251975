package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// moreFailuresTime is the wait after one node's failure, so that those with the same cause are named together.
const moreFailuresTime = 200 * time.Millisecond

// start prepares every node before it starts Ray on any, so that a mistake costs a moment and changes nothing.
func (c *cluster) start(own []*fleet.Node) error {
	if err := c.led.Folder.Create(c.tokenFile(), []byte(c.token)); err != nil {
		return err
	}
	deadline := time.After(c.settings.StartTimeout)
	unprepared := func(m *member) bool { return m.session == nil }
	head := c.enlist(own[0], nil)
	if node.BuildsEnvironment(c.wish.Argv) {
		if err := c.await(deadline, unprepared); err != nil {
			return err
		}
	}
	for _, worker := range own[1:] {
		c.enlist(worker, nil)
	}
	for _, founder := range c.founders {
		c.borrow(founder)
	}
	if err := c.await(deadline, unprepared); err != nil {
		return err
	}
	c.warn()
	c.mutex.Lock()
	c.order(head)
	c.mutex.Unlock()
	if err := c.await(deadline, func(m *member) bool { return m.state != ray.Up }); err != nil {
		return err
	}
	c.announce()
	return nil
}

// await handles events until no node is pending. It fails with the first of the job's own nodes.
func (c *cluster) await(deadline <-chan time.Time, pending func(*member) bool) error {
	waiting := func(m *member) bool { return m.state != ray.Gone && pending(m) }
	failed := func(m *member) bool { return m.failure != nil && m.loan == nil }
	for c.count(waiting) > 0 && c.count(failed) == 0 {
		if c.step(c.over.Done(), deadline) {
			continue
		}
		if c.over.Err() != nil {
			return context.Cause(c.over)
		}
		var late []string
		for _, m := range c.members {
			if waiting(m) {
				late = append(late, m.Name)
			}
		}
		return exit.Hint(fmt.Errorf("Ray did not start on %s within %v", hostlist.Fold(late), c.settings.StartTimeout), //nolint:staticcheck // a name
			"'berth-ray check' tests the network; for a slow filesystem, try --stage-env or a longer --start-timeout")
	}
	if c.count(failed) == 0 {
		return nil
	}
	for more := time.After(moreFailuresTime); c.count(waiting) > 0 && c.step(nil, more); {
	}
	return c.startFailure()
}

func (c *cluster) startFailure() error {
	var outcomes []fleet.Outcome[remote.None]
	code := exit.Internal
	for _, m := range c.members {
		outcomes = append(outcomes, fleet.Outcome[remote.None]{Node: m.Node, Err: m.failure})
		if exit.CodeOf(m.failure, exit.Internal) == exit.Usage {
			code = exit.Usage
		}
	}
	return code.Errorf("cannot start Ray on %w", fleet.Failures(outcomes))
}

// warn gives each warning once, with its nodes.
func (c *cluster) warn() {
	var all []resources.Resolved
	for _, m := range c.members {
		all = append(all, m.prepared.Resolved)
	}
	for _, warning := range resources.Warnings(all) {
		c.log.tellf("warning: %s", warning)
	}
}

func (c *cluster) announce() {
	total, up := resources.Quantities{}, 0
	for _, m := range c.members {
		if m.state != ray.Up {
			continue
		}
		up++
		for name, amount := range m.prepared.Resolved.Resources {
			total[name] += amount
		}
	}
	head := c.members[0]
	c.log.tellf("Ray %s is up after %.1f s: %s (head %s), %s, %s, %s for tasks and %s for objects",
		head.prepared.Version, time.Since(c.since).Seconds(), text.Count(up, "node"), head.Name,
		text.Count(int(total[resources.CPU]), "CPU"), text.Count(int(total[resources.GPU]), "GPU"),
		humanize.IBytes(uint64(total[resources.Memory])), humanize.IBytes(uint64(total[resources.ObjectStore])))
	if c.head.TokenPath == "" {
		c.log.tellf("warning: this Ray has no token, so any user of the cluster can run code in it")
	}
}
