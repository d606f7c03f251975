package fleet

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// An Outcome is one node's part of a fan-out.
type Outcome[T any] struct {
	Node  *Node
	Value T
	Err   error
}

// Each does the same work on all nodes at once, and returns the outcomes in the nodes' order. Nodes behind sshd
// need a socket each, so where open files run short they take turns.
func Each[T any](ctx context.Context, nodes []*Node, work func(context.Context, *Node) (T, error)) []Outcome[T] {
	outcomes := make([]Outcome[T], len(nodes))
	var working sync.WaitGroup
	sockets := make(chan struct{}, maxSockets())
	for i, node := range nodes {
		working.Go(func() {
			if node.ThroughSSHD() && len(nodes) > cap(sockets) {
				sockets <- struct{}{}
				defer func() {
					node.hangUp()
					<-sockets
				}()
			}
			value, err := work(ctx, node)
			outcomes[i] = Outcome[T]{node, value, err}
		})
	}
	working.Wait()
	return outcomes
}

// Failures names the nodes that failed, those with one cause together, or returns nil. The error's code is
// [exit.Partial], or [exit.Failed] if no node succeeded.
func Failures[T any](outcomes []Outcome[T]) error {
	var causes []string
	var first error
	names, failed := map[string][]string{}, 0
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			continue
		}
		cause := outcome.Err.Error()
		if failed++; first == nil {
			first = outcome.Err
		}
		if names[cause] == nil {
			causes = append(causes, cause)
		}
		names[cause] = append(names[cause], outcome.Node.Name)
	}
	if failed == 0 {
		return nil
	}
	lines := make([]string, len(causes))
	for i, cause := range causes {
		lines[i] = fmt.Sprintf("%s: %s", hostlist.Fold(names[cause]), cause)
	}
	// The first failure's hint stands for all.
	err := exit.Parse(strings.Join(lines, "\n") + strings.TrimPrefix(exit.Describe(first), first.Error()))
	if failed == len(outcomes) {
		return exit.Failed.Wrap(err)
	}
	return exit.Partial.Wrap(err)
}

// Reach connects to all nodes at once.
func Reach(ctx context.Context, nodes []*Node) []Outcome[*ssh.Client] {
	return Each(ctx, nodes, func(ctx context.Context, node *Node) (*ssh.Client, error) { return node.Connect(ctx) })
}
