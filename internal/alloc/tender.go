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
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const (
	// tendPause is between looks at the state folder.
	tendPause = 10 * time.Second
	// For urgentTime after a loss, agents are launched every tendPause. That is also what saves a job whose first
	// node reboots: Slurm ends one whose batch script it finds missing, unless it has launched a step in the last 20 s.
	urgentTime = 15 * time.Minute
	calmPause  = 5 * time.Minute
	// revivalTime bounds one try, and holds its agents until they are published.
	revivalTime = 2 * time.Minute
	probeTime   = 2 * time.Second
	lostAgent   = "its agent stopped answering: the node crashed, was cut off, or the agent was killed"
)

var (
	errRosterReplaced = errors.New("this job's agents have ended or been replaced")
	errSucceeded      = errors.New("another node has taken this job over")
)

// A tender keeps an agent on each of one job's nodes, and the job's roster true.
type tender struct {
	*holder
	key    []byte
	guards crew
	// lost holds the agents that do not answer.
	lost     map[netip.AddrPort]bool
	losses   chan netip.AddrPort
	revivals chan revival
	ticks    <-chan time.Time
	// lostAt and tried are the times of the last loss and of the last try to undo one.
	lostAt, tried time.Time
}

// A revival is the outcome of one try: the nodes that the job still has, and agents for some that had none.
type revival struct {
	job     scheduler.Job
	members []remote.Member
}

// tend returns when these agents are no longer this holder's to keep.
func (h *holder) tend(ctx context.Context, key []byte) error {
	t := &tender{
		holder: h, key: key, guards: crew{}, lost: map[netip.AddrPort]bool{},
		losses: make(chan netip.AddrPort), revivals: make(chan revival), ticks: time.Tick(tendPause),
	}
	var news *revival
	for {
		if standby.Term(t.folder, t.own.Run) > t.term {
			return errSucceeded
		}
		p, ok := t.published(t.own.Run)
		if !ok || !bytes.Equal(p.Roster.Key, key) {
			return errRosterReplaced
		}
		roster := t.mend(ctx, p, news)
		t.guards.fit(ctx, roster, t.guard)
		missing := slices.DeleteFunc(slices.Clone(roster.Members), t.answers)
		if len(missing) > 0 && (time.Since(t.lostAt) < urgentTime && news == nil || time.Since(t.tried) > calmPause) {
			t.tried = time.Now()
			go t.revive(ctx, missing)
		}
		if news = t.awaitChange(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func (t *tender) answers(member remote.Member) bool {
	return member.Failure == "" && !t.lost[member.Address]
}

// awaitChange gathers losses for a moment, so that many nodes cost one launch and a dying agent cannot cause a spin.
func (t *tender) awaitChange(ctx context.Context) *revival {
	const gatherTime = 500 * time.Millisecond
	for due, gathering := t.ticks, false; ; {
		select {
		case address := <-t.losses:
			t.guards.drop(address)
			if t.lost[address], t.lostAt = true, time.Now(); !gathering {
				due, gathering = time.After(gatherTime), true
			}
		case news := <-t.revivals:
			return &news
		case <-due:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// guard has one agent stand by, and reports it when it cannot be called any more.
func (t *tender) guard(ctx context.Context, agent remote.Roster) {
	own := fleet.FromRosters(t.sched, agent)
	defer own.Close()
	dir, _ := os.Getwd()
	request := standby.Request{
		Folder: t.folder, Run: t.own.Run, Term: t.term, Argv: t.holdCommand(), Dir: cmp.Or(dir, "/"), Log: t.logPath(t.own.ID()),
	}
	for {
		session, err := fleet.Start(ctx, own.Nodes[0], standby.Service, request, nil)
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

// revive takes back the agents that answer again, and starts new ones for the rest.
func (t *tender) revive(parent context.Context, missing []remote.Member) {
	ctx, cancel := context.WithTimeout(parent, revivalTime)
	context.AfterFunc(ctx, cancel)
	job, err := t.sched.Describe(ctx, t.own.ID())
	if err != nil || job.Phase != scheduler.Running {
		return
	}
	news := revival{job: job}
	missing = slices.DeleteFunc(missing, func(member remote.Member) bool { return !job.Has(member.Name) })
	for i := range missing {
		missing[i].Failure = ""
	}
	old := fleet.FromRosters(t.sched, remote.Roster{Key: t.key, Members: missing})
	defer old.Close()
	probing, stop := context.WithTimeout(ctx, probeTime)
	defer stop()
	var bare []scheduler.Node
	for i, outcome := range fleet.Each(probing, old.Nodes, func(ctx context.Context, node *fleet.Node) (remote.None, error) {
		_, err := node.Connect(ctx)
		return false, err
	}) {
		if outcome.Err == nil {
			news.members = append(news.members, missing[i])
		} else {
			bare = append(bare, missing[i].Node)
		}
	}
	if len(bare) > 0 {
		started, err := fleet.Revive(ctx, t.sched, job, t.key, bare)
		t.report(err)
		news.members = append(news.members, started...)
	}
	select {
	case t.revivals <- news:
	case <-ctx.Done():
	}
}

// mend publishes what has changed, and returns the roster as it should be.
func (t *tender) mend(ctx context.Context, p remote.Publication, news *revival) remote.Roster {
	var members []remote.Member
	var revived []string
	for _, member := range p.Roster.Members {
		if !t.answers(member) {
			member.Failure = cmp.Or(member.Failure, lostAgent)
		}
		if news != nil && member.Failure != "" {
			if i := slices.IndexFunc(news.members, func(m remote.Member) bool { return m.Name == member.Name }); i >= 0 {
				member, revived = news.members[i], append(revived, member.Name)
				delete(t.lost, member.Address)
			} else if !news.job.Has(member.Name) {
				continue
			}
		}
		members = append(members, member)
	}
	// A lost head gives way to this node. This node's own agent is waited for.
	here := slices.IndexFunc(members, func(member remote.Member) bool { return member.Name == t.sched.NodeName() })
	if here > 0 && (members[0].Failure != "" || members[0].Name != p.Roster.Members[0].Name) {
		members = slices.Concat(members[here:here+1], members[:here], members[here+1:])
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
