package remote

import (
	"context"
	"io"
	"net"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// Handshake logs in over conn, and closes it if that fails or ctx ends first.
func Handshake(ctx context.Context, conn net.Conn, config *ssh.ClientConfig) (*ssh.Client, error) {
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	sshConn, channels, requests, err := ssh.NewClientConn(conn, "", config)
	if !keep() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(sshConn, channels, requests), nil
}

// DialThrough connects to an address from the far end of an SSH connection.
func DialThrough(ctx context.Context, client *ssh.Client, address string) (net.Conn, error) {
	channel, err := client.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return AsConn(channel, channel), nil
}

// AsConn joins two streams. Unlike closing an SSH channel or a process's stdin, closing the result frees its
// reader at once, whatever the far end does.
func AsConn(in io.Reader, out io.WriteCloser) net.Conn {
	const bufferBytes = 16 << 10
	near, far := net.Pipe()
	go func() {
		_, _ = io.CopyBuffer(far, in, make([]byte, bufferBytes))
		far.Close()
	}()
	go func() {
		_, _ = io.CopyBuffer(out, far, make([]byte, bufferBytes))
		far.Close()
		out.Close()
	}()
	return near
}

// OpenFileLimit is how many files and sockets this process may have.
func OpenFileLimit() int {
	const plenty = 1 << 20
	limit := syscall.Rlimit{Cur: plenty}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, plenty))
}
