package node

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestBlocksOutsideTheEphemeralRangeComeFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(1024, 65535).Draw(t, "low")
		ephemeral := portRange{low, rapid.IntRange(low, 65535).Draw(t, "high")}
		blocks := candidates(ephemeral, rapid.IntRange(0, 1e6).Draw(t, "instance"), rapid.IntRange(0, 9).Draw(t, "attempt"))
		if risky := slices.IndexFunc(blocks, ephemeral.overlaps); risky >= 0 &&
			slices.ContainsFunc(blocks[risky:], func(block Ports) bool { return !ephemeral.overlaps(block) }) {
			t.Fatalf("block %d comes before a safer one", blocks[risky])
		}
		slices.Sort(blocks)
		for i := 1; i < len(blocks); i++ {
			if blocks[i]-blocks[i-1] < Ports(portsInUse) {
				t.Fatalf("blocks %d and %d overlap", blocks[i-1], blocks[i])
			}
		}
	})
}

func TestABlockIsTakenOnlyIfWhollyFree(t *testing.T) {
	blocks := candidates(ephemeralRange(), 100, 0)
	first, lock, err := takePorts(blocks)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	second, secondLock, _ := takePorts(blocks)
	secondLock.Close()
	stranger, err := listen(second.Of(dashboardMetrics))
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	third, thirdLock, _ := takePorts(blocks)
	thirdLock.Close()
	if first == second || third == first || third == second {
		t.Errorf("took %d, %d and %d", first, second, third)
	}
}

func TestObjectsNeverSpillToMemory(t *testing.T) {
	tmpfs, nfs := volume{"tmpfs", inMemory, 1 << 40}, volume{"nfs", shared, 1 << 50}
	full, small, large := volume{"full", localDisk, 1 << 20}, volume{"small", localDisk, 1 << 33}, volume{"large", localDisk, 1 << 38}
	for want, volumes := range map[string][]volume{
		"large": {tmpfs, small, large, nfs}, "nfs": {tmpfs, full, nfs, {"home", shared, 1 << 55}}, "full": {tmpfs, full}, "": {tmpfs, {}},
	} {
		if best, ok := bestForSpilling(volumes); ok != (want != "") || ok && best.dir != want {
			t.Errorf("got %v, %v; want %q", best, ok, want)
		}
	}
}

func TestTokensCameWithRay252(t *testing.T) {
	for version, want := range map[string]bool{"2.52.0": true, "2.100.1": true, "3.0.0.dev0": true, "2.51.2": false, "2.9.3": false, "1.99.0": false} {
		if got := (installation{version: version}).hasTokens(); got != want {
			t.Errorf("%s: got %v", version, got)
		}
	}
}
