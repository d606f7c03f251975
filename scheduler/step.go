package scheduler

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxMessageBytes = 64 << 10

type step struct {
	launchers []*exec.Cmd
	stdins    stdins
	stdout    *os.File
	messages  *os.File
	failed    chan struct{}
	done      chan struct{}
}

// StartStep starts launcher processes and joins them into one [Step]. It is for backends.
//
// Each launcher gets its own session and holds none of the caller's files, so that neither the terminal's signals
// nor the caller's exit reach it, and it keeps no pipeline of the caller's open.
func StartStep(launchers ...*exec.Cmd) (Step, error) {
	// Unlike a pipe, a file in memory takes messages when nobody is left to read them.
	fd, err := unix.MemfdCreate("berth-step", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a buffer for the launcher's messages: %w", err)
	}
	s := &step{messages: os.NewFile(uintptr(fd), "messages"), failed: make(chan struct{}), done: make(chan struct{})}
	stdout, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	s.stdout = stdout

	var running sync.WaitGroup
	fail := sync.OnceFunc(func() { close(s.failed) })
	for _, launcher := range launchers {
		launcher.Stdout, launcher.Stderr = output, s.messages
		launcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		stdin, err := launcher.StdinPipe()
		if err == nil {
			err = launcher.Start()
		}
		if err != nil {
			s.Kill()
			return nil, err
		}
		s.launchers, s.stdins = append(s.launchers, launcher), append(s.stdins, stdin)
		running.Go(func() {
			_ = launcher.Wait() // a launcher's exit code says nothing reliable about its tasks
			fail()
		})
	}
	go func() {
		running.Wait()
		close(s.done)
	}()
	return s, nil
}

func (s *step) Stdin() io.WriteCloser   { return s.stdins }
func (s *step) Stdout() io.Reader       { return s.stdout }
func (s *step) Failed() <-chan struct{} { return s.failed }
func (s *step) Done() <-chan struct{}   { return s.done }

func (s *step) Messages() string {
	text, _ := io.ReadAll(io.NewSectionReader(s.messages, 0, maxMessageBytes))
	return strings.TrimSpace(string(text))
}

// Refusals is left to a backend that can read its launcher's messages.
func (s *step) Refusals() map[string]string { return nil }

func (s *step) Kill() {
	for _, launcher := range s.launchers {
		_ = launcher.Process.Kill()
	}
}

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
		_ = stdin.Close() // Wait has closed it already if the launcher has ended
	}
	return nil
}
