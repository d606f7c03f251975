package agent

import (
	"context"
	"net"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
)

const forwardDialTime = 10 * time.Second

// A passage is the payload that opens a forwarded connection, in either direction.
type passage struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

// forward serves "ssh -L" and its like.
func forward(offered ssh.NewChannel) {
	var target passage
	if err := ssh.Unmarshal(offered.ExtraData(), &target); err != nil {
		_ = offered.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	dialer := net.Dialer{Timeout: forwardDialTime, KeepAliveConfig: remote.KeepAlive}
	conn, err := dialer.DialContext(context.Background(), "tcp", net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))))
	if err != nil {
		_ = offered.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	splice(channel, requests, conn.(*net.TCPConn))
}

// A binding is the payload of a request to listen, or to stop.
type binding struct {
	Host string
	Port uint32
}

// serveRequests serves those that belong to no channel, chiefly for "ssh -R", until the connection ends.
func serveRequests(client ssh.Conn, requests <-chan *ssh.Request, leave func()) {
	listeners := map[binding]net.Listener{}
	for request := range requests {
		var asked binding
		var reply []byte
		ok := ssh.Unmarshal(request.Payload, &asked) == nil
		switch {
		case request.Type == remote.LeaveRequest:
			leave()
			ok = true
		case ok && request.Type == "tcpip-forward":
			listener, err := listenFor(asked)
			if ok = err == nil; ok {
				asked.Port = uint32(listener.Addr().(*net.TCPAddr).Port)
				listeners[asked], reply = listener, ssh.Marshal(struct{ Port uint32 }{asked.Port})
				go forwardBack(client, listener, asked)
			}
		case ok && request.Type == "cancel-tcpip-forward" && listeners[asked] != nil:
			listeners[asked].Close()
			delete(listeners, asked)
		default:
			ok = false
		}
		_ = request.Reply(ok, reply)
	}
	for _, listener := range listeners {
		listener.Close()
	}
}

// listenFor binds what the client names. OpenSSH names localhost unless the user says otherwise.
func listenFor(asked binding) (net.Listener, error) {
	if asked.Host == "*" {
		asked.Host = ""
	}
	return new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(asked.Host, strconv.Itoa(int(asked.Port))))
}

func forwardBack(client ssh.Conn, listener net.Listener, bound binding) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			origin := conn.RemoteAddr().(*net.TCPAddr)
			channel, requests, err := client.OpenChannel("forwarded-tcpip",
				ssh.Marshal(passage{bound.Host, bound.Port, origin.IP.String(), uint32(origin.Port)}))
			if err == nil {
				splice(channel, requests, conn.(*net.TCPConn))
			}
		}()
	}
}

func splice(channel ssh.Channel, requests <-chan *ssh.Request, conn *net.TCPConn) {
	go func() {
		ssh.DiscardRequests(requests)
		// The client has closed the channel, so whatever else comes from conn has nowhere to go.
		_ = conn.CloseRead()
	}()
	remote.Splice(channel, conn)
}
