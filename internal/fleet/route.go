package fleet

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
)

const (
	// directTime is how long a caller outside the job tries its agents' ports before it suspects a firewall.
	directTime = 500 * time.Millisecond
	// carrierTime is the wait for more carriers once there is one, so that the load is spread.
	carrierTime = time.Second
)

// maxSockets is the share of the limit on open files that a fleet's connections may take.
func maxSockets() int { return remote.OpenFileLimit() / 2 }

// A route is how one job's agents are dialled. It is direct, with two exceptions. Where a firewall is in the way,
// connections go through a tunnel. Where open files run short, the connections that exist carry the rest.
type route struct {
	// outside means that the caller is a command on none of the job's nodes, so that a tunnel may get further.
	outside       bool
	launchOptions []string

	// open is closed once any agent's port has answered directly.
	open     chan struct{}
	markOpen func()

	tunnelOnce  sync.Once
	tunnelReady chan struct{}
	tunnel      *ssh.Client

	mutex       sync.Mutex
	direct      map[*Node]bool
	carriers    []*ssh.Client
	turn        int
	enough      chan struct{}
	markEnough  func()
	socketLimit int
}

func newRoute() *route {
	r := &route{
		open: make(chan struct{}), tunnelReady: make(chan struct{}), enough: make(chan struct{}),
		direct: map[*Node]bool{}, socketLimit: maxSockets(),
	}
	r.markOpen, r.markEnough = sync.OnceFunc(func() { close(r.open) }), sync.OnceFunc(func() { close(r.enough) })
	return r
}

// DialAgent returns a bare connection to the port of the node's agent, by whatever way leads there.
func (n *Node) DialAgent(ctx context.Context) (net.Conn, error) {
	endpoint, err := n.Endpoint(ctx)
	if err != nil {
		return nil, err
	}
	r, address := n.fleet.route, endpoint.Address.String()
	if !r.takeSocket(n) {
		return r.dialCarried(ctx, address)
	}
	if !r.outside {
		return r.dialDirect(ctx, address)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conn net.Conn
	dialled := make(chan struct{})
	go func() {
		defer close(dialled)
		conn, err = r.dialDirect(ctx, address)
	}()
	// A firewall's refusal looks like a dead node's, so only another node's answer rules one out.
	select {
	case <-r.open:
	case <-ctx.Done():
	case <-r.tunnelReady:
	case <-time.After(directTime):
		r.tunnelOnce.Do(func() { go n.fleet.digTunnel(n.Run) })
	}
	select {
	case <-r.open:
	case <-ctx.Done():
	case <-r.tunnelReady:
		if r.tunnel != nil {
			go func() {
				if <-dialled; conn != nil {
					conn.Close()
				}
			}()
			return remote.DialThrough(ctx, r.tunnel, address)
		}
	}
	<-dialled
	return conn, err
}

func (r *route) dialDirect(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{KeepAliveConfig: remote.KeepAlive}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		r.markOpen()
	}
	return conn, err
}

// takeSocket reports whether the node is one of those that have a socket of their own.
func (r *route) takeSocket(node *Node) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.direct) < r.socketLimit {
		r.direct[node] = true
	}
	return r.direct[node]
}

// offer lets a node's connection carry others, until withdraw is called.
func (r *route) offer(node *Node, client *ssh.Client) (withdraw func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.direct[node] {
		return func() {}
	}
	switch r.carriers = append(r.carriers, client); len(r.carriers) {
	case r.socketLimit:
		r.markEnough()
	case 1:
		time.AfterFunc(carrierTime, r.markEnough)
	}
	return func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.carriers = slices.DeleteFunc(r.carriers, func(other *ssh.Client) bool { return other == client })
	}
}

func (r *route) dialCarried(ctx context.Context, address string) (net.Conn, error) {
	select {
	case <-r.enough:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r.mutex.Lock()
	var carrier *ssh.Client
	if r.turn++; len(r.carriers) > 0 {
		carrier = r.carriers[r.turn%len(r.carriers)]
	}
	r.mutex.Unlock()
	if carrier == nil {
		return r.dialDirect(ctx, address)
	}
	return remote.DialThrough(ctx, carrier, address)
}
