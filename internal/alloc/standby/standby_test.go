package standby

import (
	"crypto/ed25519"
	"net/netip"
	"os"
	"testing"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

func TestOnlyAnAgentOfTheRosterMayTakeOver(t *testing.T) {
	listed, failed, replaced := netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("10.0.0.2:1"), netip.MustParseAddrPort("10.0.0.1:2")
	request := Request{Folder: state.Jobs(t.TempDir()), Run: scheduler.Run{Cluster: "c", Job: "1", UID: os.Getuid()}}
	members := make([]remote.Member, 2)
	members[0].Address, members[1].Address, members[1].Failure = listed, failed, "silent"
	roster := remote.Roster{Run: request.Run, Key: make([]byte, ed25519.SeedSize), Members: members}
	if err := fleet.Publish(remote.Publication{Folder: request.Folder, Generation: 1, Roster: roster}); err != nil {
		t.Fatal(err)
	}
	for address, want := range map[netip.AddrPort]bool{listed: false, failed: true, replaced: true} {
		if request.Agent = address; request.givenUp() != want {
			t.Errorf("%v given up: %v", address, !want)
		}
	}
}
