package alloc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/alloc/standby"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const (
	// tendPause is the longest between two looks at the state folder. For urgentTime after a loss it is also the longest
	// between two tries to start an agent, and that saves a job whose first node reboots: Slurm ends a job whose batch
	// script it finds missing, unless the job has made a step in the last 20 s.
	tendPause  = 10 * time.Second
	urgentTime = 15 * time.Minute
	calmPause  = 5 * time.Minute
	// gatherTime lets many nodes that are lost together cost one launch.
	gatherTime = 500 * time.Millisecond
)

var (
	errRosterReplaced = errors.New("this job's agents have ended or been replaced")
	errSucceeded      = errors.New("another node has taken this job over")
)

// A tender keeps an agent on each of one job's nodes, and the job's roster true.
type tender struct {
	*holder
	key []byte
	// opened are the agents that the holder began with, whose connections keep within the limit on open files.
	opened map[netip.AddrPort]*fleet.Node
	guards crew
	// lost holds the agents that do not answer.
	lost     map[netip.AddrPort]bool
	losses   chan netip.AddrPort
	revivals chan revival
	lostAt   time.Time
	// tries paces the revivals, and reviving counts those that have not ended.
	tries    backoff
	reviving int
}

// tend returns when these agents are no longer this holder's to keep.
func (h *holder) tend(ctx context.Context, agents *fleet.Fleet) error {
	t := &tender{
		holder: h, key: agents.Rosters[0].Key, opened: map[netip.AddrPort]*fleet.Node{}, guards: crew{}, lost: map[netip.AddrPort]bool{},
		losses: make(chan netip.AddrPort), revivals: make(chan revival), tries: backoff{first: time.Second},
	}
	for _, node := range agents.Nodes {
		if endpoint, err := node.Endpoint(ctx); err == nil {
			t.opened[endpoint.Address] = node
		}
	}
	for news := (revival{}); ctx.Err() == nil; {
		if standby.Term(t.folder, t.own.Run) > t.term {
			return errSucceeded
		}
		p, ok := t.published(t.own.Run)
		if !ok || !bytes.Equal(p.Roster.Key, t.key) {
			return errRosterReplaced
		}
		roster := t.mend(ctx, p, news)
		t.guards.fit(ctx, roster, t.guard)
		news = t.awaitChange(ctx, t.retry(ctx, slices.DeleteFunc(slices.Clone(roster.Members), t.answers)))
	}
	return context.Cause(ctx)
}

func (t *tender) answers(member remote.Member) bool {
	return member.Failure == "" && !t.lost[member.Address]
}

// retry begins a revival if one is due, and says when to come back. One that hangs holds up the next for a while only.
func (t *tender) retry(ctx context.Context, missing []remote.Member) (pause time.Duration) {
	if len(missing) == 0 {
		return tendPause
	}
	if t.tries.longest = tendPause; time.Since(t.lostAt) > urgentTime {
		t.tries.longest = calmPause
	}
	next := func() time.Duration {
		if t.reviving > 0 {
			return time.Until(t.tries.next.Add(max(tendPause-t.tries.pause, 0)))
		}
		return time.Until(t.tries.next)
	}
	if next() <= 0 {
		t.tries.asked()
		t.reviving++
		go func() {
			select {
			case t.revivals <- t.revive(ctx, t.key, missing):
			case <-ctx.Done():
			}
		}()
	}
	return min(next(), tendPause)
}

func (t *tender) awaitChange(ctx context.Context, pause time.Duration) revival {
	for due := time.After(pause); ; {
		select {
		case address := <-t.losses:
			t.guards.drop(address)
			t.tries.reset()
			t.lost[address], t.lostAt, due = true, time.Now(), time.After(gatherTime)
		case news := <-t.revivals:
			t.reviving--
			return news
		case <-due:
			return revival{}
		case <-ctx.Done():
			return revival{}
		}
	}
}

// guard has one agent stand by, and reports it when it cannot be called any more.
func (t *tender) guard(ctx context.Context, agent remote.Roster) {
	node := t.opened[agent.Members[0].Address]
	if node == nil {
		revived := fleet.FromRosters(t.sched, agent)
		defer revived.Close()
		node = revived.Nodes[0]
	}
	dir, _ := os.Getwd()
	request := standby.Request{
		Folder: t.folder, Run: t.own.Run, Handle: t.own.Handle, Agent: agent.Members[0].Address,
		Term: t.term, Argv: t.holdCommand(), Dir: cmp.Or(dir, "/"), Log: t.logPath(t.own.ID()),
	}
	for {
		session, err := fleet.Start(ctx, node, standby.Service, request, nil)
		if err == nil {
			_, err = session.Next()
		}
		if err != nil {
			break
		}
		_ = session.Wait()
		sleep(ctx, quickTick) // the connection's end may not have shown yet
	}
	select {
	case t.losses <- agent.Members[0].Address:
	case <-ctx.Done():
	}
}

// mend publishes what has changed, and returns the roster as it should be.
func (t *tender) mend(ctx context.Context, p remote.Publication, news revival) remote.Roster {
	var members []remote.Member
	var revived []string
	for _, member := range p.Roster.Members {
		if !t.answers(member) {
			member.Failure = cmp.Or(member.Failure, fleet.ErrAgentLost.Error())
			if found, ok := news.agents[member.Name]; ok {
				member, revived = found, append(revived, member.Name)
				delete(t.lost, member.Address)
			} else if slices.Contains(news.gone, member.Name) {
				continue
			}
		}
		members = append(members, member)
	}
	if len(revived) == 0 && news.abandon != nil { // an earlier try was first
		news.abandon()
	}
	// A lost head gives way to this node. This node's own agent is waited for.
	here := slices.IndexFunc(members, func(member remote.Member) bool { return member.Name == t.sched.NodeName() })
	if here > 0 && (members[0].Failure != "" || members[0].Name != p.Roster.Members[0].Name) {
		members = fleet.MoveToFront(members, here)
	}
	if len(members) == 0 || reflect.DeepEqual(members, p.Roster.Members) {
		return p.Roster
	}
	if p.Roster.Members = members; members[0].Failure == "" {
		err := t.republish(ctx, p)
		if t.report(err); err == nil && len(revived) > 0 {
			t.logf("%s has an agent again", hostlist.Fold(revived))
		}
		select {
		case t.revised <- struct{}{}:
		default:
		}
	}
	return p.Roster
}
