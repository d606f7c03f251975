package node

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/scratch"
	"github.com/berth-hpc/berth/internal/stage"
)

const (
	// stopGrace lets workers flush their files. Nothing else of Ray's is worth waiting for when the whole cluster ends.
	stopGrace = 400 * time.Millisecond
	lookEvery = time.Second
)

type node struct {
	setting
	call       *agent.Call
	ray        installation
	lease      *scratch.Lease
	instance   int
	lent       bool
	grace      time.Duration
	forProgram bool
	kills      *killCounter
	daemon     *daemon
	staged     stage.Copy
}

func serve(call *agent.Call, assignment Assignment) (err error) {
	n := &node{call: call, instance: assignment.Instance, lent: assignment.Lent, grace: assignment.Grace, forProgram: len(assignment.Argv) > 0}
	if n.setting, err = settle(call, assignment.Part); err != nil {
		return err
	}
	if err = n.resolve(call); err != nil {
		return err
	}
	if n.StageEnv {
		release, err := n.stage(assignment)
		if err != nil {
			return fmt.Errorf("--stage-env: %w", err)
		}
		defer release()
	}
	if n.ray, err = n.findRay(call, n.staged.Command(assignment.Argv, n.Dir)); err != nil {
		return err
	}
	if n.lease, err = n.makeFolders(assignment); err != nil {
		return err
	}
	if n.closesJobAgent() {
		n.resolved.Warnings = append(n.resolved.Warnings, closedJobAgent)
	}
	n.kills = newKillCounter()
	n.send(Event{Prepared: &Prepared{Resolved: n.resolved, Address: n.Address, Version: n.ray.version}})

	succeeded := n.obey()
	n.noteKills()
	n.stopDaemon(stopGrace)
	saved, err := n.lease.Release(succeeded)
	if saved != "" {
		n.send(Event{Notice: scratch.Saved(saved)})
	}
	return err
}

// send may fail: a node cleans up whether or not the supervisor still listens.
func (n *node) send(event Event) { _ = remote.Send(n.call.Stream, event) }

// obey returns when Ray is to stop for good.
func (n *node) obey() (succeeded bool) {
	orders := make(chan Order)
	go n.readOrders(orders)
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		var joined, exited <-chan struct{}
		if n.daemon != nil {
			if exited = n.daemon.Done(); n.daemon.vital == nil {
				joined = n.daemon.joined
			}
		}
		select {
		case order, ok := <-orders:
			if !ok && n.lent { // its lender is gone, and the cluster may well go on
				n.leave()
			}
			if !ok || order.Stop {
				return order.Succeeded
			}
			n.start(order)
		case signal := <-n.call.Signals:
			if n.lent && signal == syscall.SIGTERM {
				n.leave()
				n.send(Event{Left: true})
				return false
			}
		case <-joined:
			vital := n.daemon.findVital()
			if n.Head {
				n.daemon.watchParts()
			}
			n.send(Event{Attempt: n.daemon.attempt, Joined: vital})
		case <-exited:
			n.died(fmt.Sprintf("'ray start' exited with code %d", n.daemon.Wait()))
		case <-ticker.C:
			n.noteKills()
			n.look()
		}
	}
}

// look finds the deaths that "ray start" does not report. It counts its calls, so that a suspended job loses no time.
func (n *node) look() {
	d := n.daemon
	if d == nil {
		return
	}
	if d.looks++; d.missing() != "" {
		n.died("Ray's " + d.missing() + " ended")
	} else if d.vital == nil && time.Duration(d.looks-1)*lookEvery > n.StartTimeout {
		n.died(fmt.Sprint("Ray did not start within ", n.StartTimeout))
	} else if n.Head {
		for _, part := range d.outliveParts() {
			n.send(Event{Notice: "Ray's " + part + " ended; the cluster goes on without it"})
		}
	}
}

func (n *node) readOrders(orders chan<- Order) {
	defer close(orders)
	for {
		order, err := remote.Receive[Order](n.call.Stream)
		if err != nil {
			return
		}
		select {
		case orders <- order:
		case <-n.call.Done():
			return
		}
	}
}

func (n *node) start(order Order) {
	n.stopDaemon(0)
	d, err := n.startDaemon(order)
	if err != nil {
		n.send(Event{Attempt: order.Attempt, Died: &Death{Description: exit.Describe(err)}})
		return
	}
	if n.daemon = d; n.Head {
		d.awaitListening(n.call, n.Address)
		change := ray.Difference(n.callerEnv, n.programEnv())
		n.send(Event{Attempt: order.Attempt, Launched: &Launched{d.ports, change, n.dashboardEnv(d.ports), n.tokenPath(), n.staged}})
	}
}

func (n *node) died(how string) {
	d := n.daemon
	if name := d.missing(); name != "" {
		how = "Ray's " + name + " ended"
	}
	n.stopDaemon(0)
	n.noteKills()
	n.send(Event{Attempt: d.attempt, Died: n.explain(d, how)})
}

func (n *node) stopDaemon(grace time.Duration) {
	if n.daemon != nil {
		n.daemon.stop(grace)
		n.daemon = nil
	}
}

func (n *node) noteKills() {
	if notice := n.kills.news(); notice != "" {
		n.send(Event{Notice: notice})
	}
}

// describe leaves a note for berth-dump.
func (n *node) describe(ports Ports, argv []string) {
	content, _ := json.MarshalIndent(struct {
		resources.Resolved
		Head      bool     `json:"head"`
		Version   string   `json:"ray_version"`
		FirstPort Ports    `json:"first_port"`
		Command   []string `json:"command"`
	}{n.resolved, n.Head, n.ray.version, ports, argv}, "", "  ")
	_ = os.WriteFile(filepath.Join(n.lease.Path, scratch.NodeFile), content, 0o600)
}
