package scratch

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/owner"
)

// A spill folder may be on a disk that outlasts its lease: a reboot empties /tmp, and some sites give each job a
// /tmp of its own. So its users also hold a lock inside it.
const spillLock = ".berth-in-use"

// SpillSuffix ends a spill folder's name.
const SpillSuffix = "-spill"

func holdSpill(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, spillLock), os.O_CREATE|os.O_RDWR, 0o600)
	// The file gets its content only under the lock, and without content the folder is never swept.
	if err == nil && unix.Flock(int(file.Fd()), unix.LOCK_SH) == nil {
		_, _ = file.WriteString("\n")
	}
	return file, err
}

// SweepSpills removes this user's spill folders that no agent holds. The base must be on this node's own disk,
// where the lock can be trusted.
func SweepSpills(base string) {
	entries, _ := os.ReadDir(base)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), filepath.Base(prefix)) || !strings.HasSuffix(entry.Name(), SpillSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil && owner.IsUser(info) {
			removeIfUnheld(filepath.Join(base, entry.Name()))
		}
	}
}

func removeIfUnheld(dir string) {
	file, err := os.OpenFile(filepath.Join(dir, spillLock), os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > 0 && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.RemoveAll(dir)
	}
}
