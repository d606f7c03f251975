package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/joblog"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
)

// errUnused is how a cluster ends when nothing has gone wrong.
var errUnused = errors.New("the Ray cluster is no longer needed")

// A cluster is one life of Ray. One goroutine, live, starts it, follows its nodes' events and stops it.
type cluster struct {
	agent     *agent.Agent
	led       remote.Publication
	wish      ray.Wish
	settings  ray.Settings
	id, token string
	since     time.Time
	log       log
	founders  []*loan

	// over is done once the cluster has failed or is unused. Ray still runs until its last user has left.
	over    context.Context
	fail    context.CancelCauseFunc
	up      chan struct{}
	unused  chan struct{}
	stopped chan struct{}
	events  chan event
	// tasks are run by the cluster's goroutine.
	tasks chan func()
	// failureDumps counts the archives that failures have asked for.
	failureDumps atomic.Int32

	// mutex guards what follows. Only the cluster's goroutine changes members and head, so it reads them freely.
	mutex    sync.Mutex
	users    int
	programs int
	// savers counts the programs that were started to checkpoint, and saverEnded follows each one's end.
	savers     int
	saverEnded *sync.Cond
	standing   bool
	succeeded  bool
	members    []*member
	head       node.Launched
	instance   int
}

func newCluster(a *agent.Agent, wish ray.Wish) (*cluster, error) {
	led, err := a.Led()
	if err != nil {
		return nil, err
	}
	settings, err := wish.Given.Settings()
	if err != nil {
		return nil, err
	}
	const idLength = 8
	c := &cluster{
		agent: a, led: led, wish: wish, settings: settings, since: time.Now(), succeeded: true,
		id: strings.ToLower(rand.Text()[:idLength]), token: rand.Text() + rand.Text(),
		log: log{listeners: map[*listener]bool{}, jobLog: joblog.File(led.Roster.Log)},
		up:  make(chan struct{}), unused: make(chan struct{}), stopped: make(chan struct{}),
		events: make(chan event), tasks: make(chan func()),
	}
	c.saverEnded = sync.NewCond(&c.mutex)
	c.over, c.fail = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *cluster) live() {
	release, _ := c.agent.Hold()
	defer release()
	defer close(c.stopped)
	go c.standDownWhenOver()
	own := fleet.FromRosters(c.agent.Scheduler, c.led.Roster)
	defer own.Close()
	defer c.register(own.Nodes[0].Name)()
	defer os.Remove(c.tokenPath())

	if err := c.start(own.Nodes); err != nil {
		c.fail(err)
	} else {
		close(c.up)
	}
	for !isClosed(c.unused) {
		c.step(c.unused, nil)
	}
	c.stopMembers()
}

// standDownWhenOver ends what "berth-ray start" asked for when the cluster fails or the job ends.
func (c *cluster) standDownWhenOver() {
	select {
	case <-c.over.Done():
	case <-c.agent.Ending():
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.standing && c.users == 0 && c.over.Err() != nil && !errors.Is(context.Cause(c.over), errStopped) {
		c.log.tellf("%w", context.Cause(c.over))
	}
	c.standing = false
	c.endIfUnused()
}

func (c *cluster) endIfUnused() {
	if c.users == 0 && !c.standing && !isClosed(c.unused) {
		c.fail(errUnused)
		close(c.unused)
	}
}

func (c *cluster) launched() node.Launched {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.head
}

func (c *cluster) jobIsEnding() bool { return isClosed(c.agent.Ending()) }

func (c *cluster) tokenFile() state.File {
	return state.File{Run: c.led.Roster.Run, Name: "ray-token-" + c.id}
}

func (c *cluster) tokenPath() string { return c.led.Folder.Path(c.tokenFile()) }

func (c *cluster) awaitUp(ctx context.Context) error {
	select {
	case <-c.up:
	case <-c.over.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return context.Cause(c.over)
}

// A user is a command that keeps the cluster up.
type user struct {
	*cluster
	stopListening func()
}

// admit returns nil if the cluster is over.
func (c *cluster) admit(log *listener) *user {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.over.Err() != nil {
		return nil
	}
	c.users++
	return &user{c, c.log.add(log)}
}

func (u *user) stand() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.standing = u.over.Err() == nil && !u.jobIsEnding()
}

// leave waits for the clean-up, if this was the last user.
func (u *user) leave(succeeded bool) {
	defer u.stopListening()
	u.mutex.Lock()
	u.users--
	u.succeeded = u.succeeded && succeeded
	u.endIfUnused()
	u.mutex.Unlock()
	if isClosed(u.unused) {
		<-u.stopped
	}
}

func (c *cluster) describe() ray.Cluster {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	described := ray.Cluster{
		Job: c.led.Roster.Run.Job, Version: c.members[0].prepared.Version, Since: c.since,
		Address: c.headAddress(node.GCS), ClientAddress: c.headAddress(node.Client),
		Standing: c.standing, Programs: c.programs,
	}
	if !c.settings.NoDashboard {
		described.DashboardPort = c.head.Ports.Of(node.Dashboard)
	}
	if c.head.TokenPath != "" {
		described.Token, described.TokenPath = c.token, c.tokenPath()
	}
	for i, m := range c.members {
		// A lent node whose agent was replaced has joined again as a later member.
		if m.ended && slices.ContainsFunc(c.members[i+1:], func(later *member) bool { return later.Name == m.Name && later.Run == m.Run }) {
			continue
		}
		described.Nodes = append(described.Nodes, ray.Member{
			Node: m.Name, Job: m.Run.Job, Head: m == c.members[0], Address: m.prepared.Address,
			State: m.state, Restarts: m.restarts, Resources: m.prepared.Resolved.Resources,
		})
	}
	return described
}

// headLives is for the moment when a program fails: it may have seen the head die before the head's node did.
func (c *cluster) headLives() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return !slices.ContainsFunc(c.members[0].vital, func(pid int) bool { return !node.Lives(pid) })
}
