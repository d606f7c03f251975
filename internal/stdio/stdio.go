// Package stdio hands a process's stdin, stdout and stderr to another process of the same user on the same machine.
package stdio

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	count    = 3
	takeTime = 5 * time.Second
)

// Offer listens on an abstract socket, which leaves no file behind, until withdraw is called.
func Offer(ctx context.Context) (name string, withdraw func(), err error) {
	name = "@berth-" + rand.Text()
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", name)
	if err != nil {
		return "", nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if taker := conn.(*net.UnixConn); isSameUser(taker) {
				_, _, _ = taker.WriteMsgUnix([]byte{0}, unix.UnixRights(unix.Stdin, unix.Stdout, unix.Stderr), nil)
			}
			conn.Close()
		}
	}()
	return name, func() { listener.Close() }, nil
}

// Take returns the three files that are offered under a name. It fails at once on another machine.
func Take(ctx context.Context, name string) ([]*os.File, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", name)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	giver := conn.(*net.UnixConn)
	if !isSameUser(giver) {
		return nil, os.ErrPermission
	}
	_ = giver.SetDeadline(time.Now().Add(takeTime))
	control := make([]byte, unix.CmsgSpace(count*4))
	_, length, _, _, err := giver.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	var descriptors []int
	if messages, _ := unix.ParseSocketControlMessage(control[:length]); len(messages) == 1 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(descriptors) != count {
		return nil, errors.New("no files came over the socket")
	}
	files := make([]*os.File, count)
	for i, descriptor := range descriptors {
		files[i] = os.NewFile(uintptr(descriptor), "client")
	}
	return files, nil
}

// isSameUser stands in for the permissions that an abstract socket lacks.
func isSameUser(conn *net.UnixConn) (same bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			same = err == nil && int(peer.Uid) == os.Getuid()
		})
	}
	return same
}
