package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/stage"
	"github.com/berth-hpc/berth/internal/text"
)

// A member is the supervisor's view of one node.
type member struct {
	*fleet.Node
	loan   *loan
	hangUp context.CancelFunc
	// session is set once the node is prepared.
	session  *fleet.Session[node.Event]
	prepared node.Prepared
	state    ray.State
	// attempt counts the orders to start, and restarts those that followed a death.
	attempt, restarts int
	// queued is set while it waits its turn for a retry.
	queued    bool
	vital     []int
	dismissed bool
	// ended is set when the session has, and failure if that or a death took the node out.
	ended   bool
	failure error
}

// An event is a node's, or else the end of its session.
type event struct {
	node.Event
	member  *member
	session *fleet.Session[node.Event]
	end     error
}

// enlist begins preparing a node.
func (c *cluster) enlist(target *fleet.Node, from *loan) *member {
	ctx, hangUp := context.WithCancel(context.Background())
	m := &member{Node: target, loan: from, hangUp: hangUp, state: ray.Starting}
	c.mutex.Lock()
	c.members = append(c.members, m)
	assignment := node.Assignment{
		Argv: c.wish.Argv, JobLog: c.log.jobLog, ClusterID: c.id, Token: c.token, Instance: c.instance, Lent: from != nil,
	}
	wish, head := c.wish, c.members[0]
	c.mutex.Unlock()
	if from != nil {
		if wish.Given = from.Given.Over(wish.Given); from.Caller.Dir != "" {
			wish.Caller = from.Caller
		}
	}
	go func() {
		if from != nil {
			assignment.Grace = from.grace()
		}
		var err error
		if assignment.Part, err = node.PartOf(ctx, target, wish, m == head); err == nil {
			assignment.Peers = stage.Peers{Occasion: c.id, Head: head.Roster(), Self: m.Roster()}
			err = c.follow(ctx, m, assignment)
		}
		c.post(event{member: m, end: err})
	}()
	return m
}

func (c *cluster) follow(ctx context.Context, m *member, assignment node.Assignment) error {
	session, err := fleet.Start(ctx, m.Node, node.Serve, assignment, nil)
	for err == nil {
		var news node.Event
		if news, err = session.Next(); err == nil {
			c.post(event{Event: news, member: m, session: session})
		}
	}
	return err
}

func (c *cluster) post(e event) {
	select {
	case c.events <- e:
	case <-c.stopped:
	}
}

// step handles one event or task. It reports false if interrupt or timeout came first.
func (c *cluster) step(interrupt <-chan struct{}, timeout <-chan time.Time) bool {
	select {
	case e := <-c.events:
		c.handle(e)
	case task := <-c.tasks:
		task()
	case <-interrupt:
		return false
	case <-timeout:
		return false
	}
	return true
}

func (c *cluster) handle(e event) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch m := e.member; {
	case e.end != nil:
		c.ended(m, e.end)
	case e.Notice != "":
		c.log.tellf("%s: %s", m.Name, e.Notice)
	case e.Prepared != nil:
		if m.session, m.prepared = e.session, *e.Prepared; isClosed(c.up) {
			c.order(m)
		}
	case e.Left:
		m.dismissed = true
		c.lose(m, errors.New("it left because its job is ending"))
	case e.Attempt != m.attempt || m.state == ray.Gone: // of a Ray that has been replaced
	case e.Launched != nil:
		c.head = *e.Launched
		for _, worker := range c.members[1:] {
			if !worker.queued {
				c.order(worker)
			}
		}
	case e.Joined != nil:
		if m.state, m.vital = ray.Up, e.Joined; isClosed(c.up) {
			c.log.tellf("%s joined the Ray cluster", m.Name)
		}
	case e.Died != nil:
		c.died(m, *e.Died)
	}
	if !isClosed(c.up) {
		c.pace()
	}
	if e.member.loan != nil {
		e.member.loan.review(c)
	}
}

// order starts Ray on a node, or starts it anew.
func (c *cluster) order(m *member) {
	if m.session == nil || m.state == ray.Gone || m.dismissed || c.over.Err() != nil {
		return
	}
	m.attempt, m.state = m.attempt+1, ray.Starting
	order := node.Order{Attempt: m.attempt, Head: c.headAddress(node.GCS)}
	for _, other := range c.members {
		if order.Hosts = append(order.Hosts, other.Name); other.session != nil {
			order.Hosts = append(order.Hosts, other.prepared.Address.String())
		}
	}
	go remote.Send(m.session.Stream, order) //nolint:errcheck // the session's end is an event
}

func (c *cluster) headAddress(port node.Port) netip.AddrPort {
	return netip.AddrPortFrom(c.members[0].prepared.Address, c.head.Ports.Of(port))
}

const startRetries = 2

func (c *cluster) died(m *member, death node.Death) {
	err := exit.Parse(death.Description)
	isHead, isUp := m == c.members[0], isClosed(c.up)
	switch {
	case c.over.Err() != nil || m.dismissed:
		m.state = ray.Gone
	case !isUp && death.Transient && m.restarts < startRetries:
		m.restarts++
		c.log.tellf("%s: trying again: %s", m.Name, err.Error()) // its hint is for a last failure
		c.retry(m)
	case isUp && !isHead && !c.jobIsEnding() && m.restarts < c.settings.WorkerRestarts:
		m.restarts++
		c.log.tellf("%s: restarting its worker (%d of %d): %w", m.Name, m.restarts, c.settings.WorkerRestarts, err)
		c.order(m)
	default:
		c.lose(m, err)
	}
}

func (c *cluster) ended(m *member, err error) {
	m.ended = true
	m.hangUp()
	if errors.Is(err, fleet.ErrLost) {
		err = fleet.ErrAgentLost
	}
	switch {
	case !m.dismissed && m.state != ray.Gone && c.over.Err() == nil:
		c.lose(m, err)
	case m.dismissed && m.session != nil && !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled):
		c.log.tellf("%s: clean-up: %w", m.Name, err)
	}
	m.state = ray.Gone
}

// lose takes a node out for good.
func (c *cluster) lose(m *member, cause error) {
	m.state, m.failure = ray.Gone, cause
	remaining := c.count(func(other *member) bool { return other.state != ray.Gone })
	switch {
	case !isClosed(c.up) && m.loan == nil: // start reports it
	case m == c.members[0]:
		c.fail(fmt.Errorf("lost the head, %s: %w", m.Name, cause))
	case remaining < c.settings.MinNodes && !c.jobIsEnding():
		c.fail(fmt.Errorf("lost %s, which leaves fewer than --min-nodes %d: %w", m.Name, c.settings.MinNodes, cause))
	default:
		c.log.tellf("going on with %s, without %s: %w", text.Count(remaining, "node"), m.Name, cause)
	}
}

func (c *cluster) count(match func(*member) bool) int {
	n := 0
	for _, m := range c.members {
		if match(m) {
			n++
		}
	}
	return n
}

// dismiss tells a node to stop Ray and clean up.
func (c *cluster) dismiss(m *member) {
	if m.dismissed = true; m.session == nil {
		m.hangUp()
		return
	}
	go remote.Send(m.session.Stream, node.Order{Stop: true, Succeeded: c.succeeded}) //nolint:errcheck // as in order
}

// stopMembers has no deadline of its own, because saving the user's files takes what it takes. A node that falls
// silent is dropped by its connection's heartbeat.
func (c *cluster) stopMembers() {
	c.mutex.Lock()
	for _, m := range c.members {
		c.dismiss(m)
	}
	c.mutex.Unlock()
	for c.count(func(m *member) bool { return !m.ended }) > 0 {
		c.step(nil, nil)
	}
}
