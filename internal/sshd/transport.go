package sshd

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
)

// maxJumps ends a ProxyJump that leads back to itself.
const maxJumps = 8

func (d *Dialer) transport(ctx context.Context, c config, jumps string, depth int) (net.Conn, error) {
	switch {
	case jumps != "":
		jump, err := d.jump(ctx, jumps, depth+1)
		if err != nil {
			return nil, err
		}
		return remote.DialThrough(ctx, jump, c.address())
	case c.get("proxycommand") != "":
		return startProxy(c.expand(c.get("proxycommand")))
	}
	dialer := net.Dialer{KeepAliveConfig: remote.KeepAlive}
	conn, err := dialer.DialContext(ctx, "tcp", c.address())
	if err != nil {
		return nil, err
	}
	raw, err := conn.(*net.TCPConn).SyscallConn()
	return promptConn{conn, raw}, err
}

// A promptConn acknowledges at once what it has read. sshd holds a small packet back until its last one is
// acknowledged, which the kernel would put off by 40 ms at several points of each login.
type promptConn struct {
	net.Conn
	raw syscall.RawConn
}

func (p promptConn) Read(buffer []byte) (int, error) {
	n, err := p.Conn.Read(buffer)
	if n < len(buffer) { // otherwise more is waiting
		_ = p.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
	return n, err
}

// jump returns the connection to the last host of a chain such as "a,b".
func (d *Dialer) jump(ctx context.Context, chain string, depth int) (*ssh.Client, error) {
	if depth > maxJumps {
		return nil, refusal{fmt.Errorf("ProxyJump leads through more than %d hosts", maxJumps)}
	}
	key := fmt.Sprint(depth, " ", chain)
	return d.jumps.get(key, func() (*ssh.Client, error) {
		comma := strings.LastIndexByte(chain, ',')
		last, err := hosts.Parse(strings.TrimPrefix(chain[comma+1:], "ssh://"))
		if err != nil || len(last) != 1 {
			return nil, refusal{fmt.Errorf("bad ProxyJump %q", chain)}
		}
		client, _, err := d.dial(ctx, last[0], chain[:max(comma, 0)], depth)
		if err != nil {
			return nil, fmt.Errorf("jump host %s: %w", last[0], err)
		}
		go func() {
			_ = client.Wait()
			d.jumps.forget(key)
		}()
		return client, nil
	})
}

// startProxy runs a ProxyCommand, which ends when the connection is closed.
func startProxy(line string) (net.Conn, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "proxy"), os.NewFile(uintptr(pair[1]), "proxy")
	defer ours.Close()
	defer theirs.Close()
	command := exec.Command(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+line) //nolint:noctx // it lives as long as the connection
	command.Stdin, command.Stdout, command.Stderr = theirs, theirs, os.Stderr
	// Ctrl-C must leave the connection, through which the remote processes are ended.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go command.Wait() //nolint:errcheck // its failure shows as a closed connection
	return net.FileConn(ours)
}
