package fleet

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// launchTime bounds the wait for agents, whose start includes the site's prolog.
	launchTime = 90 * time.Second
	// stragglerTime is the wait for more agents once a part of the step has failed.
	stragglerTime = time.Second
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

// A launch is a step of new agents, and the fleet that they make.
type launch struct {
	*Fleet
	seed []byte
	step scheduler.Step
}

// start returns before the agents have answered, so that a slow node holds up only the calls to it.
func start(ctx context.Context, sched scheduler.Scheduler, job scheduler.Job, nodes []scheduler.Node, options []string) (*launch, error) {
	agent, err := AgentPath()
	if err != nil {
		return nil, err
	}
	l := &launch{Fleet: &Fleet{scheduler: sched}, seed: make([]byte, ed25519.SeedSize)}
	rand.Read(l.seed)
	key := signer(l.seed)
	for _, share := range nodes {
		l.add(job.Run, share, key)
	}
	task := scheduler.Task{Argv: []string{agent, "serve", sched.Name()}, Options: options, StartWithin: launchTime}
	if len(nodes) < len(job.Nodes) {
		task.Nodes = Names(l.all)
	}
	if l.step, err = sched.Launch(ctx, job, task); err != nil {
		return nil, fmt.Errorf("start the agents: %w", err)
	}
	// If the launcher has already ended, its messages say why.
	_ = json.NewEncoder(l.step.Stdin()).Encode(remote.Greeting{ClientKey: key.PublicKey().Marshal()})
	l.closers = append(l.closers, l.finish)
	go l.readHellos()
	go l.giveUpOnSilence()
	return l, nil
}

// finish lets the agents go, and waits for a step that then ends. If a batch script exits first, Slurm kills srun,
// and holds the job's nodes for seconds more while the tasks try to report to it.
func (l *launch) finish() {
	const withdrawTime, stepEndTime = 50 * time.Millisecond, time.Second
	l.step.Stdin().Close()
	select {
	case <-l.step.Done():
		return
	case <-time.After(withdrawTime):
	}
	if folder, err := state.JobsFolder(); err == nil && len(l.Rosters) > 0 {
		if run := l.Rosters[0].Run; generationOf(newest(folder, run.Cluster, run.Job)) > 0 {
			return // something else holds the agents
		}
	}
	select {
	case <-l.step.Done():
	case <-time.After(stepEndTime):
	}
}

func (l *launch) readHellos() {
	type place struct {
		name  string
		group int
	}
	nodes := map[place]*Node{}
	for _, node := range l.all {
		nodes[place{node.Name, node.Group}] = node
	}
	lines := bufio.NewScanner(l.step.Stdout())
	for lines.Scan() {
		var hello remote.Hello
		_, encoded, _ := strings.Cut(lines.Text(), remote.HelloPrefix)
		if json.Unmarshal([]byte(encoded), &hello) != nil {
			continue
		}
		if node := nodes[place{hello.Node, hello.Group}]; node != nil {
			node.settle(hello.Endpoint, checkVersion(hello.Version))
			// The connection holds the agent, however long the command takes to need it.
			go node.Connect(context.Background()) //nolint:errcheck // the command's own call reports it
		}
	}
	_, _ = io.Copy(io.Discard, l.step.Stdout())
}

func checkVersion(agents string) error {
	if agents == version.String() {
		return nil
	}
	return exit.Hint(fmt.Errorf("the agent is berth %s, but this command is berth %s", agents, version.String()),
		"use one installation of berth throughout a job")
}

func (l *launch) giveUpOnSilence() {
	failure := fmt.Errorf("the agent did not start within %v", launchTime)
	select {
	case <-l.step.Failed():
		time.Sleep(stragglerTime)
		failure = errors.New("the agent did not start: " + cmp.Or(l.step.Messages(), "its launcher gave no reason"))
	case <-time.After(launchTime):
	}
	for _, node := range l.Fleet.all {
		node.settle(remote.Endpoint{}, failure)
	}
}

// roster waits for every agent to answer or fail.
func (l *launch) roster(ctx context.Context, job scheduler.Job) (remote.Roster, error) {
	roster := remote.Roster{Version: version.String(), Run: job.Run, Log: job.Log, Key: l.seed}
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
	return roster, nil
}
