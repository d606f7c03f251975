package headnodes

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// faultVariable turns the test binary into one claimant. It holds "DIR JOB STEP SIGNAL FILESYSTEM".
const faultVariable = "HEADNODES_TEST_FAULT"

func TestMain(m *testing.M) {
	if os.Getenv(faultVariable) == "" {
		m.Run()
		return
	}
	var f faulty
	var job int
	_, _ = fmt.Sscan(os.Getenv(faultVariable), &f.disk, &job, &f.stepsLeft, &f.signal, &f.flaw)
	request := Request{Owner: run(job)}
	for n := range 500 {
		request.Nodes = append(request.Nodes, fmt.Sprint("v", n))
	}
	result, err := (&Registry{&f, &verdicts{}}).Claim(context.Background(), request)
	result.Busy = nil
	line, _ := json.Marshal(outcome{result.Entry, f.signal, f.stepsLeft > 0, fmt.Sprint(err)})
	fmt.Printf("%s\n", line)
}

type outcome struct {
	Entry
	Signal   syscall.Signal
	Unharmed bool
	Err      string
}

// faulty is the real disk in a process that signals itself before one of its steps.
type faulty struct {
	disk
	stepsLeft int
	signal    syscall.Signal
	flaw      string
	links     int
}

func (f *faulty) step() {
	if f.stepsLeft--; f.stepsLeft == 0 {
		runtime.LockOSThread()
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), f.signal)
	}
}

func (f *faulty) list() ([]string, error)              { f.step(); return f.disk.list() }
func (f *faulty) contents(name string) ([]byte, error) { f.step(); return f.disk.contents(name) }
func (f *faulty) touch(name string) error              { f.step(); return f.disk.touch(name) }
func (f *faulty) write(name string, data []byte) error { f.step(); return f.disk.write(name, data) }
func (f *faulty) remove(name string) error             { f.step(); return f.disk.remove(name) }

// sleep makes a poll and its repeats count as one step.
func (f *faulty) sleep(ctx context.Context, duration time.Duration) error {
	if f.stepsLeft > 0 {
		f.stepsLeft++
	}
	return f.disk.sleep(ctx, duration)
}

// modified makes generations look old, so that they are deleted under a suspended writer within the test's time.
func (f *faulty) modified(name string) (time.Time, error) {
	if strings.HasPrefix(name, generationPrefix) {
		return time.Unix(0, 0), nil
	}
	return f.disk.modified(name)
}

func (f *faulty) link(existing, name string) error {
	f.step()
	if f.links++; f.flaw == "link-does-nothing" && f.links == 1 {
		return nil
	}
	err := f.disk.link(existing, name)
	if f.flaw == "link-denies" {
		return fs.ErrExist
	}
	return err
}

func (f *faulty) tryLock() (func(), error) {
	if f.step(); f.flaw == "no-flock" {
		return nil, syscall.ENOSYS
	}
	return f.disk.tryLock()
}

func TestRealProcessesKilledAndSuspendedAtEveryStep(t *testing.T) {
	const steps = 20
	c := testcluster.Use(t)
	alice := c.User("alice")
	alice.Copy(os.Args[0])
	for _, parent := range []string{"/home/project", "/scratch"} {
		dir := strings.TrimSpace(c.On("login", "mktemp -d "+parent+"/test-XXXXXX").OK().Stdout)
		defer c.On("login", "rm -r "+dir)
		claimant := alice.Dir + "/" + filepath.Base(os.Args[0])

		// A claim in a registry that has an entry, and no rival, must have fewer steps than are tried.
		c.On("n01", fmt.Sprintf(`for job in 1 2; do %s="%s $job %d 9 none" %s; done`, faultVariable, dir, steps, claimant)).
			OK().Omits(`"Unharmed":false`)

		printed := make([]string, len(testcluster.Nodes))
		var nodes sync.WaitGroup
		for i, flaw := range []string{"none", "no-flock", "link-denies", "link-does-nothing"} {
			nodes.Go(func() {
				printed[i] = c.On(testcluster.Nodes[i], fmt.Sprintf(`
					for step in $(seq %d); do
						for signal in $(kill -l KILL STOP); do
							%s="%s $((step * 1000 + signal * 10 + %d)) $step $signal %s" %s &
						done
						sleep 0.15
					done
					while [[ $(jobs -p) ]]; do sleep 0.7; kill -CONT $(jobs -p); jobs >&2; done`,
					steps, faultVariable, dir, i, flaw, claimant)).Stdout
			})
		}
		nodes.Wait()
		checkOutcomes(t, filepath.Join(c.Dir, dir), strings.Join(printed, ""), steps*len(testcluster.Nodes))
	}
}

func checkOutcomes(t *testing.T, dir, printed string, eachKind int) {
	t.Helper()
	entries, err := Open(dir, nil).Entries(t.Context()) // which refuses a repeated instance number
	must(t, err)
	heads := map[string]Entry{}
	for _, entry := range entries {
		if other, twice := heads[entry.Head]; twice {
			t.Errorf("duplicate head: %v and %v", entry.Owner, other.Owner)
		}
		heads[entry.Head] = entry
	}
	finished := map[syscall.Signal]int{}
	for line := range strings.Lines(printed) {
		var o outcome
		must(t, json.Unmarshal([]byte(line), &o))
		if recorded := heads[o.Head]; o.Err != "<nil>" || recorded.ID != o.ID || recorded.Instance != o.Instance {
			t.Errorf("a claimant got %+v, and the registry has %v", o, recorded.Owner)
		}
		finished[o.Signal]++
	}
	if finished[syscall.SIGSTOP] != eachKind || finished[syscall.SIGKILL] > eachKind/2 {
		t.Errorf("of %d claimants for each signal, these finished: %v", eachKind, finished)
	}
}
