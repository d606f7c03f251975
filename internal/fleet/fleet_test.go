package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

// A flakyLauncher starts tasks as its nodes' names say: "dead" and "slow" take their time, and "mute" never answers.
type flakyLauncher struct {
	scheduler.Local
	mutex sync.Mutex
	steps []string
}

type flakyStep struct {
	scheduler.Step
	stdout   io.Reader
	failed   chan struct{}
	refusals map[string]string
}

func (s *flakyStep) Stdin() io.WriteCloser   { return (*os.File)(nil) }
func (s *flakyStep) Stdout() io.Reader       { return s.stdout }
func (s *flakyStep) Failed() <-chan struct{} { return s.failed }
func (s *flakyStep) Launchers() []int        { return nil }
func (s *flakyStep) Messages() string        { return "aborted" }

func (s *flakyStep) Refusals() map[string]string {
	select {
	case <-s.failed:
		return s.refusals
	default:
		return nil
	}
}

func (l *flakyLauncher) Launch(_ context.Context, job scheduler.Job, task scheduler.Task) (scheduler.Step, error) {
	names := slices.Sorted(slices.Values(task.Nodes))
	if names == nil {
		names = job.NodeNames()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.steps = append(l.steps, strings.Join(names, "+"))
	// The host key tells which step an agent came from.
	endpoint := remote.Endpoint{HostKey: fmt.Append(nil, len(l.steps))}
	stdout, tasks := io.Pipe()
	step := &flakyStep{stdout: stdout, failed: make(chan struct{}), refusals: map[string]string{"dead": "no route"}}
	go func() {
		defer tasks.Close()
		for _, name := range names {
			switch name {
			case "mute":
				continue
			case "dead": // the nodes after it never get their tasks
				time.Sleep(10 * time.Second)
				close(step.failed)
				return
			case "slow":
				time.Sleep(20 * time.Second)
			}
			hello, _ := json.Marshal(remote.Hello{Node: name, Version: version.String(), Endpoint: endpoint})
			fmt.Fprintf(tasks, "a prolog's words %s%s\n", remote.HelloPrefix, hello)
		}
	}()
	return step, nil
}

func TestNoAgentIsUsedInAStepThatMayBeKilled(t *testing.T) {
	for nodes, want := range map[string]string{
		"a b":      "[a+b] a:1 b:1",
		"a slow":   "[a+slow a] a:2 slow:1",
		"a dead z": "[a+dead+z a z] a:2 dead:the agent did not start: no route z:3",
		"dead z":   "[dead+z z] z:2 dead:the agent did not start: no route",
		"a mute":   "[a+mute a] a:2 mute:the agent did not start within 1m30s",
	} {
		synctest.Test(t, func(t *testing.T) {
			launcher, job := &flakyLauncher{}, scheduler.Job{}
			for name := range strings.FieldsSeq(nodes) {
				job.Nodes = append(job.Nodes, scheduler.Node{Name: name})
			}
			l, err := start(launcher, job, job.Nodes, scheduler.Task{}, newSeed())
			if err != nil {
				t.Fatal(err)
			}
			roster, err := l.roster(t.Context())
			got := fmt.Sprint(launcher.steps)
			for _, member := range roster.Members {
				got += " " + member.Name + ":" + member.Failure + string(member.HostKey)
			}
			if err != nil || got != want {
				t.Errorf("got  %s, %v\nwant %s", got, err, want)
			}
			l.Close()
			time.Sleep(connectTime)
		})
	}
}

func TestFailuresGoByCause(t *testing.T) {
	var outcomes []Outcome[remote.None]
	for i, err := range []error{exit.Hint(errors.New("down"), "wait"), errors.New("down"), errors.New("full"), nil} {
		outcomes = append(outcomes, Outcome[remote.None]{Node: &Node{Node: scheduler.Node{Name: fmt.Sprint("n", i)}}, Err: err})
	}
	err := Failures(outcomes)
	if exit.Describe(err) != "n[0-1]: down\nn2: full\nhint: wait" || exit.CodeOf(err, 0) != exit.Partial {
		t.Errorf("got %q", exit.Describe(err))
	}
	if exit.CodeOf(Failures(outcomes[:3]), 0) != exit.Failed || Failures(outcomes[3:]) != nil {
		t.Error("wrong when all nodes fail, or none")
	}
}

func TestLateWithdrawalSparesTheSuccessor(t *testing.T) {
	run := scheduler.Run{Cluster: "c", Job: "1", UID: os.Getuid()}
	first := remote.Publication{Folder: state.Jobs(t.TempDir()), Generation: 1, Roster: remote.Roster{Run: run, Key: []byte{1}}}
	second := first
	second.Generation, second.Roster.Key = 2, []byte{2}
	if err := errors.Join(Publish(first), Publish(second)); err != nil || !errors.Is(Publish(second), lostRace) {
		t.Fatalf("publishing gave %v, or a generation was published twice", err)
	}
	if Withdraw(first); !slices.Equal(first.Folder.List(), []state.File{rosterFile(run, 2)}) {
		t.Errorf("left %v", first.Folder.List())
	}
}

func TestASlowPublisherCannotMakeADeletedGenerationAgain(t *testing.T) {
	run, folder := scheduler.Run{Cluster: "c", Job: "1", UID: os.Getuid()}, state.Jobs(t.TempDir())
	publish := func(generation int, key byte) error {
		return Publish(remote.Publication{Folder: folder, Generation: generation, Roster: remote.Roster{Run: run, Key: []byte{key}}})
	}
	token := state.File{Run: run, Name: "token"}
	if err := errors.Join(publish(2, 1), folder.Create(token, nil), publish(3, 1)); err != nil {
		t.Fatal(err)
	}
	if err := publish(2, 2); !errors.Is(err, lostRace) || !slices.Equal(folder.List(), []state.File{rosterFile(run, 3), token}) {
		t.Errorf("got %v, and left %v", err, folder.List())
	}
}
