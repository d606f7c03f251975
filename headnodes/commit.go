package headnodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

const (
	// maxListingTime is well below tailAge, so no listing that counts can miss the highest generation.
	maxListingTime = 10 * time.Second
	// maxStalls is how often a step may fail while nobody else gets anywhere either. The pauses add up to 5 s.
	maxStalls  = 10
	firstPause = 5 * time.Millisecond
	// maxRaces is how often a step may be overtaken by other writers.
	maxRaces = 10000
)

var errOvertaken = errors.New("other writers keep changing the registry")

// A snapshot is a generation that was the highest after it had been read.
type snapshot struct {
	state
	listing
	// damage is set, and state empty, if the generation is unusable.
	damage error
}

// with is the state that follows s and has these entries.
func (s snapshot) with(entries []Entry) *state {
	sortEntries(entries)
	deleted := func(n uint64) bool { return !slices.Contains(s.generations, n) }
	return &state{FormatVersion, slices.DeleteFunc(slices.Clone(s.Damaged), deleted), entries}
}

// An operation is one call's use of the folder. It remembers the last content that it saw, to decode it only once.
type operation struct {
	folder
	knownData  []byte
	knownState state
}

func (r *Registry) begin() *operation { return &operation{folder: r.folder} }

// A change returns the state that should follow a snapshot, or nil if the snapshot already shows the change.
type change func(snapshot) (*state, error)

// commit succeeds only on a snapshot that shows the change. What link reports proves nothing: it can fail after it
// has worked, and it can work on the name of a generation that was deleted while this process was suspended.
func (op *operation) commit(ctx context.Context, job scheduler.JobID, apply change) error {
	defer op.awaitTurn(ctx, job)()
	var tries retries
	var linkErr error
	for {
		current, err := op.snapshot(ctx)
		if err != nil {
			return err
		}
		next, err := apply(current)
		if err != nil {
			return err
		}
		if next == nil {
			op.tidy(current)
			return nil
		}
		if err := tries.next(ctx, op, current.highest(), cmp.Or(linkErr, errors.New("link had no effect"))); err != nil {
			return fmt.Errorf("commit %s: %w", op.path(generationName(current.highest()+1)), err)
		}
		data, err := next.encode()
		if err != nil {
			return err
		}
		temporary := newTicket(temporaryPrefix, job).name
		if err := op.write(temporary, data); err != nil {
			_ = op.remove(temporary)
			return fmt.Errorf("write to the registry: %w", err)
		}
		op.knownData, op.knownState = data, *next
		linkErr = op.link(temporary, generationName(current.highest()+1))
		_ = op.remove(temporary) // or a later tidy does
	}
}

// read is snapshot for callers that have no use for a damaged one.
func (op *operation) read(ctx context.Context) (snapshot, error) {
	current, err := op.snapshot(ctx)
	return current, cmp.Or(err, current.damage)
}

func (op *operation) snapshot(ctx context.Context) (snapshot, error) {
	before, err := op.listing(ctx)
	if err != nil {
		return snapshot{}, err
	}
	var tries retries
	for {
		current, readErr := op.generation(before.highest())
		after, err := op.listing(ctx)
		if err != nil {
			return snapshot{}, err
		}
		if after.highest() == before.highest() {
			if damage, ok := errors.AsType[*DamageError](readErr); ok {
				return snapshot{listing: after, damage: damage}, nil
			}
			// A listing can be ahead of this node's cache of names.
			if !errors.Is(readErr, fs.ErrNotExist) && !errors.Is(readErr, syscall.ESTALE) {
				return snapshot{state: current, listing: after}, readErr
			}
		}
		if err := tries.next(ctx, op, after.highest(), readErr); err != nil {
			return snapshot{}, fmt.Errorf("read the registry: %w", err)
		}
		before = after
	}
}

// listing takes a folder that does not exist for an empty one.
func (op *operation) listing(ctx context.Context) (listing, error) {
	var tries retries
	for {
		start := op.now()
		names, err := op.list()
		switch {
		case errors.Is(err, syscall.ESTALE):
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return listing{}, fmt.Errorf("read the registry: %w", err)
		case op.now().Sub(start) >= maxListingTime:
			err = fmt.Errorf("listing %s takes more than %v", op.path(""), maxListingTime)
		default:
			return parseListing(names), nil
		}
		if err := tries.next(ctx, op, 0, err); err != nil {
			return listing{}, fmt.Errorf("read the registry: %w", err)
		}
	}
}

func (op *operation) generation(n uint64) (state, error) {
	if n == 0 {
		return state{}, nil
	}
	name := generationName(n)
	data, err := op.contents(name)
	if err != nil {
		return state{}, err
	}
	if op.knownData == nil || !bytes.Equal(data, op.knownData) {
		decoded, err := decode(op.path(name), data)
		if err != nil {
			return state{}, err
		}
		op.knownData, op.knownState = data, decoded
	}
	return op.knownState, nil
}

// retries bounds a loop by count, not by the clock, so that a process that was suspended carries on.
type retries struct {
	generation    uint64
	races, stalls int
}

// next allows another try, at once if the registry has moved since the last. If it has not for long, it returns cause.
func (r *retries) next(ctx context.Context, clock folder, generation uint64, cause error) error {
	if r.races == 0 || generation != r.generation {
		if r.generation, r.races, r.stalls = generation, r.races+1, 0; r.races > maxRaces {
			return errOvertaken
		}
		return context.Cause(ctx)
	}
	if r.stalls++; r.stalls > maxStalls {
		return cmp.Or(cause, errOvertaken)
	}
	return clock.sleep(ctx, firstPause<<(r.stalls-1))
}
