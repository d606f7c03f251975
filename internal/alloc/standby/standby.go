// Package standby lets a job outlive the node of its batch script. Each of the job's agents stands by for the
// holder, and when that is gone, one of them starts the next.
package standby

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// Service replies once, and then holds the agent for as long as the job has a holder.
const Service remote.Service[Request, remote.None] = "berth-standby"

const (
	// returnTime lets a holder that has only lost its connection call again.
	returnTime = 2 * time.Second
	// successionTime is how long another node's holder may take to call.
	successionTime = 2 * time.Minute
	// A holder that goes within endTime of a SIGTERM goes with its job.
	endTime    = time.Minute
	termPrefix = "holder."
)

// A Request says how to start the next holder.
type Request struct {
	Folder state.Jobs
	Run    scheduler.Run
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
			request.Term++
			err := request.Folder.Create(state.File{Run: request.Run, Name: termPrefix + strconv.Itoa(request.Term)}, nil)
			if err == nil {
				return succeed(call, request)
			}
			if overdue = time.After(successionTime); !errors.Is(err, fs.ErrExist) {
				request.Term--
			}
		}
	}
	return nil
}

// succeed runs the next holder, and tells it of the job's end as the scheduler would tell a batch script.
func succeed(call *agent.Call, request Request) error {
	log, err := os.OpenFile(request.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil { // a holder works without one too
		defer log.Close()
	}
	holder, err := proc.Start(proc.Spec{Argv: request.Argv, Env: os.Environ(), Dir: request.Dir, Stdout: log, Stderr: log})
	if err != nil {
		return err
	}
	for {
		select {
		case signal := <-call.Signals:
			if signal == syscall.SIGTERM {
				holder.Signal(signal)
			}
		case <-holder.Done():
			return nil
		}
	}
}
