// Package proc starts processes and ends them with all that they started, and no others.
package proc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/exit"
)

// MarkVariable tells each started process's descendants from the others'.
const MarkVariable = "BERTH_PROCESS"

// A Spec is a process to start. A nil file is /dev/null.
type Spec struct {
	Argv []string
	// Env may repeat a variable; the last one counts.
	Env                   []string
	Dir                   string
	Stdin, Stdout, Stderr *os.File
	// Extra are the descriptors from 3 on. A nil one is closed.
	Extra []*os.File
	// Terminal makes Stdin the controlling terminal.
	Terminal bool
}

// A Process leads its own session, and is killed if this process is.
type Process struct {
	process *os.Process
	// mark is a variable by which descendants are still known after they leave the session.
	mark string
	done chan struct{}
	code exit.Code
}

// Start starts a process. The error for a program that is missing or cannot run has the code that a shell gives.
func Start(spec Spec) (*Process, error) {
	if err := unix.Access(spec.Dir+"/.", unix.X_OK); err != nil {
		return nil, exit.Internal.Errorf("cannot work in %s: %w", spec.Dir, err)
	}
	path, err := LookPath(spec.Argv[0], spec.Env, spec.Dir)
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	p := &Process{mark: MarkVariable + "=" + rand.Text(), done: make(chan struct{})}
	attributes := &os.ProcAttr{
		Dir: spec.Dir, Env: Compact(append(slices.Clone(spec.Env), p.mark)),
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal, Pdeathsig: syscall.SIGKILL},
	}
	for _, file := range []*os.File{spec.Stdin, spec.Stdout, spec.Stderr} {
		if file == nil {
			file = null
		}
		attributes.Files = append(attributes.Files, file)
	}
	attributes.Files = append(attributes.Files, spec.Extra...)

	started.Lock()
	defer started.Unlock()
	p.process, err = os.StartProcess(path, spec.Argv, attributes)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which shells run
		p.process, err = os.StartProcess("/bin/sh", slices.Concat([]string{"sh", path}, spec.Argv[1:]), attributes)
	}
	if err != nil {
		return nil, exit.CannotRun.Errorf("cannot run %s: %w", spec.Argv[0], errors.Unwrap(err))
	}
	started.pids[p.process.Pid] = true
	go p.wait()
	return p, nil
}

func (p *Process) wait() {
	p.code = exit.Internal
	if state, err := p.process.Wait(); err == nil {
		p.code = exit.Code(state.ExitCode())
		if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
			p.code = exit.SignalBase + exit.Code(status.Signal())
		}
	}
	started.Lock()
	delete(started.pids, p.process.Pid)
	started.Unlock()
	close(p.done)
}

// PID is the process's id.
func (p *Process) PID() int { return p.process.Pid }

// Done is closed when the process itself has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit code, or 128+N after signal N.
func (p *Process) Wait() exit.Code {
	<-p.done
	return p.code
}

// Signal sends the keyboard's signals to the process group, as a terminal does, and others to the process alone.
func (p *Process) Signal(signal syscall.Signal) {
	switch signal {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGSTOP, syscall.SIGCONT, syscall.SIGWINCH:
		_ = syscall.Kill(-p.process.Pid, signal)
	default:
		_ = p.process.Signal(signal)
	}
}

// LookPath finds a program as a shell with this environment and folder would.
func LookPath(name string, env []string, dir string) (string, error) {
	folders := []string{""}
	if !strings.Contains(name, "/") {
		path, ok := LookupEnv(env, "PATH")
		if !ok {
			path = "/usr/local/bin:/usr/bin:/bin"
		}
		folders = filepath.SplitList(path)
	}
	failure := exit.NotFound.Errorf("%s: command not found", name)
	if strings.Contains(name, " ") && !filepath.IsAbs(name) {
		failure = exit.Hint(failure, "no shell reads this; give separate words, or bash -c 'COMMAND'")
	} else if info, err := os.Stat(dir + "/" + name); err == nil && info.Mode().IsRegular() {
		failure = exit.Hint(failure, "to run the file in this folder, put its interpreter or ./ before it")
	}
	for _, folder := range folders {
		// filepath.Join would drop "link/..", which the kernel does not.
		path := name
		if folder != "" {
			path = folder + "/" + name
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() && unix.Access(path, unix.X_OK) == nil {
			return path, nil
		} else if err == nil && name != "" {
			failure = exit.CannotRun.Wrap(fmt.Errorf("cannot run %s: %w", name, fs.ErrPermission))
		}
	}
	return "", failure
}
