package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// launchTime bounds the wait for agents, whose start includes the site's prolog.
	launchTime = 90 * time.Second
	// stragglerTime is how long after the last agent's answer the others wait for those that are still silent.
	stragglerTime = 3 * time.Second
	// maxSteps bounds the calls to the scheduler, however many nodes fail.
	maxSteps = 6
)

// AgentPath finds berth-agent beside the running program.
func AgentPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "berth-agent")
	if _, err := os.Stat(path); err != nil {
		return "", exit.Hint(fmt.Errorf("find the agent: %w", err), "install all of berth's programs into one folder")
	}
	return path, nil
}

// A launch starts new agents, and is the fleet that they make.
//
// A launcher kills its whole step when one node turns out not to take its task, which can be many seconds after the
// others have started. So no agent is used until all of its step have answered. If some stay silent, the others are
// started again in a step of their own, while nothing runs under them yet.
type launch struct {
	*Fleet
	job   scheduler.Job
	task  scheduler.Task
	seed  []byte
	steps atomic.Int32
	// latest is the step that serves, since each further one takes over the nodes that answer.
	latest atomic.Pointer[scheduler.Step]
}

// start returns before the agents have answered. A share that the job no longer has becomes a failed node.
func start(sched scheduler.Scheduler, job scheduler.Job, shares []scheduler.Node, task scheduler.Task, seed []byte) (*launch, error) {
	l := &launch{Fleet: newFleet(sched), job: job, task: task, seed: seed}
	l.route.launchOptions, l.route.outside = task.Options, !job.Has(sched.NodeName())
	key, held := signer(l.seed), nameSet(job.NodeNames())
	var nodes []*Node
	for _, share := range shares {
		if node := l.add(job.Run, share, key); held[share.Name] {
			nodes = append(nodes, node)
		} else {
			node.settle(remote.Endpoint{}, errNodeLost)
		}
	}
	if err := l.startStep(nodes); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func nameSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (l *launch) startStep(nodes []*Node) error {
	if len(nodes) == 0 || l.life.Err() != nil {
		return nil
	}
	task := l.task
	if len(nodes) < len(l.job.Nodes) {
		task.Nodes = Names(nodes)
	}
	l.steps.Add(1)
	step, err := l.scheduler.Launch(l.life, l.job, task)
	if err != nil {
		return fmt.Errorf("start the agents: %w", err)
	}
	// If the launcher has already ended, its messages say why.
	_ = json.NewEncoder(step.Stdin()).Encode(remote.Greeting{ClientKey: signer(l.seed).PublicKey().Marshal()})
	context.AfterFunc(l.life, func() { step.Stdin().Close() })
	l.latest.Store(&step)
	go l.follow(step, nodes)
	return nil
}

type place struct {
	name  string
	group int
}

func (l *launch) follow(step scheduler.Step, nodes []*Node) {
	silent, answered := map[place]*Node{}, map[*Node]remote.Hello{}
	for _, node := range nodes {
		silent[place{node.Name, node.Group}] = node
	}
	hellos, deadline := readHellos(step.Stdout(), len(nodes)), time.After(launchTime)
	quiet := time.NewTicker(stragglerTime)
	defer quiet.Stop()
	for sound := true; len(silent) > 0; {
		select {
		case hello := <-hellos:
			if node := silent[place{hello.Node, hello.Group}]; node != nil {
				delete(silent, place{hello.Node, hello.Group})
				answered[node] = hello
				quiet.Reset(stragglerTime)
			}
			if len(silent) == 0 && sound {
				use(answered)
			}
		case <-quiet.C:
			l.moveOn(answered)
			sound = !failRefused(step, silent) && sound
		case <-step.Failed():
			step.Stdin().Close()
			if !failRefused(step, silent) {
				fail(slices.Collect(maps.Values(silent)), notLaunched(step.Messages()))
				clear(silent)
			}
			others := slices.Concat(slices.Collect(maps.Keys(answered)), slices.Collect(maps.Values(silent)))
			if l.steps.Load() >= maxSteps {
				fail(others, notLaunched(step.Messages()))
			} else if err := l.startStep(others); err != nil {
				fail(others, err)
			}
			return
		case <-deadline:
			fail(slices.Collect(maps.Values(silent)), fmt.Errorf("the agent did not start within %v", launchTime))
			clear(silent)
		case <-l.life.Done():
			fail(nodes, errClosed)
			return
		}
	}
	l.moveOn(answered)
}

// moveOn takes agents that have answered out of a step that may yet be killed.
func (l *launch) moveOn(answered map[*Node]remote.Hello) {
	if l.steps.Load() >= maxSteps || l.startStep(slices.Collect(maps.Keys(answered))) != nil {
		use(answered)
	}
	clear(answered)
}

func use(answered map[*Node]remote.Hello) {
	for node, hello := range answered {
		node.settle(hello.Endpoint, checkVersion(hello.Version))
		// The connection holds the agent, however long the command takes to need it.
		go node.Connect(context.Background()) //nolint:errcheck // the command's own call reports it
	}
	clear(answered)
}

// failRefused gives up on the silent nodes that the launcher blames, and reports whether there were any.
func failRefused(step scheduler.Step, silent map[place]*Node) bool {
	before, reasons := len(silent), step.Refusals()
	for at, node := range silent {
		if reason, refused := reasons[node.Name]; refused {
			node.settle(remote.Endpoint{}, notLaunched(reason))
			delete(silent, at)
		}
	}
	return len(silent) < before
}

func notLaunched(reason string) error {
	return fmt.Errorf("the agent did not start: %s", cmp.Or(reason, "its launcher gave no reason"))
}

func fail(nodes []*Node, failure error) {
	for _, node := range nodes {
		node.settle(remote.Endpoint{}, failure)
	}
}

// readHellos reads all of a step's output, so that the launcher never blocks, and passes on up to count answers.
func readHellos(output io.Reader, count int) <-chan remote.Hello {
	hellos := make(chan remote.Hello, count)
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var hello remote.Hello
			_, encoded, _ := strings.Cut(lines.Text(), remote.HelloPrefix)
			if json.Unmarshal([]byte(encoded), &hello) == nil && len(hellos) < count {
				hellos <- hello
			}
		}
		_, _ = io.Copy(io.Discard, output)
	}()
	return hellos
}

func checkVersion(agents string) error {
	if agents == version.String() {
		return nil
	}
	return exit.Hint(fmt.Errorf("the agent is berth %s, but this command is berth %s", agents, version.String()),
		"use one installation of berth throughout a job")
}

// roster waits for every agent to answer or fail. Unless the caller is on the head, a head that has failed gives way.
func (l *launch) roster(ctx context.Context) (remote.Roster, error) {
	roster := remote.Roster{Version: version.String(), Run: l.job.Run, Log: l.job.Log, Key: l.seed}
	head := slices.IndexFunc(l.all, func(node *Node) bool {
		_, err := node.Endpoint(ctx)
		return err == nil || !l.route.outside
	})
	if head > 0 {
		l.all[0].Head, l.all[head].Head = false, true
		l.all = MoveToFront(l.all, head)
		l.Nodes = l.all
	}
	for _, node := range l.all {
		endpoint, err := node.Endpoint(ctx)
		member := remote.Member{Node: node.Node, Endpoint: endpoint}
		if err != nil && (node.Head || ctx.Err() != nil) {
			return roster, fmt.Errorf("%s: %w", node.Name, err)
		} else if err != nil {
			member.Failure = exit.Describe(err)
		}
		roster.Members = append(roster.Members, member)
	}
	if step := l.latest.Load(); step != nil {
		roster.Launchers = remote.Launchers{Node: l.scheduler.NodeName(), PIDs: (*step).Launchers()}
	}
	return roster, nil
}
