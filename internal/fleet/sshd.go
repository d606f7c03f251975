package fleet

import (
	"context"
	"os"

	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/sshd"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// SSHD says how to reach nodes through the system's SSH server.
type SSHD struct {
	// Hosts are machines outside any job. Empty means the job's nodes.
	Hosts []hosts.Host
	// User is for hosts that name none. Keys and Container are for all.
	User      string
	Keys      []string
	Container string
	// ConfigFile replaces ~/.ssh/config.
	ConfigFile        string
	AcceptNewHostKeys bool
}

// ThroughSSHD reports whether the node is reached through the system's sshd. It then has no agent until a service
// is called, its Endpoint is empty, and unless it is a job's node, so are its Run and its share.
func (n *Node) ThroughSSHD() bool { return n.host != nil }

// Container is the Docker container in which the node's work is done, if any.
func (n *Node) Container() string {
	if n.host == nil {
		return ""
	}
	return n.host.Container
}

// Slots is the count that a hostfile gave for the node, or 0.
func (n *Node) Slots() int {
	if n.host == nil {
		return 0
	}
	return n.host.Slots
}

// Address is the name or address by which the caller, and most likely the other nodes, reach the node. It is the
// node's own name until more is known.
func (n *Node) Address() string {
	if resolved := n.hostName.Load(); resolved != nil && *resolved != "" {
		return *resolved
	}
	if n.host != nil {
		return n.host.Name
	}
	select {
	case <-n.settled:
		if n.failure == nil {
			return n.endpoint.Address.Addr().String()
		}
	default:
	}
	return n.Name
}

func newSSHDFleet(selection Selection) *Fleet {
	dialer := &sshd.Dialer{ConfigFile: selection.SSHD.ConfigFile, AcceptNew: selection.SSHD.AcceptNewHostKeys}
	dialer.OwnKey, dialer.OwnKnownHosts, _ = state.SSHFiles() // with no state folder, nothing has been authorized
	f := newFleet(selection.Scheduler)
	f.sshd, f.closers = dialer, append(f.closers, dialer.Close)
	return f
}

func (f *Fleet) addHost(run scheduler.Run, share scheduler.Node, host hosts.Host, how *SSHD) *Node {
	if host.User == "" {
		host.User = how.User
	}
	if len(how.Keys) > 0 {
		host.Keys = how.Keys
	}
	if how.Container != "" {
		host.Container = how.Container
	}
	node := f.add(run, share, nil)
	node.host = &host
	return node
}

func openHosts(selection Selection) *Fleet {
	f := newSSHDFleet(selection)
	unique := hosts.Unique(selection.SSHD.Hosts)
	for i, label := range hosts.Labels(unique) {
		share := scheduler.Node{Name: label, GPUs: scheduler.Unmanaged}
		f.addHost(scheduler.Run{UID: os.Getuid()}, share, unique[i], selection.SSHD).settle(remote.Endpoint{}, nil)
	}
	return f
}

func openJobThroughSSHD(ctx context.Context, selection Selection, id scheduler.JobID) (*Fleet, error) {
	job, err := describeRunning(ctx, selection.Scheduler, id)
	if err != nil {
		return nil, err
	}
	f := newSSHDFleet(selection)
	for _, share := range headFirst(ctx, job, selection) {
		f.addHost(job.Run, share, hosts.Host{Name: share.Name}, selection.SSHD).settle(remote.Endpoint{}, nil)
	}
	for _, share := range lostNodes(selection, job) {
		f.addHost(job.Run, share, hosts.Host{Name: share.Name}, selection.SSHD).settle(remote.Endpoint{}, errNodeLost)
	}
	return f, nil
}
