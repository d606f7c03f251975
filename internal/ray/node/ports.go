package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
)

// Ports is a block of ports, named by its first. A socket that listens on that one excludes every other berth on
// the node, whoever runs it, and ends with its process.
type Ports uint16

// A Port is a place in a block. Ray's workers need none: the kernel chooses theirs as they bind, which cannot
// collide or run out.
type Port uint16

// The ports of a block.
const (
	lockPort Port = iota
	GCS
	Dashboard
	Client
	nodeManager
	objectManager
	runtimeEnvAgent
	dashboardAgentGRPC
	dashboardAgentHTTP
	metricsExport
	autoscalerMetrics
	dashboardMetrics
	portsInUse

	blockSize = 16
)

// Of returns one port's number.
func (p Ports) Of(port Port) uint16 { return uint16(p) + uint16(port) }

type portRange struct{ low, high int }

func (r portRange) overlaps(block Ports) bool {
	return int(block) <= r.high && int(block)+blockSize > r.low
}

// pools avoid Ray's default workers (10002-19999), Ray Client (23000-24000), Lightning (15000-24999) and torchrun
// (29400-29500). The later ones are for sites whose ephemeral range covers the first.
var pools = []portRange{{25008, 29391}, {61008, 65535}, {2064, 5999}}

// ephemeralRange is where the kernel puts outgoing connections, any of which could take a port before Ray binds it.
func ephemeralRange() portRange {
	var r portRange
	content, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	_, _ = fmt.Sscan(string(content), &r.low, &r.high)
	return r
}

// candidates lists all blocks, best first. Each try of a start begins further on, away from whatever took a port.
func candidates(ephemeral portRange, instance, attempt int) []Ports {
	var safe, risky []Ports
	for _, pool := range pools {
		for first := pool.low; first+blockSize-1 <= pool.high; first += blockSize {
			if ephemeral.overlaps(Ports(first)) {
				risky = append(risky, Ports(first))
			} else {
				safe = append(safe, Ports(first))
			}
		}
	}
	if len(safe) == 0 {
		safe, risky = risky, nil
	}
	const stride = 37
	start := (max(instance-1, 0) + stride*attempt) % len(safe)
	return slices.Concat(safe[start:], safe[:start], risky)
}

func listen(port uint16) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprintf(":%d", port))
}

// takePorts returns the first block that is wholly free, and the socket that holds it.
func takePorts(blocks []Ports) (Ports, net.Listener, error) {
	for _, block := range blocks {
		lock, err := listen(block.Of(lockPort))
		if err != nil {
			continue
		}
		if block.free() {
			return block, lock, nil
		}
		lock.Close()
	}
	return 0, nil, errors.New("no block of ports is free")
}

func (p Ports) free() bool {
	for port := lockPort + 1; port < portsInUse; port++ {
		probe, err := listen(p.Of(port))
		if err != nil {
			return false
		}
		probe.Close()
	}
	return true
}
