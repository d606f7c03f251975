// Package standby lets a job outlive the node of its batch script. Each of the job's agents stands by for the
// holder, and when that is gone, one of them starts the next.
package standby

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// Service replies once, and then holds the agent for as long as the job has a holder.
const Service remote.Service[Request, remote.None] = "berth-standby"

// TermFlag tells a successor its term.
const TermFlag = "term"

const (
	// returnTime lets a holder that has only lost its connection call again.
	returnTime = 2 * time.Second
	// successionTime is how long another node's holder may take to call.
	successionTime = 2 * time.Minute
	// A holder that goes within endTime of a SIGTERM goes with its job.
	endTime    = time.Minute
	termPrefix = "holder."
	// successorTries is how many of one agent's successors may fail before the job, which nobody can use, is cancelled.
	successorTries = 3
)

// A Request says how to start the next holder.
type Request struct {
	Folder state.Jobs
	Run    scheduler.Run
	Handle scheduler.JobID
	// Agent is the address at which the roster lists the agent that is called.
	Agent netip.AddrPort
	// Term is the caller's. The batch script's is 0, and whoever first creates a term's file has that term.
	Term     int
	Argv     []string
	Dir, Log string
}

// Term is the latest that has been claimed.
func Term(folder state.Jobs, run scheduler.Run) (latest int) {
	for _, file := range folder.List() {
		if number, ok := strings.CutPrefix(file.Name, termPrefix); ok && file.Run == run {
			term, _ := strconv.Atoi(number)
			latest = max(latest, term)
		}
	}
	return latest
}

// Route is the agent's side of [Service]. Each call relieves the one before, unless it is of an earlier term.
func Route() agent.Route {
	var mutex sync.Mutex
	relieve, term := func() {}, 0
	return agent.Handle(Service, func(call *agent.Call, request Request) error {
		onDuty, end := context.WithCancel(context.Background())
		defer end()
		mutex.Lock()
		current := request.Term >= term
		if current {
			relieve()
			relieve, term = end, request.Term
		}
		mutex.Unlock()
		if !current {
			return errors.New("the job has a later holder")
		}
		if err := remote.Send(call.Stream, remote.None(false)); err != nil {
			return err
		}
		return standBy(onDuty, call, request)
	})
}

func standBy(onDuty context.Context, call *agent.Call, request Request) error {
	var terminated time.Time
	var overdue <-chan time.Time
	failures := 0
	for gone := call.Done(); gone != nil || time.Since(terminated) > endTime; {
		select {
		case signal := <-call.Signals:
			if signal == syscall.SIGTERM {
				terminated = time.Now()
			}
		case <-gone:
			gone, overdue = nil, time.After(returnTime)
		case <-onDuty.Done():
			return nil
		case <-overdue:
			if request.givenUp() {
				return nil
			}
			request.Term++
			err := request.Folder.Create(state.File{Run: request.Run, Name: termPrefix + strconv.Itoa(request.Term)}, nil)
			if err == nil {
				if succeed(call, request) {
					return nil
				}
				if failures++; failures == successorTries {
					return call.Agent.Scheduler.Cancel(onDuty, request.Handle)
				}
			} else if !errors.Is(err, fs.ErrExist) {
				request.Term--
			}
			overdue = time.After(successionTime)
		}
	}
	return nil
}

// givenUp reports whether it was this agent that stalled, and a healthy holder has gone on without it.
func (r Request) givenUp() bool {
	p, ok := fleet.Published(r.Folder, r.Run.Cluster, r.Run.Job)
	return ok && !slices.ContainsFunc(p.Roster.Members, func(m remote.Member) bool { return m.Address == r.Agent && m.Failure == "" })
}

// succeed runs the next holder, and tells it of the job's end as the scheduler would tell a batch script. It returns
// false if the holder failed.
func succeed(call *agent.Call, request Request) bool {
	log, err := os.OpenFile(request.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil { // a holder works without one too
		defer log.Close()
	}
	if _, err := os.Stat(request.Dir); err != nil { // the user may have deleted it since "up"
		request.Dir = "/"
	}
	argv := append(slices.Clone(request.Argv), fmt.Sprintf("--%s=%d", TermFlag, request.Term))
	holder, err := proc.Start(proc.Spec{Argv: argv, Env: os.Environ(), Dir: request.Dir, Stdout: log, Stderr: log})
	if err != nil {
		fmt.Fprintln(log, "berth-agent: cannot take the job over:", err)
		return false
	}
	for ending := false; ; {
		select {
		case signal := <-call.Signals:
			if signal == syscall.SIGTERM {
				holder.Signal(signal)
				ending = true
			}
		case <-holder.Done():
			return ending || holder.Wait() == 0
		}
	}
}
