package headnodes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

var seeds = flag.Uint64("seeds", 200, "how many simulated histories to explore")

// A history is jobs that claim, hold their answers for a while, and release them or just end.
type history struct {
	*world
	// held has the answers that jobs are entitled to rely on right now.
	held    map[scheduler.Run]Entry
	checked *simFile
	highest state
	granted int
}

// A mutation takes a step out of the protocol, by making the folder or the scheduler undo it.
type mutation func(*process) *Registry

func unchanged(p *process) *Registry { return &Registry{p, p} }

func simulate(t *testing.T, seed uint64, open mutation) (granted int, fault error) {
	cryptotest.SetGlobalRandom(t, seed)
	h := &history{world: newWorld(seed), held: map[scheduler.Run]Entry{}}
	for i, id := range h.random.Perm(40) {
		// Bursts of five, in which lower ids may come later.
		start := time.Duration(i/5)*20*time.Second + h.upTo(20*time.Millisecond)
		run := scheduler.Run{Cluster: "sim", Job: scheduler.JobID(strconv.Itoa(id + 1))}
		h.spawn(start, []float64{0, 0.01, 0.1}[h.random.IntN(3)], func(p *process) { h.job(p, open(p), run) })
		for range 3 {
			h.spawn(start+h.upTo(50*time.Millisecond), 0.3, func(p *process) { h.administrator(open(p)) })
		}
	}
	fault = h.run(h.checkNothingLost)
	return h.granted, fault
}

func (h *history) job(p *process, registry *Registry, run scheduler.Run) {
	request := Request{Owner: run}
	for range 3 {
		request.Nodes = append(request.Nodes, fmt.Sprint("n", h.random.IntN(30)))
	}
	result, err := registry.Claim(context.Background(), request)
	if err != nil {
		h.expect(err, ErrNoFreeNode, scheduler.ErrUnavailable, syscall.ENOSPC)
		return
	}
	for _, other := range h.held {
		if other.Head == result.Head || other.Instance == result.Instance {
			h.failf("duplicate: %+v and %+v", other, result.Entry)
		}
	}
	h.held[run] = result.Entry
	h.granted++
	p.pause(h.upTo([]time.Duration{time.Minute, time.Hour}[h.random.IntN(2)]))
	if again, err := registry.Claim(context.Background(), request); err != nil || again.ID != result.ID {
		h.failf("%v claimed again and got %+v, %v", run, again, err)
	}
	delete(h.held, run)
	if h.random.IntN(2) == 0 {
		_, err := registry.Release(context.Background(), run)
		h.expect(err, syscall.ENOSPC)
	}
	h.over[run] = true
}

func (h *history) administrator(registry *Registry) {
	before := maps.Clone(h.held)
	entries, err := registry.Entries(context.Background())
	h.expect(err)
	for run, entry := range before {
		if _, still := h.held[run]; still && err == nil && !holds(entries, entry) {
			h.failf("a reader missed %+v", entry)
		}
	}
	if h.random.IntN(12) == 0 {
		_, err = registry.Prune(context.Background())
		h.expect(err, scheduler.ErrUnavailable, syscall.ENOSPC)
	}
}

func (h *history) expect(err error, allowed ...error) {
	if err != nil && !slices.ContainsFunc(allowed, func(target error) bool { return errors.Is(err, target) }) {
		h.failf("unexpected error: %w", err)
	}
}

func holds(entries []Entry, wanted Entry) bool {
	return slices.ContainsFunc(entries, func(entry Entry) bool { return entry.ID == wanted.ID })
}

func (h *history) checkNothingLost() {
	var highest uint64
	for name := range h.files {
		if digits, ok := strings.CutPrefix(name, generationPrefix); ok {
			n, _ := strconv.ParseUint(digits, 10, 63)
			highest = max(highest, n)
		}
	}
	if file := h.files[generationName(highest)]; file != h.checked && file != nil {
		var err error
		h.checked = file
		h.highest, err = decode(generationName(highest), file.data)
		h.expect(err)
	}
	for _, entry := range h.held {
		if !holds(h.highest.Entries, entry) {
			h.failf("lost: %+v", entry)
		}
	}
}

func TestSimulatedHistoriesKeepTheInvariants(t *testing.T) {
	var total uint64
	for seed := range *seeds {
		granted, fault := simulate(t, seed, unchanged)
		if fault != nil {
			t.Fatalf("seed %d: %v", seed, fault)
		}
		total += uint64(granted)
	}
	if total < 20**seeds {
		t.Errorf("only %d claims succeeded in %d histories of 40 jobs", total, *seeds)
	}
}

func TestSimulationFailsWithoutAnyOneStep(t *testing.T) {
	for name, open := range map[string]mutation{
		"rename in place of link":     func(p *process) *Registry { return &Registry{renaming{p}, p} },
		"write without a temporary":   func(p *process) *Registry { return &Registry{writingInPlace{p}, p} },
		"trust a link that succeeded": func(p *process) *Registry { return &Registry{&trustingLink{process: p}, p} },
		"no second listing":           func(p *process) *Registry { return &Registry{&listingOnce{process: p}, p} },
		"accept a slow listing":       func(p *process) *Registry { return &Registry{&ignoringSlowness{process: p}, p} },
		"silence means over":          func(p *process) *Registry { return &Registry{p, presumingDeath{p}} },
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2000) {
				if _, fault := simulate(t, seed, open); fault != nil {
					t.Logf("seed %d: %.100v", seed, fault)
					return
				}
			}
			t.Error("no history noticed")
		})
	}
}

type renaming struct{ *process }

func (p renaming) link(existing, name string) error {
	file, err := p.find(existing)
	if err == nil {
		p.files[name] = file
	}
	return err
}

type writingInPlace struct{ *process }

func (p writingInPlace) link(existing, name string) error {
	file, err := p.find(existing)
	if err != nil || p.files[name] != nil {
		return fs.ErrExist
	}
	p.files[name] = &simFile{modified: p.clock}
	p.step()
	p.files[name] = file
	return nil
}

// trustingLink shows a writer its own generation, where link really did create it.
type trustingLink struct {
	*process
	name     string
	data     []byte
	listings int
}

func (p *trustingLink) link(existing, name string) error {
	err := p.process.link(existing, name)
	if file := p.files[name]; err == nil && file != nil && file == p.files[existing] {
		p.name, p.data, p.listings = name, file.data, 2
	}
	return err
}

func (p *trustingLink) list() ([]string, error) {
	if p.listings == 0 {
		return p.process.list()
	}
	p.listings--
	return []string{p.name}, nil
}

func (p *trustingLink) contents(name string) ([]byte, error) {
	if p.listings > 0 {
		return p.data, nil
	}
	return p.process.contents(name)
}

// listingOnce answers the listing after a successful read with the one before it.
type listingOnce struct {
	*process
	names []string
	read  bool
}

func (p *listingOnce) contents(name string) ([]byte, error) {
	data, err := p.process.contents(name)
	p.read = err == nil
	return data, err
}

func (p *listingOnce) list() (names []string, err error) {
	if !p.read {
		p.names, err = p.process.list()
	}
	p.read = false
	return p.names, err
}

// ignoringSlowness has a clock that stands still during a listing.
type ignoringSlowness struct {
	*process
	began time.Time
}

func (p *ignoringSlowness) list() ([]string, error) {
	p.began = p.clock
	return p.process.list()
}

func (p *ignoringSlowness) now() time.Time {
	began := p.began
	if p.began = (time.Time{}); began.IsZero() {
		return p.clock
	}
	return began
}

type presumingDeath struct{ *process }

func (p presumingDeath) Status(ctx context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error) {
	statuses, err := p.process.Status(ctx, runs)
	if err != nil {
		statuses = map[scheduler.Run]scheduler.Status{}
		for _, run := range runs {
			statuses[run] = scheduler.Status{Liveness: scheduler.Over}
		}
	}
	return statuses, nil
}
