package scratch

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlySpillFoldersThatWereLetGoAreSwept(t *testing.T) {
	base := t.TempDir()
	stays := map[string]bool{"berth-held-spill": true, "berth-unmarked-spill": true, "berth-other": true, "berth-left-spill": false}
	for name := range stays {
		dir := filepath.Join(base, name)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if name == "berth-unmarked-spill" {
			continue
		}
		file, err := holdSpill(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if name != "berth-held-spill" {
			file.Close()
		}
	}
	SweepSpills(base)
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(base, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
