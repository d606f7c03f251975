package gpu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/proc"
)

const (
	// Patience bounds one answer. Without persistence mode the driver takes seconds to wake a node's idle GPUs.
	Patience = 15 * time.Second
	// restartPause keeps a broken driver from costing a process for each sample.
	restartPause = time.Minute
	// exitPatience is the wait for a child's last words.
	exitPatience = time.Second
)

// A Monitor keeps one child for a series of readings. Only CPUTime may be called while Read runs.
type Monitor struct {
	env      []string
	child    *child
	failure  error
	failedAt time.Time

	// pid is the latest child's, and spent the CPU time that was last seen of each.
	pid   atomic.Int32
	spent struct {
		pid              int32
		earlier, current time.Duration
	}
}

type child struct {
	process  *os.Process
	requests io.WriteCloser
	replies  *os.File
	decoder  *json.Decoder
	// ended is closed once ending says how the child ended.
	ended  chan struct{}
	ending string
}

// NewMonitor watches the devices that a process with this environment may use. It starts nothing yet.
func NewMonitor(env []string) *Monitor { return &Monitor{env: env} }

// Read takes at most [Patience]. After a failure it repeats the reason for a minute, and then tries again.
func (m *Monitor) Read(ctx context.Context, request Request) ([]Reading, error) {
	if hidesAll(m.env) {
		return nil, nil
	}
	// A child that is stuck in the driver outlives SIGKILL, and gets no company.
	if m.failure != nil && (time.Since(m.failedAt) < restartPause || m.child != nil && !m.child.hasEnded()) {
		return nil, m.failure
	}
	var readings []Reading
	if m.child == nil || m.failure != nil {
		m.child, m.failure = startChild(m.env)
	}
	if m.failure == nil {
		m.pid.Store(int32(m.child.process.Pid))
		readings, m.failure = m.child.ask(ctx, request)
	}
	if m.failure != nil {
		m.failedAt = time.Now()
		m.pid.Store(0)
		m.Close()
	}
	return readings, m.failure
}

// CPUTime is what the children have used so far. It is for one goroutine.
func (m *Monitor) CPUTime() time.Duration {
	spent := &m.spent
	if pid := m.pid.Load(); pid != spent.pid {
		spent.pid, spent.earlier, spent.current = pid, spent.earlier+spent.current, 0
	}
	var used unix.Timespec
	// The clock's number is what clock_getcpuclockid(3) makes of a process id.
	if spent.pid != 0 && unix.ClockGettime(^spent.pid<<3|2, &used) == nil {
		spent.current = time.Duration(used.Nano())
	}
	return spent.earlier + spent.current
}

// Close ends the child, and does not wait for it.
func (m *Monitor) Close() {
	if m.child != nil {
		_ = m.child.process.Kill()
		m.child.replies.Close()
	}
}

func agentPath() (string, error) {
	// An agent's own file may have been uploaded under another name, or been replaced since.
	if build, ok := debug.ReadBuildInfo(); ok && filepath.Base(build.Path) == "berth-agent" {
		return "/proc/self/exe", nil
	}
	self, err := os.Executable()
	return filepath.Join(filepath.Dir(self), "berth-agent"), err
}

func startChild(env []string) (*child, error) {
	if lacksDriver(env) {
		return nil, ErrNoDriver
	}
	path, err := agentPath()
	if err != nil {
		return nil, err
	}
	replies, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	var stderr bytes.Buffer
	command := &exec.Cmd{
		Path: path, Args: []string{"berth-agent", Verb}, Stdout: stdout, Stderr: &stderr,
		// NVML's symbols must be bound lazily, and one thread's worth of Go runtime is the cheapest to wake.
		Env:         append(proc.Unset(env, "LD_BIND_NOW"), "GOMAXPROCS=1"),
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	c := &child{replies: replies, decoder: json.NewDecoder(replies), ended: make(chan struct{})}
	if c.requests, err = command.StdinPipe(); err == nil {
		err = command.Start()
	}
	if err != nil {
		replies.Close()
		return nil, fmt.Errorf("start the NVML reader: %w", err)
	}
	c.process = command.Process
	go func() {
		_ = command.Wait()
		firstLine, _, _ := strings.Cut(stderr.String(), "\n")
		c.ending = cmp.Or(firstLine, command.ProcessState.String())
		close(c.ended)
	}()
	return c, nil
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *child) ask(ctx context.Context, request Request) ([]Reading, error) {
	_ = c.replies.SetReadDeadline(time.Now().Add(Patience))
	defer context.AfterFunc(ctx, func() { _ = c.replies.SetReadDeadline(time.Now()) })()
	_ = json.NewEncoder(c.requests).Encode(request) // if the child is gone, so is its reply
	var reply Reply
	err := c.decoder.Decode(&reply)
	switch {
	case err == nil && reply.Failure != "":
		return nil, errors.New(reply.Failure)
	case err == nil:
		return reply.Readings, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("NVML did not answer: %w", context.Cause(ctx))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("NVML did not answer within %v", Patience)
	}
	select {
	case <-c.ended:
		return nil, fmt.Errorf("NVML crashed: %s", c.ending)
	case <-time.After(exitPatience):
		return nil, fmt.Errorf("read NVML's answer: %w", err)
	}
}
