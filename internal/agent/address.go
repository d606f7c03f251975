package agent

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/netif"
)

const resolveTime = 3 * time.Second

func addressOn(_ *Call, network string) (netip.Addr, error) {
	_, address, err := netif.Find(network)
	return address, exit.Usage.Wrap(err)
}

// ownAddress is the address by which other nodes reach this one: the one that its name stands for, or else its
// first. A default route is not needed, and a name that /etc/hosts maps to loopback does not mislead it.
func ownAddress(nodeName string) netip.Addr {
	var own []netip.Addr
	assigned, _ := net.InterfaceAddrs()
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	if len(own) == 0 {
		return netip.MustParseAddr("127.0.0.1")
	}
	slices.SortStableFunc(own, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	ctx, cancel := context.WithTimeout(context.Background(), resolveTime)
	defer cancel()
	hostName, _ := os.Hostname()
	for _, name := range []string{nodeName, hostName} {
		named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		for _, address := range own {
			if slices.ContainsFunc(named, func(other netip.Addr) bool { return other.Unmap() == address }) {
				return address
			}
		}
	}
	return own[0]
}
