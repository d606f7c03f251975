// Package sshd logs in to the system's SSH server on a host, as the user's own ssh would.
package sshd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
)

// A Dialer holds what the logins of one command share: keys, known hosts and connections to jump hosts.
type Dialer struct {
	// ConfigFile replaces ~/.ssh/config.
	ConfigFile string
	// AcceptNew records the key of a host that is not known yet.
	AcceptNew bool
	// OwnKey and OwnKnownHosts are the files that "berth-nodes authorize" keeps. They need not exist.
	OwnKey, OwnKnownHosts string

	// patterns may be read once surveyed is closed.
	beginning sync.Once
	surveyed  chan struct{}
	patterns  patterns
	kinds     memo[config]

	keyFiles  memo[[]ssh.Signer]
	keyAgents memo[[]ssh.Signer]
	accepted  memo[string]
	databases memo[*knownHosts]
	// One connection to each jump host serves all hosts behind it, because sshd drops a burst of logins.
	jumps memo[*ssh.Client]
}

// A refusal is a failure that another try would not mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// IsFinal reports whether trying again is useless. It can also do harm: sshd bans a source of failed logins.
func IsFinal(err error) bool {
	_, final := errors.AsType[refusal](err)
	return final
}

// Dial logs in. It also returns the host's address, or behind a proxy its real name.
func (d *Dialer) Dial(ctx context.Context, host hosts.Host) (*ssh.Client, string, error) {
	return d.dial(ctx, host, "", 0)
}

// Close hangs up on the jump hosts.
func (d *Dialer) Close() { d.jumps.each(func(client *ssh.Client) { client.Close() }) }

func (d *Dialer) dial(ctx context.Context, host hosts.Host, jumps string, depth int) (*ssh.Client, string, error) {
	c, err := d.resolve(ctx, host)
	if err != nil {
		return nil, "", err
	}
	check, err := d.hostKeyCheck(c)
	if err != nil {
		return nil, "", refusal{err}
	}
	signers, advice := d.signers(host, c, check.pinned)
	conn, err := d.transport(ctx, c, cmp.Or(jumps, c.expand(c.get("proxyjump"))), depth)
	if err != nil {
		return nil, "", err
	}
	client, err := remote.Handshake(ctx, conn, &ssh.ClientConfig{
		Config: ssh.Config{KeyExchanges: c.keyExchanges()},
		User:   c.get("user"), Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyCallback: check.verify, HostKeyAlgorithms: check.algorithms,
	})
	if refused, ok := errors.AsType[refusal](err); ok {
		return nil, "", refused
	}
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return nil, "", refusal{err}
	}
	if err != nil && (strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "authentication failures")) {
		return nil, "", refusal{exit.Hint(fmt.Errorf("sshd accepted no key for %s", c.get("user")), "%s", advice)}
	}
	if direct, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		return client, direct.IP.String(), err
	}
	return client, c.get("hostname"), err
}
