package agent

import (
	"io"
	"os/signal"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
)

// Relay forwards connections for a client that a firewall keeps from the agents, until its stdin ends. It listens
// on no port.
func Relay(stdin io.Reader, stdout io.WriteCloser) error {
	signal.Ignore(remote.Relayed...) // the client must still hear how its command ends
	hostKey, err := newHostKey()
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(remote.OverLines(stdin, stdout), config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		go forward(channel)
	}
	return nil
}
