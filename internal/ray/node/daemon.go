package node

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/scratch"
)

const (
	// joinedLine is what "ray start" prints once the head has registered this node's raylet.
	joinedLine = "Ray runtime started."
	// headStart bounds the workers' wait for the head. Past it they start anyway, because where imports are slow
	// it pays to do them side by side.
	headStart = 2 * time.Second
)

// A daemon is one "ray start --block" and all that it starts.
type daemon struct {
	*proc.Process
	attempt int
	looks   int
	ports   Ports
	lock    net.Listener
	head    netip.AddrPort
	env     []string
	// joined is closed when Ray says so, and logged when it has no more to say.
	joined, logged chan struct{}
	logSizes       map[string]int64
	hush           bool
	// vital maps the processes without which the node is dead to their names.
	vital  map[int]string
	raylet int
	// On the head, starter is the Python of "ray start", and parts names its other children.
	starter *os.Process
	parts   map[int]string
}

func (n *node) startDaemon(order Order) (*daemon, error) {
	d := &daemon{attempt: order.Attempt, logSizes: n.logSizes(), joined: make(chan struct{}), logged: make(chan struct{})}
	var err error
	if d.ports, d.lock, err = takePorts(candidates(ephemeralRange(), n.instance, order.Attempt-1)); err != nil {
		return nil, err
	}
	if n.Head {
		order.Head = netip.AddrPortFrom(n.Address, d.ports.Of(GCS))
	}
	env := append(ray.Access(n.env, order.Head, n.tokenPath(), order.Hosts).Apply(n.programEnv()), n.dashboardEnv(d.ports)...)
	spec := proc.Spec{Argv: slices.Concat(n.ray.argv, n.startArguments(d.ports, order.Head)), Env: daemonEnv(env, d.ports), Dir: n.Dir}
	if d.head, d.env = order.Head, spec.Env; n.skipsDashboardWait() {
		spec.Env, d.hush = append(spec.Env, skipDashboardWait), true
	}
	if err := d.start(spec, filepath.Join(n.lease.Path, scratch.StartLog)); err != nil {
		d.lock.Close()
		return nil, err
	}
	if n.skipsDashboardWait() && n.Share.CPUs < dashboardProcesses {
		go d.deferLateParts()
	}
	n.describe(d.ports, spec.Argv)
	return d, nil
}

func (d *daemon) start(spec proc.Spec, logPath string) error {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	output, input, err := os.Pipe()
	if err == nil {
		defer input.Close()
		spec.Stdout, spec.Stderr = input, input
		d.Process, err = proc.Start(spec)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("start Ray: %w", err), log.Close(), output.Close())
	}
	raiseLimits(d.PID())
	go func() {
		defer close(d.logged)
		defer log.Close()
		defer output.Close()
		for lines, joined := bufio.NewReader(output), false; ; {
			line, err := lines.ReadString('\n')
			if !d.hush || !isWaitComplaint(line) {
				_, _ = log.WriteString(line) // a full disk must not block Ray
			}
			if !joined && strings.Contains(line, joinedLine) {
				joined = true
				close(d.joined)
			}
			if err != nil {
				return
			}
		}
	}()
	return nil
}

// raiseLimits is in time, since Python takes far longer to start anything. The usual soft limits are too low for
// a raylet with many workers.
func raiseLimits(pid int) {
	for _, resource := range []int{unix.RLIMIT_NOFILE, unix.RLIMIT_NPROC} {
		var limit unix.Rlimit
		if unix.Prlimit(pid, resource, nil, &limit) == nil {
			limit.Cur = limit.Max
			_ = unix.Prlimit(pid, resource, &limit, nil)
		}
	}
}

// awaitListening returns when the head takes connections, has ended, or has had its head start. A worker that
// finds no head sleeps for a second or more.
func (d *daemon) awaitListening(ctx context.Context, address netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(address, d.ports.Of(GCS)).String())
		if err == nil {
			conn.Close()
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-d.Done():
			return
		case <-d.joined:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

var vitalNames = []string{"raylet", "gcs_server"}

// findVital is needed because "ray start --block" goes on blocking when a raylet exits with 0.
func (d *daemon) findVital() []int {
	d.vital = map[int]string{d.PID(): "ray start"}
	pids := []int{d.PID()}
	for _, process := range d.Tree() {
		if slices.Contains(vitalNames, process.Comm) {
			d.vital[process.PID], pids = process.Comm, append(pids, process.PID)
		}
		if process.Comm == "raylet" {
			d.raylet = process.PID
		}
	}
	return pids
}

// missing names a vital process that has ended, or returns "".
func (d *daemon) missing() string {
	if d.vital == nil { // "ray start" would wait half a minute for a raylet that has died
		for _, process := range d.Unreaped() {
			if slices.Contains(vitalNames, process.Comm) {
				return process.Comm
			}
		}
	}
	for pid, name := range d.vital {
		if pid != d.PID() && !Lives(pid) {
			return name
		}
	}
	return ""
}

// Lives reports whether a process on this node still runs.
func Lives(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	const exiting = 0x4 // PF_EXITING, set before its connections close
	return err == nil && stat.State != "Z" && stat.Flags&exiting == 0
}

func (d *daemon) stop(grace time.Duration) {
	d.EndWithin(grace)
	d.lock.Close()
}
