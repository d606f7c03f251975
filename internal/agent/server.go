package agent

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	handshakeTime = 30 * time.Second
	// maxStrangers bounds the connections that have not logged in. A new one pushes out the oldest, so that idle
	// connections cannot lock the owner out.
	maxStrangers = 256
	acceptPause  = 100 * time.Millisecond
)

type server struct {
	agent     *Agent
	hostKey   ssh.Signer
	clientKey []byte

	mutex     sync.Mutex
	strangers []net.Conn
}

// newHostKey uses P-256, whose tables are built in. Making those of Ed25519 is a tenth of a short-lived agent's work.
func newHostKey() (ssh.Signer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(private)
}

func (a *Agent) listen(clientKey []byte) (remote.Endpoint, error) {
	hostKey, err := newHostKey()
	if err != nil {
		return remote.Endpoint{}, err
	}
	address, bind := netip.MustParseAddr("127.0.0.1"), "127.0.0.1:0"
	if a.Scheduler != (scheduler.Local{}) {
		address, bind = ownAddress(a.Scheduler.NodeName()), ":0"
	}
	config := net.ListenConfig{KeepAliveConfig: remote.KeepAlive}
	listener, err := config.Listen(context.Background(), "tcp", bind)
	if err != nil {
		return remote.Endpoint{}, fmt.Errorf("listen: %w", err)
	}
	go (&server{agent: a, hostKey: hostKey, clientKey: clientKey}).accept(listener)
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return remote.Endpoint{Address: netip.AddrPortFrom(address, port), HostKey: hostKey.PublicKey().Marshal()}, nil
}

func (s *server) accept(listener net.Listener) {
	room := min(maxStrangers, remote.OpenFileLimit()/4)
	for {
		conn, err := listener.Accept()
		if err != nil { // out of files, for now
			time.Sleep(acceptPause)
			continue
		}
		s.mutex.Lock()
		if s.strangers = append(s.strangers, conn); len(s.strangers) > room {
			s.strangers[0].Close()
			s.strangers = s.strangers[1:]
		}
		s.mutex.Unlock()
		go s.serve(conn)
	}
}

func (s *server) serve(conn net.Conn) {
	defer conn.Close()
	release, held := func() {}, false
	defer func() { release() }()
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), s.clientKey) {
				return nil, errors.New("not this job's key")
			}
			return &ssh.Permissions{}, nil
		},
		// The hold comes before the client hears that it is in, so a client that is in has an agent that stays.
		VerifiedPublicKeyCallback: func(_ ssh.ConnMetadata, _ ssh.PublicKey, granted *ssh.Permissions, _ string) (*ssh.Permissions, error) {
			if release, held = s.agent.Hold(); !held {
				return nil, errors.New("the agent is ending")
			}
			return granted, nil
		},
	}
	config.AddHostKey(s.hostKey)
	_ = conn.SetDeadline(time.Now().Add(handshakeTime))
	client, channels, requests, err := ssh.NewServerConn(conn, config)
	s.mutex.Lock()
	s.strangers = slices.DeleteFunc(s.strangers, func(other net.Conn) bool { return other == conn })
	s.mutex.Unlock()
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	go serveRequests(client, requests, release)
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			go s.agent.session(channel)
		case "direct-tcpip":
			go func() {
				defer s.agent.uses.begin(channel.ChannelType())()
				forward(channel)
			}()
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "not supported")
		}
	}
}
