package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/sshd"
	"github.com/berth-hpc/berth/scheduler"
)

// connectTime bounds dialling and logging in, all tries together, from the last node that did.
const connectTime = 15 * time.Second

// The pauses before the second and later tries to connect. An agent that refuses is gone for good, but sshd may be
// restarting, or shedding a burst of logins.
var (
	agentPauses = []time.Duration{20 * time.Millisecond, 200 * time.Millisecond}
	sshdPauses  = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 1500 * time.Millisecond}
)

// A Node is one member of a fleet.
type Node struct {
	scheduler.Node
	Run  scheduler.Run
	Head bool

	fleet *Fleet
	key   ssh.Signer
	// host is set for a node that is reached through sshd, and hostName once its alias has been resolved.
	host     *hosts.Host
	hostName atomic.Pointer[string]
	// uploading guards uploaded, the path of berth-agent on such a node.
	uploading sync.Mutex
	uploaded  string

	// The endpoint, or the reason that there is none, is known once settled is closed.
	settled  chan struct{}
	settling sync.Once
	endpoint remote.Endpoint
	failure  error

	mutex   sync.Mutex
	current *attempt
	closed  bool
}

func (n *Node) settle(endpoint remote.Endpoint, failure error) {
	n.settling.Do(func() {
		n.endpoint, n.failure = endpoint, failure
		close(n.settled)
	})
}

// Endpoint waits until the node's agent has said where it listens.
func (n *Node) Endpoint(ctx context.Context) (remote.Endpoint, error) {
	select {
	case <-n.settled:
		return n.endpoint, n.failure
	case <-ctx.Done():
		return remote.Endpoint{}, context.Cause(ctx)
	}
}

// An attempt is a try to connect, which all who need the node at the time share.
type attempt struct {
	done   chan struct{}
	client *ssh.Client
	err    error
}

// Connect returns the node's one connection, and makes it if there is none.
func (n *Node) Connect(ctx context.Context) (*ssh.Client, error) {
	if _, err := n.Endpoint(ctx); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	n.mutex.Lock()
	if n.current == nil {
		n.current = &attempt{done: make(chan struct{})}
		go n.keepConnection(n.current)
	}
	current := n.current
	n.mutex.Unlock()
	select {
	case <-current.done:
		return current.client, current.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// keepConnection makes an attempt, and forgets it once it has failed or its connection has ended.
func (n *Node) keepConnection(a *attempt) {
	client, err := n.connectWithRetries(n.fleet.life)
	n.mutex.Lock()
	if err == nil && n.closed {
		client.Close()
		client, err = nil, errClosed
	}
	if a.client, a.err = client, err; err != nil {
		n.current = nil
	}
	n.mutex.Unlock()
	close(a.done)
	if err != nil {
		return
	}
	defer n.fleet.route.offer(n, client)()
	n.watch(client)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.current == a {
		n.current = nil
	}
}

func (n *Node) connectWithRetries(parent context.Context) (*ssh.Client, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	go n.fleet.cancelOnSilence(ctx, cancel)
	client, err := n.connect(ctx)
	pauses := agentPauses
	if n.ThroughSSHD() {
		pauses = sshdPauses
	}
	for _, pause := range pauses {
		if err == nil || ctx.Err() != nil || sshd.IsFinal(err) {
			break
		}
		time.Sleep(pause)
		client, err = n.connect(ctx)
	}
	switch {
	case err == nil:
		n.fleet.lastLogin.Store(new(time.Now()))
		return client, nil
	case sshd.IsFinal(err) && ctx.Err() == nil:
		return nil, err
	case parent.Err() != nil:
		return nil, errClosed
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer within %v", connectTime)
	}
	// Without the address, nodes that failed alike have the same message.
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		err = errors.New("no such host")
	}
	return nil, fmt.Errorf("cannot connect: %w", err)
}

// cancelOnSilence waits on for as long as other nodes still log in, because then it is this machine that is slow.
func (f *Fleet) cancelOnSilence(ctx context.Context, cancel func()) {
	defer cancel()
	for left := connectTime; left > 0; left = connectTime - time.Since(*cmp.Or(f.lastLogin.Load(), &time.Time{})) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(left):
		}
	}
}

func (n *Node) connect(ctx context.Context) (*ssh.Client, error) {
	if n.ThroughSSHD() {
		client, hostName, err := n.fleet.sshd.Dial(ctx, *n.host)
		n.hostName.Store(&hostName)
		return client, err
	}
	hostKey, err := ssh.ParsePublicKey(n.endpoint.HostKey)
	if err != nil {
		return nil, err
	}
	conn, err := n.DialAgent(ctx)
	if err != nil {
		return nil, err
	}
	return remote.Handshake(ctx, conn, &ssh.ClientConfig{
		// The default adds ML-KEM, which costs a tenth of a short command's time on many nodes.
		Config: ssh.Config{KeyExchanges: []string{ssh.KeyExchangeCurve25519}},
		User:   "berth", Auth: []ssh.AuthMethod{ssh.PublicKeys(n.key)}, HostKeyCallback: ssh.FixedHostKey(hostKey),
	})
}

// connected returns the node's connection, or nil.
func (n *Node) connected() *ssh.Client {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.current == nil {
		return nil
	}
	return n.current.client
}

// hangUp ends the node's connection. The next call makes a new one.
func (n *Node) hangUp() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.current != nil && n.current.client != nil {
		n.current.client.Close()
		n.current = nil
	}
}

func (n *Node) close() {
	n.mutex.Lock()
	n.closed = true
	n.mutex.Unlock()
	n.hangUp()
}
