package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
)

// A loan is another job's nodes.
type loan struct {
	ray.Loan
	nodes []*fleet.Node
	// grace is the time between the SIGTERM that ends their job and the kill. It asks the scheduler once.
	grace func() time.Duration
	// settled gets the outcome once none of the nodes is still starting, and gone once all have left the cluster.
	settled, gone chan error
}

func (s *supervisor) lend(call *agent.Call, request ray.Loan) error {
	lent := fleet.FromRosters(call.Agent.Scheduler, request.Roster)
	defer lent.Close()
	grace := sync.OnceValue(func() time.Duration { return call.Agent.Grace(call) })
	l := &loan{request, lent.Nodes, grace, make(chan error, 1), make(chan error, 1)}
	c := s.accept(l)
	defer s.giveBack(l)
	if c == nil && !l.Standing {
		return ray.NotRunning
	}
	settled, gone, stopped := l.settled, l.gone, make(chan struct{})
	if c == nil || !c.do(func() { c.borrow(l) }) {
		offer(settled, nil)
	}
	if l.Standing {
		gone = nil
	} else {
		stopped = c.stopped
	}
	for {
		select {
		case err := <-settled:
			if err != nil && !l.Standing {
				return err
			}
			settled = nil
			_ = remote.Send(call.Stream, remote.None(false))
		case err := <-gone:
			return err
		case <-stopped:
			return nil
		case <-call.Done():
			return nil
		case <-call.Agent.Ending():
			// Programs may need these workers to save their state.
			if c, err := s.current(); err == nil {
				<-c.stopped
			}
			return nil
		}
	}
}

// accept returns the cluster that the loan must still be added to, if there is one.
func (s *supervisor) accept(l *loan) *cluster {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if l.Standing {
		s.loans[l] = true
	}
	if s.cluster == nil || s.cluster.over.Err() != nil {
		return nil
	}
	return s.cluster
}

// rosters describes the head's job as it is now, and the jobs that stand by it.
func (p *program) rosters() []remote.Roster {
	led, _ := p.agent.Led() // the cluster's existence shows that this agent leads
	rosters := []remote.Roster{led.Roster}
	p.supervisor.mutex.Lock()
	defer p.supervisor.mutex.Unlock()
	for l := range p.supervisor.loans {
		rosters = append(rosters, l.Roster)
	}
	slices.SortFunc(rosters[1:], func(a, b remote.Roster) int { return cmp.Compare(a.Members[0].Name, b.Members[0].Name) })
	return rosters
}

// giveBack hangs up on the nodes, which then leave the cluster and clean up by themselves.
func (s *supervisor) giveBack(l *loan) {
	s.mutex.Lock()
	delete(s.loans, l)
	c := s.cluster
	s.mutex.Unlock()
	if c == nil {
		return
	}
	c.do(func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		for _, m := range l.membersOf(c) {
			if m.state != ray.Gone && !m.dismissed {
				c.lose(m, fmt.Errorf("%v took it back", m.Run))
			}
			m.dismissed = true
			m.hangUp()
		}
	})
}

// do runs a task on the cluster's goroutine, once the cluster is up, and waits for it.
func (c *cluster) do(task func()) bool {
	select {
	case <-c.up:
	case <-c.over.Done():
		return false
	}
	done := make(chan struct{})
	select {
	case c.tasks <- func() { task(); close(done) }:
		<-done
		return true
	case <-c.over.Done():
		return false
	}
}

func (c *cluster) borrow(l *loan) {
	if c.over.Err() != nil {
		offer(l.settled, nil)
		return
	}
	for _, lent := range l.nodes {
		c.enlist(lent, l)
	}
}

func (l *loan) membersOf(c *cluster) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.loan != l })
}

// review tells the lender how its nodes fare.
func (l *loan) review(c *cluster) {
	starting, running := false, false
	var outcomes []fleet.Outcome[remote.None]
	for _, m := range l.membersOf(c) {
		starting, running = starting || m.state == ray.Starting, running || m.state == ray.Up || m.dismissed && !m.ended
		outcome := fleet.Outcome[remote.None]{Node: m.Node}
		if !m.dismissed {
			outcome.Err = m.failure
		}
		outcomes = append(outcomes, outcome)
	}
	if starting {
		return
	}
	err := fleet.Failures(outcomes)
	if offer(l.settled, err); !running {
		offer(l.gone, err)
	}
}

func offer(outcome chan<- error, err error) {
	select {
	case outcome <- err:
	default:
	}
}
