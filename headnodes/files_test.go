package headnodes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-hpc/berth/scheduler"
)

func writeFile(path string, data []byte) error { return os.WriteFile(path, data, 0o644) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b bench) names() []string {
	names, _ := b.dir.list()
	slices.Sort(names)
	return names
}

// backdate makes every file an hour old.
func (b bench) backdate() {
	for _, name := range b.names() {
		_ = os.Chtimes(b.dir.path(name), time.Time{}, time.Now().Add(-time.Hour))
	}
}

func TestRepairKeepsTheDamagedFileAndWhatCanBeRead(t *testing.T) {
	edit := func(change func(string) string) func(string) error {
		return func(path string) error {
			data, _ := os.ReadFile(path)
			return writeFile(path, []byte(change(string(data))))
		}
	}
	replace := func(old, with string) func(string) error {
		return edit(func(s string) string { return strings.Replace(s, old, with, 1) })
	}
	swap := func(create func(string) error) func(string) error {
		return func(path string) error { return errors.Join(os.Remove(path), create(path)) }
	}
	both, older := []string{"1:a:1", "2:b:2"}, []string{"1:a:1"}
	for name, c := range map[string]struct {
		damage func(path string) error
		want   []string
	}{
		"cut short":      {edit(func(s string) string { return s[:len(s)-3] }), both},
		"empty":          {edit(func(string) string { return "" }), older},
		"no entries":     {edit(func(string) string { return `{"version":1}` }), older},
		"deeply nested":  {edit(func(string) string { return strings.Repeat("[", 1<<20) }), older},
		"shell text":     {replace(`"head":"a"`, `"head":"$(id)"`), both},
		"terminal codes": {replace(`"job":"1"`, `"job":"\u001b[2J"`), both},
		"a path":         {replace(`"head":"b"`, `"head":"../b"`), older},
		"instance 0":     {replace(`"instance":1`, `"instance":0`), both},
		"instance twice": {replace(`"instance":2`, `"instance":1`), older},
		"huge":           {func(path string) error { return os.Truncate(path, 1<<40) }, older},
		"a pipe":         {swap(func(path string) error { return syscall.Mkfifo(path, 0o600) }), older},
		"a folder":       {swap(func(path string) error { return os.Mkdir(path, 0o700) }), older},
		"a link":         {swap(func(path string) error { return os.Symlink("gen.1", path) }), older},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.folder = unsynced{b.dir}
			b.claim(1, "a")
			b.claim(2, "b")
			path := b.dir.path("gen.2")
			must(t, c.damage(path))
			_, err := b.try(3, "c")
			if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Path != path || strings.Contains(err.Error(), "\x1b") {
				t.Fatalf("got %q", err)
			}
			repaired, err := b.Repair(t.Context())
			if err != nil || repaired.Damage.Path != path || len(repaired.Entries) != len(c.want) {
				t.Fatal(repaired, err)
			}
			b.holds(c.want...)
			for job := range 2 * tailCount {
				b.backdate()
				b.claim(10+job, "n"+string(run(job).Job))
			}
			if names := b.names(); !slices.Contains(names, "gen.2") || slices.Contains(names, "gen.3") {
				t.Errorf("left %v", names)
			}
		})
	}
}

func TestANewerFormatIsRefusedAndNotRepaired(t *testing.T) {
	b := newBench(t)
	must(t, writeFile(b.dir.path("gen.4"), []byte(`{"entries":{"a":1},"version":2}`)))
	_, claimErr := b.try(1, "a")
	_, repairErr := b.Repair(t.Context())
	for _, err := range []error{claimErr, repairErr} {
		if newer, ok := errors.AsType[*VersionError](err); !ok || newer.Version != 2 {
			t.Errorf("got %v", err)
		}
	}
	if diff := cmp.Diff([]string{"gen.4"}, b.names()); diff != "" {
		t.Error(diff)
	}
}

func TestPruneTakesOnlyWhatIsDeadAndItsOwn(t *testing.T) {
	b := newBench(t)
	b.claim(1, "a")
	b.claim(2, "b")
	b.claim(3, "c")
	foreign := []string{"notes", "gen.", "gen.01", "gen.+9", "gen.7.bak", "tmp.ABCDEFGHIJKL", "berth-queue.txt", "berth-new.1.x"}
	for _, name := range append(foreign, newTicket(queuePrefix, "8").name, newTicket(temporaryPrefix, "8").name) {
		must(t, b.dir.touch(name))
	}
	b.backdate()
	fresh := newTicket(queuePrefix, "9").name
	must(t, b.dir.touch(fresh))
	b.of["1"], b.of["2"] = scheduler.Over, scheduler.Unknown

	before := b.names()
	planned, err := b.Garbage(t.Context())
	if err != nil || len(planned.Dead) != 1 || len(planned.Unknown) != 1 || len(planned.Leftovers) != 2 || !slices.Equal(before, b.names()) {
		t.Fatal(planned, err, b.names())
	}
	if done, err := b.Prune(t.Context()); err != nil || len(done.Dead) != 1 || len(done.Leftovers) != 2 {
		t.Fatal(done, err)
	}
	b.holds("2:b:2", "3:c:3")
	want := append(foreign, fresh, lockName, "gen.1", "gen.2", "gen.3", "gen.4") //nolint:gocritic // foreign is not used again
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), b.names()); diff != "" {
		t.Error(diff)
	}
}

func TestModesIgnoreTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for parentMode, want := range map[fs.FileMode]fs.FileMode{
		0o775 | fs.ModeSetgid: 0o770, 0o755 | fs.ModeSetgid: 0o700, 0o777 | fs.ModeSticky: 0o700,
	} {
		parent := t.TempDir()
		must(t, os.Chmod(parent, parentMode))
		_, err := Open(filepath.Join(parent, "a", "b"), nil).Claim(t.Context(), Request{Owner: run(1), Pinned: "n"})
		must(t, err)
		for name, want := range map[string]fs.FileMode{"a": want, "a/b": want, "a/b/gen.1": fileMode, "a/b/" + lockName: lockMode} {
			if info, err := os.Stat(filepath.Join(parent, name)); err != nil || info.Mode().Perm() != want {
				t.Errorf("below %v, %s has mode %v (%v), want %v", parentMode, name, info.Mode(), err, want)
			}
		}
	}
}

func TestALinkInPlaceOfTheLockIsNotFollowed(t *testing.T) {
	b := newBench(t)
	target := filepath.Join(t.TempDir(), "target")
	must(t, os.Symlink(target, b.dir.path(lockName)))
	b.claim(1, "a")
	if _, err := os.Stat(target); err == nil {
		t.Error("the claim created the link's target")
	}
}

// inWorld runs body as the one process of a simulation, and returns how long it took there.
func inWorld(t *testing.T, body func(*process)) time.Duration {
	w := newWorld(0)
	start := w.clock
	w.spawn(0, 0, body)
	must(t, w.run(func() {}))
	return w.clock.Sub(start)
}

func TestKilledAndSuspendedWritersBlockNobody(t *testing.T) {
	took := inWorld(t, func(p *process) {
		for job := range 100 {
			must(t, p.touch(newTicket(queuePrefix, run(job+1).Job).name))
		}
		p.holder = &process{}
		_, err := unchanged(p).Claim(t.Context(), Request{Owner: run(1000), Pinned: "a"})
		if queue, _ := unchanged(p).Queue(t.Context()); err != nil || len(queue) > 0 {
			t.Error(queue, err)
		}
	})
	if took >= maxQueueTime {
		t.Errorf("the claim waited out its deadline: %v of simulated time", took)
	}
}

type linkless struct{ *process }

func (linkless) link(string, string) error { return syscall.EPERM }

func TestAFilesystemWithoutLinksIsAnError(t *testing.T) {
	inWorld(t, func(p *process) {
		_, err := (&Registry{linkless{p}, p}).Claim(t.Context(), Request{Owner: run(1), Pinned: "a"})
		if !errors.Is(err, syscall.EPERM) || len(p.files) > 0 {
			t.Error(err, p.files)
		}
	})
}

func FuzzDecode(f *testing.F) {
	sound, _ := state{Entries: []Entry{{ID: "A", Owner: run(1), Head: "n01", Instance: 1, Busy: []string{"n02"}}}}.encode()
	f.Add(sound)
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := decode("gen.1", data)
		for _, entry := range append(salvage(data), decoded.Entries...) {
			if strings.ContainsAny(entry.Head+string(entry.Owner.Job)+entry.Owner.Cluster, " /$`'\";,[\n\x1b") {
				t.Fatalf("accepted %+v", entry)
			}
		}
		if err != nil {
			return
		}
		// What cannot be written again would stop every later claim.
		encoded, err := decoded.encode()
		must(t, err)
		again, err := decode("gen.2", encoded)
		if err != nil || len(again.Entries) != len(decoded.Entries) {
			t.Fatal(again, err)
		}
	})
}

func FuzzParseListing(f *testing.F) {
	for _, name := range []string{"gen.1", "gen.01", "berth-queue.7.ABCDEFGHIJKL", "berth-new..ABCDEFGHIJKL"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		l := parseListing([]string{name})
		if len(l.generations) > 0 && generationName(l.highest()) != name {
			t.Errorf("took %q for generation %d", name, l.highest())
		}
		for _, ticket := range append(l.queue, l.temporary...) {
			if !IsName(string(ticket.job)) {
				t.Errorf("took %q for a file of job %q", name, ticket.job)
			}
		}
	})
}
