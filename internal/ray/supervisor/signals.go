package supervisor

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
)

const (
	// abandonedGrace is a program's time to save when berth ends it and the scheduler has set no deadline.
	abandonedGrace = 30 * time.Second
	// The clean-up gets a quarter of the scheduler's grace time, and at most maxCleanUp.
	maxCleanUp = 5 * time.Second
	lookEvery  = 100 * time.Millisecond
)

// attend relays signals until the program has ended or its time is up.
func (p *program) attend() {
	go p.keepTime()
	done, lost, over, ending := p.process.Done(), p.call.Done(), p.over.Done(), p.call.Agent.Ending()
	var look <-chan time.Time
	for {
		select {
		case <-done:
			// SIGTERM needs no passing on, since all that a program leaves gets it.
			if p.warning == 0 || p.warning == syscall.SIGTERM || p.process.Wait() != exit.SignalBase+exit.Code(p.warning) {
				return
			}
			done, look = nil, time.Tick(lookEvery)
		case <-look:
			if !p.warnOrphans() {
				return
			}
		case <-p.grace.Done():
			p.log.tellf("killing the program, which has not ended in the time that it had to save")
			return
		case signal := <-p.call.Signals:
			p.warned = p.warned || isWarning(signal)
			// The scheduler's SIGTERM may come after the loss of the client, which it caused, has been acted on.
			if signal != syscall.SIGTERM || lost != nil && over != nil && ending != nil {
				p.relay(signal)
			}
		case <-lost:
			lost = nil
			p.terminate()
		case <-over:
			over = nil
			p.terminate()
		case <-ending:
			ending = nil
			p.terminate()
		}
	}
}

// keepTime ends the grace time: shortly before the scheduler's deadline if there is one, and otherwise a while
// after the program has lost its client or its cluster.
func (p *program) keepTime() {
	defer p.endGrace()
	lost, over, ending := p.call.Done(), p.over.Done(), p.call.Agent.Ending()
	var timeUp <-chan time.Time
	for {
		select {
		case <-p.grace.Done():
			return
		case <-timeUp:
			return
		case <-lost:
			lost, over, timeUp = nil, nil, time.After(abandonedGrace)
		case <-over:
			lost, over, timeUp = nil, nil, time.After(abandonedGrace)
		case <-ending:
			end, _ := p.call.Agent.End()
			cleanUp := min(end.Deadline.Sub(end.Since)/4, maxCleanUp)
			lost, over, ending, timeUp = nil, nil, nil, time.After(time.Until(end.Deadline)-cleanUp)
		}
	}
}

func (p *program) terminate() {
	if !p.terminated {
		p.relay(syscall.SIGTERM)
		p.process.Signal(syscall.SIGCONT) // Ctrl-Z may have stopped it
	}
}

// isWarning picks the signals that people ask a scheduler for ahead of the time limit.
func isWarning(signal syscall.Signal) bool {
	return slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU, syscall.SIGALRM}, signal)
}

func (p *program) relay(signal syscall.Signal) {
	if signal == syscall.SIGTERM && !p.terminated {
		p.terminated = true
		p.streams.outliveReaders(p.cluster.log.jobLog)
	}
	if isWarning(signal) {
		signal = cmp.Or(p.CheckpointSignal, signal)
		p.warning, p.told = signal, map[int]bool{}
	}
	p.process.Signal(signal)
}

// warnOrphans passes on the warning that a wrapper script has died of, and reports whether any process is left. It
// spares their own children, such as data loaders, which the signal would kill in the middle of a checkpoint.
func (p *program) warnOrphans() bool {
	orphans := p.process.Orphans()
	for _, pid := range orphans {
		if !p.told[pid] {
			p.told[pid] = true
			_ = syscall.Kill(pid, p.warning)
		}
	}
	return len(orphans) > 0
}
