package supervisor

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/joblog"
)

const (
	programName = "berth-ray"
	// A listener that stops reading loses lines, and never holds up the cluster.
	backlog   = 1024
	flushTime = time.Second
)

// A listener is a command's stderr.
type listener struct {
	lines   chan error
	flushed chan struct{}
}

func listen(stderr io.Writer) *listener {
	l := &listener{make(chan error, backlog), make(chan struct{})}
	go func() {
		defer close(l.flushed)
		for line := range l.lines {
			exit.Print(stderr, programName, line)
		}
	}()
	return l
}

func (l *listener) tell(line error) {
	select {
	case l.lines <- line:
	default:
	}
}

func (l *listener) tellf(format string, args ...any) { l.tell(fmt.Errorf(format, args...)) }

func (l *listener) close() {
	close(l.lines)
	select {
	case <-l.flushed:
	case <-time.After(flushTime):
	}
}

// A log takes a cluster's news to the commands that use it, or to the job's own log while there are none.
type log struct {
	mutex     sync.Mutex
	listeners map[*listener]bool
	jobLog    joblog.File
}

func (l *log) add(added *listener) (remove func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.listeners[added] = true
	return func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		delete(l.listeners, added)
	}
}

func (l *log) tellf(format string, args ...any) {
	line := fmt.Errorf(format, args...)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for listener := range l.listeners {
		listener.tell(line)
	}
	if len(l.listeners) == 0 {
		l.jobLog.Tell(line)
	}
}
