// Package netif finds this machine's address on a network that the user names.
package netif

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var interfaceName = regexp.MustCompile(`^[[:alnum:]_][[:alnum:]_.@+-]{0,14}$`)

// Check refuses a spec that is neither an interface's name, such as ib0, nor a subnet, such as 10.1.0.0/16.
func Check(spec string) error {
	if _, err := netip.ParsePrefix(spec); err == nil {
		return nil
	}
	if _, err := netip.ParseAddr(spec); err == nil || !interfaceName.MatchString(spec) {
		return fmt.Errorf("%.80q is neither an interface such as ib0 nor a subnet such as 10.1.0.0/16", spec)
	}
	return nil
}

// Find returns the interface that spec stands for on this machine, and its address. IPv4 comes before IPv6.
func Find(spec string) (name string, addr netip.Addr, err error) {
	if err := Check(spec); err != nil {
		return "", netip.Addr{}, err
	}
	all, err := assignments()
	if err != nil {
		return "", netip.Addr{}, fmt.Errorf("list the network interfaces: %w", err)
	}
	found, err := pick(all, spec)
	return found.name, found.addr, err
}

type assignment struct {
	name string
	addr netip.Addr
}

// assignments leaves out link-local addresses, which mean nothing to another node without a zone.
func assignments() ([]assignment, error) {
	interfaces, err := net.Interfaces()
	var all []assignment
	for _, device := range interfaces {
		addresses, _ := device.Addrs() // an interface that has just gone has none
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && device.Flags&net.FlagUp != 0 && !prefix.Addr().IsLinkLocalUnicast() {
				all = append(all, assignment{device.Name, prefix.Addr()})
			}
		}
	}
	return all, err
}

func pick(all []assignment, spec string) (assignment, error) {
	slices.SortStableFunc(all, func(a, b assignment) int { return a.addr.BitLen() - b.addr.BitLen() })
	subnet, _ := netip.ParsePrefix(spec)
	var names []string
	for _, a := range all {
		if a.name == spec || subnet.Contains(a.addr) {
			return a, nil
		}
		if !slices.Contains(names, a.name) {
			names = append(names, a.name)
		}
	}
	return assignment{}, fmt.Errorf("no address on %s; the interfaces with one are %s", spec, cmp.Or(strings.Join(names, ", "), "none"))
}
