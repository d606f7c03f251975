// Package stdio hands a process's stdin, stdout, stderr and other inherited files, such as those of a shell's <(...),
// to another process of the same user on the same machine.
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
	// limit is the most that one message can carry. Descriptors from there on stay behind.
	limit    = 253
	takeTime = 5 * time.Second
)

// Offer listens on an abstract socket, which leaves no file behind, until withdraw is called.
func Offer(ctx context.Context) (name string, withdraw func(), err error) {
	name = "@berth-" + rand.Text()
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", name)
	if err != nil {
		return "", nil, err
	}
	descriptors, numbers := inherited()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if taker := conn.(*net.UnixConn); isSameUser(taker) {
				_, _, _ = taker.WriteMsgUnix(numbers, unix.UnixRights(descriptors...), nil)
			}
			conn.Close()
		}
	}()
	return name, func() { listener.Close() }, nil
}

// inherited lists the descriptors that a child would get. Go marks all of its own close-on-exec.
func inherited() (descriptors []int, numbers []byte) {
	for fd := range limit {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			descriptors, numbers = append(descriptors, fd), append(numbers, byte(fd))
		}
	}
	return descriptors, numbers
}

// Take returns the files that are offered under a name, each at the index of its descriptor, with nil between.
// It fails at once on another machine.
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
	numbers, control := make([]byte, limit), make([]byte, unix.CmsgSpace(limit*4))
	count, length, _, _, err := giver.ReadMsgUnix(numbers, control)
	if err != nil {
		return nil, err
	}
	var descriptors []int
	if messages, _ := unix.ParseSocketControlMessage(control[:length]); len(messages) == 1 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(descriptors) != count || count <= unix.Stderr {
		for _, descriptor := range descriptors {
			_ = unix.Close(descriptor)
		}
		return nil, errors.New("no files came over the socket")
	}
	files := make([]*os.File, numbers[count-1]+1)
	for i, descriptor := range descriptors {
		files[numbers[i]] = os.NewFile(uintptr(descriptor), "client")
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
