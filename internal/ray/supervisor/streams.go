package supervisor

import (
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/joblog"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/stdio"
)

// streams are a program's stdin, stdout and stderr. Where the client is on this node they are the client's very
// files, so the program behaves as if it ran alone and still reaches the job's log when the client has been killed.
type streams struct {
	call     *agent.Call
	terminal *remote.WindowSize
	stderr   io.Writer
	// files are the client's, and child is set if there are none.
	files []*os.File
	child *agent.Child

	readers []*os.File
	rescue  sync.WaitGroup
	drained chan struct{}
}

func takeStreams(call *agent.Call, request ray.RunRequest) *streams {
	s := &streams{call: call, terminal: request.Terminal, stderr: call.Stderr, drained: make(chan struct{})}
	if files, err := stdio.Take(call, request.Streams); err == nil {
		s.files, s.stderr = files, files[2]
	}
	return s
}

func (s *streams) start(spec proc.Spec) (*proc.Process, error) {
	if s.files != nil {
		spec.Stdin, spec.Stdout, spec.Stderr, spec.Extra = s.files[0], s.files[1], s.files[2], s.files[3:]
		return proc.Start(spec)
	}
	var err error
	if s.child, err = s.call.Start(spec, s.terminal); err != nil {
		return nil, err
	}
	return s.child.Process, nil
}

// outliveReaders is for "berth-ray run ... | tee log". The scheduler kills tee along with the client, and the
// program's first line about saving would break the pipe. Its last words go to the job's log instead.
func (s *streams) outliveReaders(jobLog joblog.File) {
	for i := 1; i < min(len(s.files), 3); i++ {
		if info, err := s.files[i].Stat(); err != nil || info.Mode().Type() != os.ModeNamedPipe {
			continue
		}
		reader, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", s.files[i].Fd()), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		s.readers = append(s.readers, reader)
		s.rescue.Go(func() { s.copyOnceLost(reader, jobLog) })
	}
	if len(s.readers) == 0 {
		return
	}
	// A line that tee reads in its last instant is lost, so the program hears nothing until that has passed.
	const killTime = 500 * time.Millisecond
	select {
	case <-s.call.Done():
	case <-time.After(killTime):
	}
}

func (s *streams) copyOnceLost(reader *os.File, jobLog joblog.File) {
	for _, event := range []<-chan struct{}{s.call.Agent.Ending(), s.call.Done()} {
		select {
		case <-event:
		case <-s.drained:
			if !isClosed(event) {
				return
			}
		}
	}
	log, err := jobLog.Open()
	if err != nil {
		_, _ = io.Copy(io.Discard, reader)
		return
	}
	defer log.Close()
	_, _ = io.Copy(log, reader)
}

// drain waits until what the program wrote has been sent.
func (s *streams) drain() {
	if s.child != nil {
		s.child.Drain()
	}
}

func (s *streams) close() {
	close(s.drained)
	for _, file := range s.files {
		file.Close()
	}
	for _, reader := range s.readers {
		_ = reader.SetReadDeadline(time.Now().Add(flushTime))
		defer reader.Close()
	}
	s.rescue.Wait()
}
