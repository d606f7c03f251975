package scheduler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxMessageBytes = 64 << 10

type step struct {
	alive    context.Context
	kill     context.CancelFunc
	stdins   stdins
	stdout   *os.File
	messages *os.File
	failed   chan struct{}
	done     chan struct{}

	mutex sync.Mutex
	pids  []int
}

// StartStep starts launcher processes and joins them into one [Step]. It is for backends.
//
// Each launcher gets its own session and holds none of the caller's files, so that neither the terminal's signals
// nor the caller's exit reach it, and it keeps no pipeline of the caller's open.
func StartStep(launchers ...*exec.Cmd) (Step, error) {
	return StartStepAgainIf(func(string) bool { return false }, launchers...)
}

// retryPauses come before a launcher's second and later tries.
var retryPauses = []time.Duration{time.Second / 2, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}

// StartStepAgainIf is [StartStep] with a few more tries for a launcher whose messages say that it has started no task
// and read no input, for a reason that passes.
func StartStepAgainIf(passing func(messages string) bool, launchers ...*exec.Cmd) (Step, error) {
	// Unlike a pipe, a file in memory takes messages when nobody is left to read them.
	fd, err := unix.MemfdCreate("berth-step", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a buffer for the launcher's messages: %w", err)
	}
	s := &step{messages: os.NewFile(uintptr(fd), "messages"), failed: make(chan struct{}), done: make(chan struct{})}
	s.alive, s.kill = context.WithCancel(context.Background())
	stdout, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.stdout = stdout
	var running sync.WaitGroup
	defer func() {
		go func() {
			running.Wait()
			output.Close()
			close(s.done)
		}()
	}()

	fail := sync.OnceFunc(func() { close(s.failed) })
	for _, launcher := range launchers {
		input, stdin, err := os.Pipe()
		if err == nil {
			launcher.Stdin, launcher.Stdout = input, output
			err = s.start(launcher)
		}
		if err != nil {
			s.Kill()
			return nil, err
		}
		s.stdins = append(s.stdins, stdin)
		running.Go(func() {
			s.attend(launcher, passing)
			input.Close()
			stdin.Close()
			fail()
		})
	}
	return s, nil
}

func (s *step) start(launcher *exec.Cmd) error {
	launcher.Stderr, launcher.SysProcAttr = s.messages, &syscall.SysProcAttr{Setsid: true}
	err := launcher.Start()
	if err == nil {
		context.AfterFunc(s.alive, func() { _ = launcher.Process.Kill() })
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.pids = append(s.pids, launcher.Process.Pid)
	}
	return err
}

// attend returns when a launcher has ended for good.
func (s *step) attend(launcher *exec.Cmd, passing func(string) bool) {
	for try, read := 0, 0; ; try++ {
		// A launcher's exit code says nothing reliable about its tasks, but it does fail if it started none.
		if launcher.Wait() == nil || try == len(retryPauses) || !passing(s.allMessages()[read:]) {
			return
		}
		time.Sleep(retryPauses[try])
		read = len(s.allMessages())
		launcher = &exec.Cmd{
			Path: launcher.Path, Args: launcher.Args, Env: launcher.Env, Dir: launcher.Dir, Stdin: launcher.Stdin, Stdout: launcher.Stdout,
		}
		if s.alive.Err() != nil || s.start(launcher) != nil {
			return
		}
	}
}

func (s *step) Stdin() io.WriteCloser   { return s.stdins }
func (s *step) Stdout() io.Reader       { return s.stdout }
func (s *step) Failed() <-chan struct{} { return s.failed }
func (s *step) Done() <-chan struct{}   { return s.done }

func (s *step) allMessages() string {
	text, _ := io.ReadAll(io.NewSectionReader(s.messages, 0, maxMessageBytes))
	return string(text)
}

// Messages gives the words of several tries once.
func (s *step) Messages() string {
	return strings.Join(slices.Compact(strings.Split(strings.TrimSpace(s.allMessages()), "\n")), "\n")
}

// Refusals is left to a backend that can read its launcher's messages.
func (s *step) Refusals() map[string]string { return nil }

func (s *step) Launchers() []int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.pids)
}

func (s *step) Kill() { s.kill() }

// stdins writes to every launcher, also when one of them has ended.
type stdins []io.WriteCloser

func (all stdins) Write(data []byte) (int, error) {
	var failures error
	for _, stdin := range all {
		_, err := stdin.Write(data)
		failures = errors.Join(failures, err)
	}
	return len(data), failures
}

func (all stdins) Close() error {
	for _, stdin := range all {
		_ = stdin.Close() // it is closed already if the launcher has ended
	}
	return nil
}
