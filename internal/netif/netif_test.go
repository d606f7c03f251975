package netif

import (
	"net/netip"
	"strings"
	"testing"
)

func TestPick(t *testing.T) {
	all := []assignment{
		{"ib0", netip.MustParseAddr("fd00::5")}, {"eth0", netip.MustParseAddr("10.1.0.5")}, {"ib0", netip.MustParseAddr("10.2.0.5")},
	}
	for spec, want := range map[string]string{"ib0": "ib0 10.2.0.5", "10.1.7.7/16": "eth0 10.1.0.5", "fd00::/8": "ib0 fd00::5"} {
		if got, err := pick(all, spec); err != nil || got.name+" "+got.addr.String() != want {
			t.Errorf("%s gave %v, %v; want %s", spec, got, err, want)
		}
	}
	if _, err := pick(all, "ib1"); err == nil || !strings.Contains(err.Error(), "eth0, ib0") {
		t.Errorf("a missing interface gave %v", err)
	}
}

func TestFind(t *testing.T) {
	if name, addr, err := Find("127.0.0.0/8"); err != nil || name != "lo" || !addr.IsLoopback() {
		t.Errorf("got %s, %v, %v", name, addr, err)
	}
	for _, spec := range []string{"", "10.0.0.1", "10.0.0.0/33", "ib0 ib1", "-x", strings.Repeat("a", 16)} {
		if Check(spec) == nil {
			t.Errorf("%q passed", spec)
		}
	}
}
