// Package execute runs one command on many nodes, and gathers what it prints.
package execute

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// endTime is how long a node may take to end its processes, which get two seconds between SIGTERM and SIGKILL.
const endTime = 4 * time.Second

var errStopped = errors.New("stopped, because another node failed")

// A Request is what to run, and what to do with its streams.
type Request struct {
	Scheduler scheduler.Scheduler
	remote.Caller
	Argv []string
	// Variables are set on every node, whatever it takes over from the caller's environment.
	Variables []string
	// DirGiven means that the user named the folder, so that no other will do.
	DirGiven bool
	// Interface is the network of BERTH_HEAD_ADDR.
	Interface string
	FailFast  bool
	// Stdin, if set, reaches every node.
	Stdin io.Reader
	Format
	// LogDir, if set, receives a log for each node.
	LogDir         string
	Stdout, Stderr io.Writer
}

// A result is how the command ended on one node.
type result struct {
	// code is the command's own. It means nothing if failure is set.
	code    exit.Code
	failure error
}

type run struct {
	Request
	nodes  []*fleet.Node
	output *output
	input  *broadcast
	stop   context.CancelCauseFunc
	head   func() ([]string, error)

	mutex    sync.Mutex
	sessions []*fleet.Session[remote.None]
}

// Interruptible ends the context on the signals that end a command, with the shell's exit code as the cause.
func Interruptible(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// With SIGPIPE caught, a closed stdout is an error, after which the remote processes can still be ended.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		received := (<-signals).(syscall.Signal)
		cancel((exit.SignalBase + exit.Code(received)).Errorf("ended by SIG%s", remote.SignalName(received)))
	}()
	return ctx
}

// Run runs the command on all nodes at once. The first node is rank 0. Ending ctx ends the remote process trees.
func Run(ctx context.Context, nodes []*fleet.Node, request Request) error {
	r := &run{Request: request, nodes: nodes}
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	var err error
	if r.output, err = newOutput(request, fleet.Names(nodes), r.stop); err != nil {
		return err
	}
	if request.Stdin != nil {
		r.input = newBroadcast(request.Stdin, len(nodes), r.stop)
	}
	r.head = sync.OnceValues(func() ([]string, error) { return headVariables(ctx, nodes[0], request.Interface) })
	defer r.relaySignals()()

	ranks := make(map[*fleet.Node]int, len(nodes))
	for rank, node := range nodes {
		ranks[node] = rank
	}
	results := make([]result, len(nodes))
	fleet.Each(ctx, nodes, func(ctx context.Context, node *fleet.Node) (remote.None, error) {
		rank := ranks[node]
		results[rank] = r.on(ctx, rank)
		r.output.finish(rank)
		if r.FailFast && results[rank] != (result{}) {
			r.stop(errStopped)
		}
		return false, nil
	})
	if err := r.output.close(results); errors.Is(err, syscall.EPIPE) {
		return exit.SignalBase + exit.Code(syscall.SIGPIPE)
	} else if err != nil {
		return err
	}
	return r.verdict(results)
}

func (r *run) on(ctx context.Context, rank int) result {
	node := r.nodes[rank]
	if r.input != nil {
		defer r.input.leave(rank)
	}
	if _, err := node.Connect(ctx); err != nil {
		return result{failure: err}
	}
	head, err := r.head()
	if err != nil || ctx.Err() != nil {
		return result{failure: errors.Join(context.Cause(ctx), err)}
	}
	variables := slices.Concat(head, []string{
		"BERTH_NODE=" + node.Name, "BERTH_NODE_RANK=" + strconv.Itoa(rank), "BERTH_NODE_COUNT=" + strconv.Itoa(len(r.nodes)),
	}, r.Variables)

	// The session outlasts ctx, to bring the last output and the word that the processes are gone.
	lasting, hangUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer hangUp(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(endTime, func() { hangUp(context.Cause(ctx)) }) })()
	stdout, stderr := r.output.streams(rank)
	session, err := r.start(lasting, node, variables, stderr)
	if err != nil {
		return result{failure: err}
	}
	r.mutex.Lock()
	r.sessions = append(r.sessions, session.Session)
	r.mutex.Unlock()
	ended := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(ended)
		session.end()
	})
	go func() {
		if r.input == nil || r.input.copyTo(session.Out, rank) {
			_ = session.CloseWrite()
		}
	}()
	_, _ = io.Copy(stdout, session.In)
	err = session.Wait()
	if !spare() {
		<-ended
		return result{failure: context.Cause(ctx)}
	}
	if code, exited := errors.AsType[exit.Code](err); exited || err == nil {
		session.finished()
		return result{code: code}
	}
	return result{failure: fmt.Errorf("%w; the command may have run", err)}
}

// started is the command on one node.
type started struct {
	*fleet.Session[remote.None]
	// end ends its process tree, and finished says that it has ended by itself.
	end, finished func()
}

func (r *run) start(ctx context.Context, node *fleet.Node, variables []string, stderr io.Writer) (*started, error) {
	if node.ThroughSSHD() {
		return r.startInShell(ctx, node, variables, stderr)
	}
	command := remote.Command{Caller: r.Caller, Argv: r.Argv, Variables: append(variables, "PWD="+r.Dir)}
	session, err := fleet.Start(ctx, node, remote.Exec, command, stderr)
	if err != nil {
		return nil, err
	}
	return &started{Session: session, end: session.End, finished: func() {}}, nil
}

// relaySignals passes on the signals that are messages to the command.
func (r *run) relaySignals() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		for received := range signals {
			r.mutex.Lock()
			for _, session := range r.sessions {
				go session.Signal(received.(syscall.Signal))
			}
			r.mutex.Unlock()
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

// verdict names every node on which the command did not succeed. berth's own failures outrank the command's codes,
// because they mean that the results are incomplete.
func (r *run) verdict(results []result) error {
	outcomes := make([]fleet.Outcome[remote.None], len(results))
	var highest, own exit.Code
	var logs []string
	for rank, result := range results {
		outcomes[rank].Node, outcomes[rank].Err = r.nodes[rank], result.failure
		switch code := exit.CodeOf(result.failure, exit.Internal); {
		case result.failure == nil && result.code == exit.OK, errors.Is(result.failure, errStopped):
			continue
		case result.failure == nil:
			outcomes[rank].Err, highest = fmt.Errorf("exited with code %d", int(result.code)), max(highest, result.code)
		case own == exit.OK || code != exit.Internal:
			own = code
		}
		if r.LogDir != "" {
			logs = append(logs, r.output.logs[rank].path)
		}
	}
	if own != exit.OK {
		highest = own
	}
	err := fleet.Failures(outcomes)
	if len(logs) > 0 {
		err = fmt.Errorf("%w\n%s", err, nameLogs(logs))
	}
	return highest.Wrap(err)
}
