// Package agent is the SSH server that runs on each of a job's nodes, and owns what berth starts there.
package agent

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// ownerPatience is how long the step's open stdin keeps an agent. By then its owner has connected, and a
	// connection, unlike stdin, also ends when the launcher is killed.
	ownerPatience = 2 * time.Minute
	// leftoverGrace is for processes that sessions left running in the background.
	leftoverGrace = 500 * time.Millisecond
)

// An Agent lives for as long as something holds it: its owner's pipe, a connection, a call, or a standing request.
type Agent struct {
	Scheduler scheduler.Scheduler
	routes    []Route
	uses      uses

	mutex    sync.Mutex
	holds    int
	idle     chan struct{}
	standing func()
	// releaseOwner gives up the hold of the launcher's stdin.
	releaseOwner func()
	calls        map[*Call]bool
	// led and peers are set on the head of a published fleet.
	led    *remote.Publication
	peers  *fleet.Fleet
	ending context.Context
	end    context.CancelCauseFunc
}

// New returns an agent with the built-in services and these.
func New(sched scheduler.Scheduler, routes ...Route) *Agent {
	a := &Agent{Scheduler: sched, idle: make(chan struct{}), calls: map[*Call]bool{}, releaseOwner: func() {}}
	a.ending, a.end = context.WithCancelCause(context.Background())
	a.routes = append(slices.Clip(routes), Handle(remote.Exec, execute), Answer(remote.Lead, lead), Answer(remote.Stand, stand),
		Answer(remote.Address, addressOn), Route{remote.SFTP, serveSFTP})
	return a
}

// Serve runs the agent as a task of a step, until nothing holds it. Chores run beside it, and hold it.
func (a *Agent) Serve(stdin io.Reader, stdout io.Writer, chores ...func()) error {
	if err := proc.Adopt(); err != nil {
		return fmt.Errorf("become the parent of orphans: %w", err)
	}
	a.releaseOwner, _ = a.Hold()
	a.relaySignals()
	for _, chore := range chores {
		done, _ := a.Hold()
		go func() {
			defer done()
			chore()
		}()
	}
	owner := bufio.NewReader(stdin)
	var greeting remote.Greeting
	if err := json.NewDecoder(owner).Decode(&greeting); err != nil {
		return fmt.Errorf("read the client's key from stdin: %w", err)
	}
	endpoint, err := a.listen(greeting.ClientKey)
	if err != nil {
		return err
	}
	group, _ := strconv.Atoi(os.Getenv(scheduler.GroupVariable))
	hello, err := json.Marshal(remote.Hello{Node: a.Scheduler.NodeName(), Group: group, Version: version.String(), Endpoint: endpoint})
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(stdout, "\n%s%s\n", remote.HelloPrefix, hello); err != nil {
		return err
	}
	time.AfterFunc(ownerPatience, a.releaseOwner)
	go func() {
		_, _ = io.Copy(io.Discard, owner)
		a.releaseOwner()
	}()

	<-a.idle
	grace, cancel := context.WithTimeout(context.Background(), leftoverGrace)
	defer cancel()
	proc.EndAll(grace)
	return nil
}

// Hold keeps the agent alive until release is called, which may be done more than once. It fails once the agent
// has begun to end.
func (a *Agent) Hold() (release func(), ok bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	select {
	case <-a.idle:
		return func() {}, false
	default:
	}
	a.holds++
	return sync.OnceFunc(a.release), true
}

func (a *Agent) release() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.holds--; a.holds > 0 {
		return
	}
	// The roster goes first, so that a client which is turned away can tell this from a crash.
	if a.led != nil {
		fleet.Withdraw(*a.led)
	}
	close(a.idle)
}

func stand(call *Call, keep bool) (remote.None, error) {
	call.Agent.setStanding(keep)
	return false, nil
}

func (a *Agent) setStanding(keep bool) {
	var release func()
	if keep && a.ending.Err() == nil {
		release, _ = a.Hold()
	}
	a.mutex.Lock()
	release, a.standing = a.standing, release
	a.mutex.Unlock()
	if release != nil {
		release()
	}
}
