package fleet

import (
	"context"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// maxTunnelTries is how many nodes are asked to be the tunnel's far end, in case the first are dead.
const maxTunnelTries = 3

// digTunnel starts a relay in the job, and speaks to it over the launcher's stdin and stdout. If that fails, the
// direct dials' errors stand.
func (f *Fleet) digTunnel(run scheduler.Run) {
	defer close(f.route.tunnelReady)
	job, err := describeRunning(f.life, f.scheduler, run.Job)
	if err != nil || job.Restart != run.Restart {
		return
	}
	ctx, cancel := context.WithTimeout(f.life, connectTime)
	defer cancel()
	found := make(chan *ssh.Client)
	candidates := job.Nodes[:min(len(job.Nodes), maxTunnelTries)]
	for next, running := 0, 0; next < len(candidates) || running > 0; {
		if next < len(candidates) {
			go f.offerRelay(ctx, job, candidates[next].Name, found)
			next, running = next+1, running+1
		}
		select {
		case f.route.tunnel = <-found:
			if running--; f.route.tunnel != nil {
				context.AfterFunc(f.life, func() { f.route.tunnel.Close() })
				return
			}
		case <-time.After(stragglerTime):
		case <-f.route.open:
			return
		case <-ctx.Done():
			return
		}
	}
}

// offerRelay sends the connection to a new relay on the node, or nil.
func (f *Fleet) offerRelay(ctx context.Context, job scheduler.Job, node string, found chan<- *ssh.Client) {
	client, _ := f.startRelay(ctx, job, node)
	select {
	case found <- client:
	case <-ctx.Done():
		if client != nil {
			client.Close()
		}
	}
}

func (f *Fleet) startRelay(ctx context.Context, job scheduler.Job, node string) (*ssh.Client, error) {
	agent, err := AgentPath()
	if err != nil {
		return nil, err
	}
	step, err := f.scheduler.Launch(ctx, job, scheduler.Task{
		Argv: []string{agent, "relay"}, Nodes: []string{node}, Options: f.route.launchOptions, StartWithin: connectTime,
	})
	if err != nil {
		return nil, err
	}
	// The relay only carries connections that check their own host keys, and nobody else has its stdin.
	return remote.Handshake(ctx, remote.OverLines(step.Stdout(), step.Stdin()), &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()})
}
