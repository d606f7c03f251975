package headnodes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// A world runs the real protocol in processes that take turns, one filesystem call at a time, in a seeded order.
type world struct {
	random    *rand.Rand
	clock     time.Time
	files     map[string]*simFile
	processes []*process
	over      map[scheduler.Run]bool
	flock     flockMode
	holder    *process
	fault     error
}

func newWorld(seed uint64) *world {
	return &world{
		random: rand.New(rand.NewPCG(seed, 0)), clock: time.Unix(1e9, 0), flock: flockMode(seed % uint64(flockModes)),
		files: map[string]*simFile{}, over: map[scheduler.Run]bool{},
	}
}

type simFile struct {
	data     []byte
	modified time.Time
}

type flockMode int

const (
	flockWorks flockMode = iota
	flockExcludesNobody
	flockUnsupported
	flockModes
)

// A process is also the folder and the scheduler as that process sees them.
type process struct {
	*world
	resume func() (struct{}, bool)
	kill   func()
	yield  func(struct{}) bool
	wake   time.Time
	// frailty is how likely each step is to meet a fault.
	frailty float64
}

var errKilled = errors.New("killed")

func (w *world) spawn(start time.Duration, frailty float64, body func(*process)) {
	p := &process{world: w, wake: w.clock.Add(start), frailty: frailty}
	p.resume, p.kill = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if w.holder == p {
				w.holder = nil
			}
			if cause := recover(); cause != nil && cause != errKilled { //nolint:errorlint // step panics with this very value
				panic(cause)
			}
		}()
		p.yield = yield
		body(p)
	})
	w.processes = append(w.processes, p)
}

// run ends when all processes have, or at the first fault. It calls check after every step.
func (w *world) run(check func()) error {
	for len(w.processes) > 0 && w.fault == nil {
		p := slices.MinFunc(w.processes, func(a, b *process) int { return a.wake.Compare(b.wake) })
		w.clock = p.wake
		_, running := p.resume()
		if !running || p.unlucky(0.2) {
			p.kill()
			w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
		}
		check()
	}
	for _, p := range w.processes {
		p.kill()
	}
	return w.fault
}

func (w *world) failf(format string, args ...any) {
	w.fault = errors.Join(w.fault, fmt.Errorf(format, args...))
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func (p *process) unlucky(weight float64) bool { return p.random.Float64() < weight*p.frailty }

// step lets the others run: for an instant, or while this process is suspended.
func (p *process) step() {
	delay := p.upTo(2 * time.Millisecond)
	switch {
	case p.unlucky(0.4):
		delay = p.upTo(2 * time.Second)
	case p.unlucky(0.6):
		// Suspended jobs resume together, so that their outdated steps meet.
		const timeSlice = 200 * time.Second
		delay += p.clock.Truncate(timeSlice).Add(timeSlice).Sub(p.clock) + p.upTo(5*time.Millisecond)
	}
	p.pause(delay)
}

func (p *process) pause(delay time.Duration) {
	if p.wake = p.clock.Add(delay); !p.yield(struct{}{}) {
		panic(errKilled)
	}
}

func (p *process) path(name string) string { return name }
func (p *process) create() error           { return nil }
func (p *process) now() time.Time          { return p.clock }

func (p *process) sleep(_ context.Context, duration time.Duration) error {
	p.pause(duration)
	return nil
}

// list promises only what readdir does: the files that exist from its start to its end.
func (p *process) list() ([]string, error) {
	p.step()
	before := maps.Clone(p.files)
	p.step()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return p.files[name] != before[name] }), nil
}

func (p *process) find(name string) (*simFile, error) {
	if p.step(); p.files[name] == nil {
		return &simFile{}, fs.ErrNotExist
	}
	return p.files[name], nil
}

func (p *process) contents(name string) ([]byte, error) {
	file, err := p.find(name)
	return file.data, err
}

func (p *process) modified(name string) (time.Time, error) {
	file, err := p.find(name)
	return file.modified, err
}

func (p *process) touch(name string) error {
	p.step()
	p.files[name] = &simFile{modified: p.clock}
	return nil
}

func (p *process) write(name string, data []byte) error {
	p.step()
	file := &simFile{data[:len(data)/2], p.clock}
	p.files[name] = file
	if p.step(); p.unlucky(1) {
		return syscall.ENOSPC
	}
	file.data, file.modified = data, p.clock
	return nil
}

func (p *process) link(existing, name string) error {
	file, err := p.find(existing)
	switch {
	case err != nil:
		return err
	case p.unlucky(2):
		return nil
	case p.files[name] != nil:
		return fs.ErrExist
	}
	if p.files[name] = file; p.unlucky(5) {
		return fs.ErrExist // as when NFS repeats a call whose answer was lost
	}
	return nil
}

func (p *process) remove(name string) error {
	_, err := p.find(name)
	delete(p.files, name)
	return err
}

func (p *process) tryLock() (func(), error) {
	switch p.step(); {
	case p.flock == flockUnsupported:
		return nil, syscall.ENOSYS
	case p.flock == flockExcludesNobody:
		return func() {}, nil
	case p.holder != nil:
		return nil, nil
	}
	p.holder = p
	return func() { p.holder = nil }, nil
}

// Status gives an answer that may be long out of date when it arrives.
func (p *process) Status(_ context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error) {
	defer p.step()
	if p.unlucky(5) {
		return nil, scheduler.ErrUnavailable
	}
	statuses := map[scheduler.Run]scheduler.Status{}
	for _, run := range runs {
		statuses[run] = scheduler.Status{Liveness: scheduler.Alive}
		if p.over[run] {
			statuses[run] = scheduler.Status{Liveness: scheduler.Over}
		}
	}
	return statuses, nil
}
