package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// A Call is one use of a service. Its context ends when the client hangs up or is lost.
type Call struct {
	context.Context
	*remote.Stream
	Stderr io.Writer
	Agent  *Agent
	// Signals has the client's and the scheduler's signals, each event once.
	Signals chan syscall.Signal
	Resizes chan remote.WindowSize

	mutex     sync.Mutex
	delivered map[syscall.Signal]delivery
}

func (a *Agent) newCall(ctx context.Context, in io.Reader, out, errOut io.Writer) *Call {
	const backlog = 16
	return &Call{
		Context: ctx, Stream: remote.NewStream(in, out), Stderr: errOut, Agent: a,
		Signals: make(chan syscall.Signal, backlog), Resizes: make(chan remote.WindowSize, backlog),
		delivered: map[syscall.Signal]delivery{},
	}
}

// Env is the caller's environment as it applies on this node.
func (c *Call) Env(caller remote.Caller) []string {
	return proc.Compact(c.Agent.Scheduler.NodeEnv(caller.Env, os.Environ()))
}

// A Route binds a service's name to its code.
type Route struct {
	name  string
	serve func(*Call) error
}

// Handle routes a service that uses the call's streams itself.
func Handle[Request, Reply any](service remote.Service[Request, Reply], serve func(*Call, Request) error) Route {
	return Route{string(service), func(call *Call) error {
		request, err := remote.Receive[Request](call.Stream)
		if err != nil {
			return fmt.Errorf("read the request for %s: %w", service, err)
		}
		return serve(call, request)
	}}
}

// Answer routes a service that has one reply.
func Answer[Request, Reply any](service remote.Service[Request, Reply], answer func(*Call, Request) (Reply, error)) Route {
	return Handle(service, func(call *Call, request Request) error {
		reply, err := answer(call, request)
		if err != nil {
			return err
		}
		return remote.Send(call.Stream, reply)
	})
}

func (a *Agent) route(name string) func(*Call) error {
	if index := slices.IndexFunc(a.routes, func(route Route) bool { return route.name == name }); index >= 0 {
		return a.uses.counting(name, a.routes[index].serve)
	}
	return func(*Call) error { return fmt.Errorf("the agent has no service %q", name) }
}

// ServeOnce serves one call on this process's own streams, for a host that is reached through sshd.
func (a *Agent) ServeOnce(ctx context.Context, service string) exit.Code {
	return a.run(a.newCall(ctx, os.Stdin, os.Stdout, os.Stderr), a.route(service))
}

func (a *Agent) run(call *Call, serve func(*Call) error) exit.Code {
	a.mutex.Lock()
	a.calls[call] = true
	a.mutex.Unlock()
	defer func() {
		a.mutex.Lock()
		delete(a.calls, call)
		a.mutex.Unlock()
	}()
	err := serve(call)
	if _, silent := err.(exit.Code); err != nil && !silent { //nolint:errorlint // a wrapped Code has a message
		fmt.Fprintln(call.Stderr, exit.Describe(err))
	}
	return exit.CodeOf(err, exit.Internal)
}
