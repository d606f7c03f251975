package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/dump"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/stdio"
)

const defaultMaxRequeues = 5

// RunFlags are those that only "run" has.
func RunFlags() []urfave.Flag {
	return []urfave.Flag{
		&urfave.StringFlag{Name: "checkpoint-signal", Category: lifeGroup,
			Usage: "send the program `SIGNAL` in place of a warning signal or SIGTERM; Tune saves on USR1"},
		&urfave.BoolFlag{Name: "requeue", Category: lifeGroup, DisableDefaultText: true,
			Usage: "requeue the job when the program ends after a warning signal, preemption or the time limit"},
		&urfave.IntFlag{Name: "max-requeues", Category: lifeGroup, Value: defaultMaxRequeues, Usage: "requeue at most `N` times"},
		&urfave.StringFlag{Name: "dump", Category: lifeGroup, Value: string(dump.OnFailure),
			Usage: "`WHEN` to save all nodes' logs beside the job's output: auto (on failure and at the time limit), always or never"},
		&urfave.StringFlag{Name: "record", Category: lifeGroup, TakesFile: true,
			Usage: "record the job's CPU, memory and GPU use in `FILE`, for 'berth-usage report'"},
	}
}

func runRequest(c *cli.Context) (request ray.RunRequest, err error) {
	if len(c.Passed) == 0 {
		return request, c.Usagef("name the program to run, as in: berth-ray run -- python train.py")
	}
	if here, err := c.Scheduler.Current(); err == nil && here.Copies > 1 {
		return request, exit.Hint(exit.Usage.Errorf("started as %d tasks, each of which would run the program", here.Copies),
			"call berth-ray directly, with no srun before it; it reaches all nodes by itself")
	}
	if name := c.Flags.String("checkpoint-signal"); name != "" {
		if request.CheckpointSignal = remote.ParseSignal(name); request.CheckpointSignal == 0 {
			return request, c.Usagef("--checkpoint-signal: %q is not a signal's name, such as USR1", name)
		}
	}
	if c.Flags.Int("max-requeues") < 1 {
		return request, c.Usagef("--max-requeues: %d is less than 1", c.Flags.Int("max-requeues"))
	}
	if c.Flags.Bool("requeue") {
		request.MaxRequeues = c.Flags.Int("max-requeues")
	}
	if request.Dump, err = dump.ParseWhen(c.Flags.String("dump")); err != nil {
		return request, c.Usagef("--dump %q: %w", c.Flags.String("dump"), err)
	}
	request.Record = c.Flags.String("record")
	request.Wish, err = wish(c)
	return request, err
}

// Run runs the user's program on the job's cluster, and returns its exit code.
func Run(c *cli.Context) (err error) {
	request, err := runRequest(c)
	if err != nil {
		return err
	}
	screen := openScreen()
	defer dieIfInterrupted(&err, screen.interactive)()
	// A signal that the caller ignores, as nohup does, stays ignored.
	signals := make(chan os.Signal, len(remote.Relayed))
	signal.Notify(signals, slices.DeleteFunc(slices.Clone(remote.Relayed), signal.Ignored)...)
	nodes, err := openUnlessSignalled(c, &request.Wish, signals)
	if err != nil {
		return err
	}
	defer nodes.Close()
	head := nodes.Nodes[0]

	defer screen.restore()
	if request.Terminal = screen.size(); request.Terminal == nil {
		var withdraw func()
		if request.Streams, withdraw, err = stdio.Offer(c); err != nil {
			return err
		}
		defer withdraw()
		signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	}
	session, err := fleet.Start(c, head, ray.Run, request, screen)
	if err != nil {
		return fmt.Errorf("%s: %w", head.Name, err)
	}
	signal.Notify(signals, syscall.SIGWINCH)
	go relay(signals, session, screen)

	if started, err := remote.Receive[ray.Started](session.Stream); err == nil && started.Streaming {
		screen.makeRaw()
		go func() {
			_, _ = io.Copy(session.Out, os.Stdin)
			_ = session.CloseWrite()
		}()
		if _, err := io.Copy(os.Stdout, session.In); err != nil {
			return fmt.Errorf("write the program's output: %w", err)
		}
	}
	if err = session.Wait(); errors.Is(err, fleet.ErrLost) {
		return fmt.Errorf("lost the head, %s: its agent stopped answering", head.Name)
	}
	return err
}

// dieIfInterrupted returns a function that ends this process by SIGINT if Ctrl-C has ended the run. A shell takes
// a mere exit code of 130 to mean that the key was handled, and would go on with its loop or script.
func dieIfInterrupted(outcome *error, interactive bool) func() {
	if signal.Ignored(syscall.SIGINT) {
		return func() {}
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT)
	return func() {
		if exit.CodeOf(*outcome, exit.Internal) == exit.SignalBase+exit.Code(syscall.SIGINT) && (interactive || len(interrupts) > 0) {
			signal.Reset(syscall.SIGINT)
			_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
			time.Sleep(time.Second) // another thread may be the one to take it
		}
	}
}

func openUnlessSignalled(c *cli.Context, w *ray.Wish, signals <-chan os.Signal) (*fleet.Fleet, error) {
	ctx, cancel := context.WithCancel(c.Context)
	opening := *c
	opening.Context = ctx
	var nodes *fleet.Fleet
	opened := make(chan error, 1)
	go func() {
		var err error
		nodes, err = openForStart(&opening, w)
		opened <- err
	}()
	select {
	case err := <-opened:
		context.AfterFunc(c, cancel) // work that the fleet has begun goes on
		return nodes, err
	case received := <-signals:
		cancel()
		return nil, exit.SignalBase + exit.Code(received.(syscall.Signal))
	}
}

func relay(signals <-chan os.Signal, session *fleet.Session[ray.Started], screen *screen) {
	for received := range signals {
		switch size := screen.size(); {
		case received == syscall.SIGWINCH && size != nil:
			session.Resize(*size)
		case received == syscall.SIGTSTP: // the program has no terminal of its own to stop it
			session.Signal(syscall.SIGSTOP)
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		default:
			session.Signal(received.(syscall.Signal))
		}
	}
}
