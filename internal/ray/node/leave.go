package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// leaveGrace lets a raylet tell a cluster that goes on.
const leaveGrace = 5 * time.Second

// leave takes a lent node out of a cluster that goes on.
func (n *node) leave() {
	deadline := time.Now().Add(n.grace * 3 / 4) // the rest is for the clean-up
	if d := n.daemon; d != nil {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		n.drain(ctx, d, n.grace/2)
	}
	n.stopDaemon(min(max(time.Until(deadline), stopGrace), leaveGrace))
}

// drain has Ray give the node no more work, and returns when its tasks are done or their time is up. Ray does not
// count those that are then cut off against their retries. If it fails, the node leaves all the same.
func (n *node) drain(ctx context.Context, d *daemon, taskTime time.Duration) {
	id := rayNodeID(commandLine(d.raylet))
	if id == "" {
		return
	}
	// Ray's command would go on trying to reach a head that is gone.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", d.head.String())
	if err != nil {
		return
	}
	conn.Close()
	taskTime = taskTime.Truncate(time.Second)
	inCluster := n.setting
	inCluster.env = d.env
	if _, err := inCluster.output(ctx, slices.Concat(n.ray.argv, []string{
		"drain-node", "--address=" + d.head.String(), "--node-id=" + id, "--reason=DRAIN_NODE_REASON_PREEMPTION",
		fmt.Sprintf("--reason-message=job %s is taking %s back", n.Run.Job, n.Share.Name),
		fmt.Sprint("--deadline-remaining-seconds=", taskTime.Seconds()),
	})...); err != nil {
		return
	}
	// A drained raylet exits as soon as it is idle.
	for timeUp, look := time.After(taskTime), time.Tick(100*time.Millisecond); Lives(d.raylet); {
		select {
		case <-look:
		case <-timeUp:
			return
		case <-ctx.Done():
			return
		}
	}
}

// rayNodeID reads a raylet's command line. Left to find the id itself, Ray might name another job's raylet on the node.
func rayNodeID(argv []string) string {
	for _, arg := range argv {
		if id, found := strings.CutPrefix(arg, "--node_id="); found {
			return id
		}
	}
	return ""
}
