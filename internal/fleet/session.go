package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
)

// ErrLost means that a session ended with no exit status, so its work may or may not have been done.
var ErrLost = errors.New("the connection was lost")

// ErrAgentLost is what to say of a node whose agent has gone for good.
var ErrAgentLost = errors.New("its agent stopped answering: the node crashed, was cut off, or the agent was killed")

const (
	maxMessageBytes = 64 << 10
	hangUpTime      = time.Second
)

// A Session is one call of a service. Cancelling its context hangs up.
type Session[Reply any] struct {
	*remote.Stream
	ctx     context.Context
	channel ssh.Channel
	message bytes.Buffer
	ended   chan struct{}
	status  *exit.Code
}

// Start calls a service. What the service writes to stderr goes to stderr, or if that is nil, into Wait's error.
func Start[Request, Reply any](
	ctx context.Context, node *Node, service remote.Service[Request, Reply], request Request, stderr io.Writer,
) (*Session[Reply], error) {
	var s *Session[Reply]
	var err error
	if node.ThroughSSHD() {
		s, err = callUploaded[Reply](ctx, node, string(service), stderr)
	} else {
		s, err = open[Reply](ctx, node, "subsystem", string(service), stderr)
	}
	if err != nil {
		return nil, err
	}
	// If this fails the session has ended, and Wait tells why.
	_ = remote.Send(s.Stream, request)
	return s, nil
}

// open starts a session with a request of kind "subsystem" or "exec". It does not wait for an agent's answer, which
// saves a round trip; a refusal shows as a session that ends.
func open[Reply any](ctx context.Context, node *Node, kind, payload string, stderr io.Writer) (*Session[Reply], error) {
	client, err := node.Connect(ctx)
	if err != nil {
		return nil, err
	}
	channel, requests, err := openSession(ctx, client)
	if err != nil {
		return nil, err
	}
	s := &Session[Reply]{Stream: remote.NewStream(channel, channel), ctx: ctx, channel: channel, ended: make(chan struct{})}
	go s.follow(client, requests, stderr)
	// sshd leaves the session open after it refuses a subsystem.
	confirm := node.ThroughSSHD() && kind == "subsystem"
	if ok, err := channel.SendRequest(kind, confirm, ssh.Marshal(struct{ Payload string }{payload})); confirm && err == nil && !ok {
		channel.Close()
		return nil, fmt.Errorf("sshd does not offer %s", payload)
	}
	return s, nil
}

// openSession leaves the connection, which other calls share, alone when ctx ends.
func openSession(ctx context.Context, client *ssh.Client) (ssh.Channel, <-chan *ssh.Request, error) {
	var channel ssh.Channel
	var requests <-chan *ssh.Request
	opened := make(chan error)
	go func() {
		var err error
		channel, requests, err = client.OpenChannel("session", nil)
		select {
		case opened <- err:
		case <-ctx.Done():
			if err == nil {
				channel.Close()
			}
		}
	}()
	select {
	case err := <-opened:
		if err != nil {
			return nil, nil, fmt.Errorf("open a session: %w", err)
		}
		return channel, requests, nil
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
}

func (s *Session[Reply]) follow(client *ssh.Client, requests <-chan *ssh.Request, stderr io.Writer) {
	defer close(s.ended)
	defer context.AfterFunc(s.ctx, func() { s.hangUp(client) })()
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() {
		if stderr == nil {
			_, _ = io.CopyN(&s.message, s.channel.Stderr(), maxMessageBytes)
		} else {
			_, _ = io.Copy(stderr, s.channel.Stderr())
		}
		_, _ = io.Copy(io.Discard, s.channel.Stderr())
	})
	for request := range requests {
		var exited struct{ Status uint32 }
		var killed struct {
			Signal string
			Rest   []byte `ssh:"rest"`
		}
		if request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &exited) == nil {
			s.status = new(exit.Code(exited.Status))
		} else if request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &killed) == nil {
			s.status = new(exit.SignalBase + exit.Code(remote.ParseSignal(killed.Signal)))
		}
		_ = request.Reply(false, nil)
	}
}

// hangUp closes the whole connection if the node does not confirm the session's end, which frees its readers.
func (s *Session[Reply]) hangUp(client *ssh.Client) {
	go s.channel.Close()
	select {
	case <-s.ended:
	case <-time.After(hangUpTime):
		client.Close()
	}
}

// Next returns the service's next reply. After the last it returns [io.EOF], or the service's failure.
func (s *Session[Reply]) Next() (Reply, error) {
	reply, err := remote.Receive[Reply](s.Stream)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		if failure := s.Wait(); failure != nil {
			return reply, failure
		}
	}
	return reply, err
}

// Wait returns how the service ended: nil, its failure, or a bare [exit.Code] if it had no message. The caller
// must read stdout first.
func (s *Session[Reply]) Wait() error {
	<-s.ended
	switch {
	case s.status == nil && s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case s.status == nil:
		return ErrLost
	case *s.status != exit.OK && s.message.Len() > 0:
		return s.status.Wrap(exit.Parse(s.message.String()))
	}
	return s.status.Err()
}

// CloseWrite ends the service's stdin.
func (s *Session[Reply]) CloseWrite() error { return s.channel.CloseWrite() }

// Close hangs up.
func (s *Session[Reply]) Close() error { return s.channel.Close() }

// End asks an agent's service to end as if the client had hung up, but leaves the session open for the outcome.
func (s *Session[Reply]) End() { _, _ = s.channel.SendRequest(remote.EndRequest, false, nil) }

// Signal passes a signal to the service.
func (s *Session[Reply]) Signal(signal syscall.Signal) {
	_, _ = s.channel.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{string(remote.SignalName(signal))}))
}

// Resize tells the service the terminal's new size.
func (s *Session[Reply]) Resize(size remote.WindowSize) {
	_, _ = s.channel.SendRequest("window-change", false, ssh.Marshal(struct{ Columns, Rows, Width, Height uint32 }{
		Columns: size.Columns, Rows: size.Rows,
	}))
}

// Call calls a service that has one reply.
func Call[Request, Reply any](ctx context.Context, node *Node, service remote.Service[Request, Reply], request Request) (Reply, error) {
	session, err := Start(ctx, node, service, request, nil)
	if err != nil {
		var none Reply
		return none, err
	}
	reply, err := session.Next()
	if err != nil {
		session.Close()
		return reply, err
	}
	return reply, session.Wait()
}

// CallAll makes the same call on every node.
func CallAll[Request, Reply any](ctx context.Context, nodes []*Node, service remote.Service[Request, Reply], request Request) []Outcome[Reply] {
	return Each(ctx, nodes, func(ctx context.Context, node *Node) (Reply, error) { return Call(ctx, node, service, request) })
}
