package supervisor

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/remote"
)

const (
	// leftoverGrace is for what a program leaves running when it exits by itself.
	leftoverGrace = 400 * time.Millisecond
	// verdictTime bounds the wait for the reason when the head is seen to be dead.
	verdictTime = 5 * time.Second
)

// A program is one "berth-ray run".
type program struct {
	ray.RunRequest
	*user
	supervisor *supervisor
	call       *agent.Call
	log        *listener
	streams    *streams
	process    *proc.Process

	// grace is done when the program's time to save is up.
	grace    context.Context
	endGrace context.CancelFunc
	// terminated is set once it has been told to end, and warned once a warning has come from outside berth.
	terminated, warned bool
	// warning is the last one as the program got it, and told has the processes that outlived it and got that too.
	warning syscall.Signal
	told    map[int]bool
}

func (s *supervisor) run(call *agent.Call, request ray.RunRequest) (err error) {
	p := &program{RunRequest: request, supervisor: s, call: call, streams: takeStreams(call, request)}
	defer p.streams.close()
	p.log = listen(p.streams.stderr)
	defer p.log.close()
	p.grace, p.endGrace = context.WithCancel(context.Background())
	defer p.endGrace()

	// A mistyped command should not cost a start of Ray. Only --setup and --wrap could still make it appear.
	if _, none := s.current(); none != nil && len(request.Given["setup"])+len(request.Given["wrap"]) == 0 {
		if _, err := proc.LookPath(request.Argv[0], call.Env(request.Caller), request.Dir); err != nil {
			return reported(p.log, err)
		}
	}
	if p.user, err = s.use(call, request.Wish, p.log); err != nil {
		return reported(p.log, err)
	}
	wasUp, saved := isClosed(p.up), p.holdRequeue()
	err = p.measured(func() error {
		if err := p.awaitStart(p.up); err != nil {
			return err
		}
		if err := p.checkPython(); err != nil {
			return err
		}
		if wasUp {
			if err := p.launched().Staged.Current(call); err != nil {
				return exit.Hint(err, "end the cluster with 'berth-ray stop'; the next one stages it anew")
			}
		}
		return p.execute()
	})
	saved()
	if err != nil {
		err = reported(p.log, err)
	}
	p.saveDump(err)
	p.leave(err == nil && !p.warned && !p.terminated)
	p.requeueIfWarned()
	return err
}

// checkPython may have to wait for uv to install the program's packages.
func (p *program) checkPython() error {
	ctx, cancel := context.WithTimeout(context.Background(), p.settings.StartTimeout)
	defer cancel()
	var mismatch error
	checked := make(chan struct{})
	go func() {
		defer close(checked)
		mismatch = node.CheckPython(ctx, p.wish, p.Wish, p.launched())
	}()
	if err := p.awaitStart(checked); err != nil {
		return err
	}
	return mismatch
}

// awaitStart gives up on any signal, as a program would that has not yet set its handlers.
func (p *program) awaitStart(ready <-chan struct{}) error {
	for {
		select {
		case <-ready:
			return context.Cause(p.over)
		case <-p.over.Done():
			return context.Cause(p.over)
		case <-p.call.Done():
			return exit.Internal
		case signal := <-p.call.Signals:
			if slices.Contains(remote.Relayed, os.Signal(signal)) {
				p.warned = isWarning(signal)
				return (exit.SignalBase + exit.Code(signal)).Errorf("got SIG%s while Ray was starting", remote.SignalName(signal))
			}
		}
	}
}

func (p *program) execute() error {
	described, head := p.describe(), p.launched()
	env := head.ProgramEnv.Apply(p.call.Env(p.Caller))
	env = append(ray.Access(env, described.Address, head.TokenPath, described.Hosts()).Apply(env), head.DashboardEnv...)
	p.mutex.Lock()
	p.programs++
	p.mutex.Unlock()
	defer func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.programs--
	}()
	_ = remote.Send(p.call.Stream, ray.Started{Streaming: p.streams.files == nil})
	var err error
	if p.process, err = p.streams.start(proc.Spec{Argv: p.settings.Command(head.Staged.Command(p.Argv, p.Dir)...), Env: env, Dir: p.Dir}); err != nil {
		return err
	}
	p.attend()
	if !p.terminated {
		time.AfterFunc(leftoverGrace, p.endGrace)
	}
	// After a wrapper script has died of SIGTERM, its Python gets the signal and the rest of the time.
	p.process.End(p.grace)
	p.streams.drain()
	return p.outcome()
}

// outcome is the program's exit code, unless the cluster failed under it.
func (p *program) outcome() error {
	code := p.process.Wait()
	if code != exit.OK && !p.headLives() {
		select {
		case <-p.over.Done():
		case <-time.After(verdictTime):
		}
	}
	if p.over.Err() != nil && !p.jobIsEnding() {
		return exit.Internal.Wrap(context.Cause(p.over))
	}
	return code.Err()
}
