package headnodes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
)

// FormatVersion is the version of the files that this package reads and writes.
const FormatVersion = 1

const (
	maxFileBytes  = 16 << 20
	maxNameLength = 255
	idLength      = 12
)

var errTooLarge = fmt.Errorf("larger than %d MiB", maxFileBytes>>20)

// A DamageError means that the registry's newest file is unusable. [Registry.Repair] mends that.
type DamageError struct {
	Path  string
	Cause error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the registry's file %s is damaged: %v", e.Path, e.Cause)
}

func (e *DamageError) Unwrap() error { return e.Cause }

// A VersionError means that a newer program has written the registry.
type VersionError struct {
	Path    string
	Version int
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this program knows only version %d", e.Path, e.Version, FormatVersion)
}

// A state is the content of one generation.
type state struct {
	Version int `json:"version"`
	// Damaged lists the generations that a repair replaced. They are kept until somebody deletes them.
	Damaged []uint64 `json:"damaged"`
	// Entries are in the order of their instance numbers.
	Entries []Entry `json:"entries"`
}

func sortEntries(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int { return a.Instance - b.Instance })
}

// encode gives each entry a line, so that damage to one leaves the others readable.
func (s state) encode() ([]byte, error) {
	damaged, _ := json.Marshal(append([]uint64{}, s.Damaged...))
	data := fmt.Appendf(nil, `{"version":%d,"damaged":%s,"entries":[`, FormatVersion, damaged)
	for i, entry := range s.Entries {
		line, err := json.Marshal(entry)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, '\n'), line...)
	}
	if data = append(data, "\n]}\n"...); len(data) > maxFileBytes {
		return nil, fmt.Errorf("the registry would be %w", errTooLarge)
	}
	return data, nil
}

// decode returns a *VersionError or a *DamageError.
func decode(path string, data []byte) (state, error) {
	var s state
	// A value of another type does not stop Unmarshal, so the version of a newer format is still read.
	err := json.Unmarshal(data, &s)
	if s.Version > FormatVersion {
		return state{}, &VersionError{path, s.Version}
	}
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return state{}, &DamageError{path, err}
	}
	sortEntries(s.Entries)
	return s, nil
}

func (s state) check() error {
	if s.Version != FormatVersion || s.Entries == nil {
		return errors.New("it lacks the version or the entries")
	}
	seen := newEntrySet(len(s.Entries))
	for i, entry := range s.Entries {
		if err := seen.add(entry); err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return nil
}

// salvage returns the entries whose lines are still whole.
func salvage(data []byte) []Entry {
	var entries []Entry
	for line := range bytes.Lines(data) {
		var entry Entry
		if json.Unmarshal(bytes.TrimRight(line, ",\r\n"), &entry) == nil && entry.check() == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// An entrySet admits only sound entries that share no id, owner or instance number.
type entrySet struct {
	ids       map[string]bool
	owners    map[scheduler.Run]bool
	instances map[int]bool
}

func newEntrySet(size int) entrySet {
	return entrySet{make(map[string]bool, size), make(map[scheduler.Run]bool, size), make(map[int]bool, size)}
}

func (s entrySet) add(entry Entry) error {
	if err := entry.check(); err != nil {
		return err
	}
	if s.ids[entry.ID] || s.owners[entry.Owner] || s.instances[entry.Instance] {
		return errors.New("it repeats another's id, owner or instance number")
	}
	s.ids[entry.ID], s.owners[entry.Owner], s.instances[entry.Instance] = true, true, true
	return nil
}

func (e Entry) check() error {
	_, offset := e.Claimed.Zone() // JSON can read some offsets that it cannot write
	if e.Instance < 1 || e.Owner.Restart < 0 || e.Owner.UID < 0 || offset != 0 {
		return errors.New("its instance number, restart count, uid or time zone is out of range")
	}
	for _, name := range append([]string{e.ID, e.Owner.Cluster, string(e.Owner.Job), e.Head}, e.Busy...) {
		if !IsName(name) {
			return fmt.Errorf("%.60q is not a plain name", name)
		}
	}
	return nil
}

// IsName reports whether an entry can hold this as a node, cluster or job. Such a name means nothing special to a
// shell, a path, a hostlist, an option parser or a terminal.
func IsName(name string) bool {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	}
	return name != "" && len(name) <= maxNameLength && name[0] != '-' && name[0] != '.' && !strings.ContainsFunc(name, special)
}
