package supervisor

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/scheduler"
)

// threeNodes is a cluster whose nodes have no sessions, so that it decides and sends nothing. said ends its log.
func threeNodes(t *testing.T, given ray.Given, up bool) (c *cluster, said func() string) {
	settings, err := given.Settings()
	if err != nil {
		t.Fatal(err)
	}
	c = &cluster{
		agent: agent.New(scheduler.Local{}), wish: ray.Wish{Given: given}, settings: settings,
		log: log{listeners: map[*listener]bool{}}, up: make(chan struct{}), unused: make(chan struct{}),
	}
	c.over, c.fail = context.WithCancelCause(t.Context())
	for i := range 3 {
		m := &member{Node: &fleet.Node{}, state: ray.Up, hangUp: func() {}}
		m.Name = fmt.Sprint("n", i)
		c.members = append(c.members, m)
	}
	if up {
		close(c.up)
	}
	var lines strings.Builder
	listener := listen(&lines)
	c.log.add(listener)
	return c, func() string {
		close(listener.lines)
		<-listener.flushed
		return lines.String()
	}
}

func (c *cluster) kill(index int, transient bool) {
	m := c.members[index]
	c.handle(event{member: m, Event: node.Event{Attempt: m.attempt, Died: &node.Death{Description: "it broke", Transient: transient}}})
}

func TestWorkersAreRestartedAndThenLost(t *testing.T) {
	c, said := threeNodes(t, ray.Given{"max-worker-restarts": {"1"}, "min-nodes": {"2"}}, true)
	c.kill(1, false)
	c.kill(1, false)
	c.kill(1, false) // of a node that is gone
	if c.over.Err() != nil {
		t.Fatal(context.Cause(c.over))
	}
	c.handle(event{member: c.members[2], end: fleet.ErrLost})
	if got := fmt.Sprint(context.Cause(c.over)); !strings.HasPrefix(got, "lost n2, which leaves fewer than --min-nodes 2: its agent stopped") {
		t.Errorf("the cluster ended with %q", got)
	}
	const want = "berth-ray: n1: restarting its worker (1 of 1): it broke\nberth-ray: going on with 2 nodes, without n1: it broke\n"
	if got := said(); got != want {
		t.Errorf("the log has %q", got)
	}
}

func TestTheHeadIsNeverRestarted(t *testing.T) {
	c, _ := threeNodes(t, nil, true)
	if c.kill(0, true); fmt.Sprint(context.Cause(c.over)) != "lost the head, n0: it broke" {
		t.Errorf("the cluster ended with %v", context.Cause(c.over))
	}
}

func TestAStartRetriesOnlyPassingFaults(t *testing.T) {
	c, _ := threeNodes(t, nil, false)
	c.kill(1, false)
	for range startRetries {
		c.kill(2, true)
	}
	if c.members[1].state != ray.Gone || c.members[2].state == ray.Gone {
		t.Fatalf("the nodes are %s and %s", c.members[1].state, c.members[2].state)
	}
	c.kill(2, true)
	if err := c.startFailure(); exit.CodeOf(err, exit.Failed) != exit.Internal || !strings.Contains(err.Error(), "n[1-2]: it broke") {
		t.Errorf("the start failed with %v", err)
	}
}

func TestRetriesWaitForTheHeadAndForEachOther(t *testing.T) {
	c, _ := threeNodes(t, nil, false)
	queued := func() string { return fmt.Sprint(c.members[1].queued, c.members[2].queued) }
	c.members[0].state = ray.Starting
	c.kill(0, true)
	for index, want := range []string{"true true", "false true", "false false"} {
		if queued() != want {
			t.Fatalf("before n%d has joined, queued are %s", index, queued())
		}
		m := c.members[index]
		c.handle(event{member: m, Event: node.Event{Attempt: m.attempt, Joined: []int{1}}})
	}
}

func TestNewsOfAReplacedRayIsIgnored(t *testing.T) {
	c, _ := threeNodes(t, nil, true)
	c.members[0].attempt = 2
	if c.handle(event{member: c.members[0], Event: node.Event{Attempt: 1, Died: &node.Death{}}}); c.over.Err() != nil {
		t.Error(context.Cause(c.over))
	}
}

func TestALaterCommandMayRepeatSettingsButNotChangeThem(t *testing.T) {
	c, _ := threeNodes(t, ray.Given{"memory": {"1G"}}, true)
	for flag, want := range map[[2]string]exit.Code{
		{"memory", "1024M"}: exit.OK, {"min-nodes", "1"}: exit.OK, {"memory", "2G"}: exit.Usage, {"no-dashboard", "true"}: exit.Usage,
	} {
		if err := c.suits(ray.Given{flag[0]: {flag[1]}}); exit.CodeOf(err, exit.Failed) != want {
			t.Errorf("%v: %v", flag, err)
		}
	}
}
