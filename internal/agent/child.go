package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// quietTime ends the wait for output once a process has ended and only its background children hold the pipes.
const quietTime = 100 * time.Millisecond

// A Child is a process whose stdin, stdout and stderr are a call's.
type Child struct {
	*proc.Process
	outputs  []*os.File
	copying  sync.WaitGroup
	draining atomic.Bool
}

// Start starts a process on the call's streams, through a pseudo-terminal if a size is given. Output that the
// client no longer takes is dropped, so that losing the client never breaks the process's pipes.
func (c *Call) Start(spec proc.Spec, terminal *remote.WindowSize) (*Child, error) {
	ends, err := openEnds(&spec, terminal)
	defer closeAll(spec.Stdin, spec.Stdout, spec.Stderr)
	child := &Child{}
	if err == nil {
		child.Process, err = proc.Start(spec)
	}
	if err != nil {
		closeAll(ends[:]...)
		return nil, err
	}
	go func() {
		_, _ = io.Copy(ends[0], c.In)
		if terminal == nil {
			ends[0].Close()
		}
	}()
	child.relay(c.Out, ends[1])
	if terminal == nil {
		child.relay(c.Stderr, ends[2])
	} else {
		go child.resize(ends[0], c.Resizes)
	}
	return child, nil
}

// openEnds fills in the child's ends of its streams, and returns the agent's.
func openEnds(spec *proc.Spec, terminal *remote.WindowSize) (ends [3]*os.File, err error) {
	if terminal == nil {
		var errs [3]error
		spec.Stdin, ends[0], errs[0] = os.Pipe()
		ends[1], spec.Stdout, errs[1] = os.Pipe()
		ends[2], spec.Stderr, errs[2] = os.Pipe()
		return ends, errors.Join(errs[:]...)
	}
	blocking, tty, err := pty.Open()
	if err != nil {
		return ends, err
	}
	defer blocking.Close()
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Terminal = tty, tty, tty, true
	// Read deadlines work only on a file that was non-blocking when Go first saw it.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return ends, err
	}
	err = unix.SetNonblock(fd, true)
	master := os.NewFile(uintptr(fd), blocking.Name())
	setSize(master, *terminal)
	return [3]*os.File{master, master}, err
}

func setSize(master *os.File, size remote.WindowSize) {
	control(master, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Columns), Row: uint16(size.Rows)})
	})
}

// control reaches a file's descriptor without making it blocking, as Fd would.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (c *Child) resize(master *os.File, sizes <-chan remote.WindowSize) {
	for {
		select {
		case size := <-sizes:
			setSize(master, size)
		case <-c.Done():
			return
		}
	}
}

func (c *Child) relay(to io.Writer, from *os.File) {
	c.outputs = append(c.outputs, from)
	c.copying.Add(1)
	go func() {
		defer from.Close()
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			_, _ = to.Write(buffer[:n])
			if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || !hasInput(from)) {
				break
			}
			if err != nil || c.draining.Load() {
				_ = from.SetReadDeadline(time.Now().Add(quietTime))
			}
		}
		c.copying.Done()
		_ = from.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, from)
	}()
}

// hasInput matters because on a busy node a deadline can pass before the reader gets to run.
func hasInput(file *os.File) bool {
	waiting := 0
	control(file, func(fd int) { waiting, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return waiting > 0
}

// Drain waits until the output so far has been sent. Call it once, when the process has ended.
func (c *Child) Drain() {
	for _, output := range c.outputs {
		_ = output.SetReadDeadline(time.Now().Add(quietTime))
	}
	c.draining.Store(true)
	c.copying.Wait()
}
