package headnodes

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// A generation is deleted once the one tailCount places above it is older than tailAge.
const (
	tailCount = 8
	tailAge   = time.Minute
)

// repairJob stands for the job in the file names of a repair, which has none.
const repairJob scheduler.JobID = "repair"

// tidy deletes what nobody needs. What it cannot delete, such as another user's file in a sticky folder, does no harm.
func (op *operation) tidy(current snapshot) {
	for i := 0; i+tailCount < len(current.generations); i++ {
		old := current.generations[i]
		if slices.Contains(current.Damaged, old) {
			continue
		}
		if op.age(generationName(current.generations[i+tailCount])) < tailAge {
			break
		}
		_ = op.remove(generationName(old))
	}
	for _, leftover := range op.leftovers(current.temporary) {
		_ = op.remove(leftover.name)
	}
}

// age is 0 for a file that is gone.
func (op *operation) age(name string) time.Duration {
	modified, err := op.modified(name)
	if err != nil {
		return 0
	}
	return op.now().Sub(modified)
}

// A Leftover is a queue file or a temporary file of a process that was killed or is suspended.
type Leftover struct {
	Path string
	Age  time.Duration
	name string
}

func (op *operation) leftovers(tickets []ticket) []Leftover {
	var found []Leftover
	for _, t := range tickets {
		if age := op.age(t.name); age > maxQueueTime {
			found = append(found, Leftover{op.path(t.name), age, t.name})
		}
	}
	return found
}

// Garbage is what [Registry.Prune] removes.
type Garbage struct {
	Dead      []Verdict
	Leftovers []Leftover
	// Unknown are the entries that stay because the scheduler gave no word on them.
	Unknown []Verdict
}

// Garbage finds the entries of ended runs, and leftover files. It changes nothing.
func (r *Registry) Garbage(ctx context.Context) (Garbage, error) {
	op := r.begin()
	current, err := op.read(ctx)
	if err != nil {
		return Garbage{}, err
	}
	verdicts, err := r.Judge(ctx, current.Entries)
	if err != nil {
		return Garbage{}, err
	}
	garbage := Garbage{Leftovers: op.leftovers(slices.Concat(current.queue, current.temporary))}
	for _, verdict := range verdicts {
		switch verdict.Liveness {
		case scheduler.Over:
			garbage.Dead = append(garbage.Dead, verdict)
		case scheduler.Unknown:
			garbage.Unknown = append(garbage.Unknown, verdict)
		}
	}
	return garbage, nil
}

// Prune removes the [Registry.Garbage]. It returns what is gone, also with an error.
func (r *Registry) Prune(ctx context.Context) (Garbage, error) {
	garbage, failures := r.Garbage(ctx)
	// Files go first, which may make room on a full disk.
	garbage.Leftovers = slices.DeleteFunc(garbage.Leftovers, func(leftover Leftover) bool {
		err := r.folder.remove(leftover.name)
		if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
		return err != nil
	})
	dead := make([]Entry, len(garbage.Dead))
	for i, verdict := range garbage.Dead {
		dead[i] = verdict.Entry
	}
	if err := r.Remove(ctx, dead...); err != nil {
		garbage.Dead, failures = nil, errors.Join(failures, err)
	}
	return garbage, failures
}

// A Repaired tells what [Registry.Repair] did.
type Repaired struct {
	// Damage is nil if the registry was sound. The file that it names stays where it is.
	Damage *DamageError
	// Entries are those that could be read in the damaged files, and those of the last sound generation.
	Entries []Entry
}

// Repair puts a sound generation on top of a damaged one. A claim that only the damaged part recorded is lost.
func (r *Registry) Repair(ctx context.Context) (Repaired, error) {
	op := r.begin()
	first, err := op.snapshot(ctx)
	if err != nil || first.damage == nil {
		return Repaired{Entries: first.Entries}, err
	}
	var repaired Repaired
	repaired.Damage, _ = errors.AsType[*DamageError](first.damage)
	err = op.commit(ctx, repairJob, func(current snapshot) (*state, error) {
		if repaired.Entries = current.Entries; current.damage == nil {
			return nil, nil
		}
		return op.rebuild(current)
	})
	return repaired, err
}

func (op *operation) rebuild(current snapshot) (*state, error) {
	var found []Entry
	for _, n := range slices.Backward(current.generations) {
		sound, err := op.generation(n)
		if _, damaged := errors.AsType[*DamageError](err); damaged {
			data, _ := op.contents(generationName(n))
			found, current.Damaged = append(found, salvage(data)...), append(current.Damaged, n)
		} else if err == nil {
			found, current.Damaged = append(found, sound.Entries...), append(current.Damaged, sound.Damaged...)
			break
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	// Of two entries that clash, the newer one comes first and wins.
	seen := newEntrySet(len(found))
	return current.with(slices.DeleteFunc(found, func(entry Entry) bool { return seen.add(entry) != nil })), nil
}
