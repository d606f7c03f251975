package probe

import (
	"testing"

	"github.com/berth-hpc/berth/internal/cgroup"
)

func TestCacheThatALookMissedIsNoSpike(t *testing.T) {
	now := cgroup.Memory{Used: 700}
	if got := spike(900, 900, cgroup.Memory{}, now); got != 700 {
		t.Errorf("with 200 of cache not yet counted: got %d, want 700", got)
	}
	if got := spike(900, 700, cgroup.Memory{}, now); got != 900 {
		t.Errorf("with 200 taken and freed: got %d, want 900", got)
	}
}
