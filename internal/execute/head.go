package execute

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

const (
	// headTime is how long the other nodes wait for a head that is slow or dead. They wait longer for an address
	// that the user asked for, because no guess would do.
	headTime      = 2 * time.Second
	interfaceTime = 30 * time.Second
	// A guessed port lies below Ray's blocks and the kernel's own range.
	firstGuess, guesses = 20000, 5000
)

// headVariables says where the ranks can meet.
func headVariables(ctx context.Context, head *fleet.Node, network string) ([]string, error) {
	address := ""
	if network != "" {
		ctx, cancel := context.WithTimeout(ctx, interfaceTime)
		defer cancel()
		found, err := fleet.Call(ctx, head, remote.Address, network)
		if err == nil {
			address = found.String()
		} else if exit.CodeOf(err, exit.Internal) == exit.Usage {
			return nil, fmt.Errorf("the head %s has %w", head.Name, err)
		}
	}
	port := freePort(ctx, head)
	if address == "" {
		address = head.Address()
	}
	return []string{"BERTH_HEAD_ADDR=" + address, "BERTH_HEAD_PORT=" + strconv.Itoa(port)}, nil
}

// freePort has the node's kernel choose, by way of a remote forwarding that is closed at once. That needs no program
// on the node. Where sshd forbids it, or the node is silent, the port is a guess.
func freePort(ctx context.Context, node *fleet.Node) int {
	ctx, cancel := context.WithTimeout(ctx, headTime)
	defer cancel()
	chosen := make(chan int, 1)
	go func() {
		defer cancel()
		client, err := node.Connect(ctx)
		if err != nil {
			return
		}
		if listener, err := client.ListenTCP(&net.TCPAddr{IP: net.IPv4zero}); err == nil && listener.Close() == nil {
			chosen <- listener.Addr().(*net.TCPAddr).Port
		}
	}()
	if <-ctx.Done(); len(chosen) > 0 {
		return <-chosen
	}
	return firstGuess + rand.N(guesses)
}
