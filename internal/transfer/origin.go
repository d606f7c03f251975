package transfer

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/medium"
)

// An origin identifies a source well enough for another machine to know it when it sees it. Replacing a source with
// its copy would part it from its hard links and from whoever is writing to it.
type origin struct {
	path string
	// volume is one filesystem during one boot of one machine.
	volume string
	inode  uint64
	shared bool
	// named is true of what the user named. Links are followed there, at both ends.
	named bool
}

var bootID = sync.OnceValues(func() ([]byte, error) { return os.ReadFile("/proc/sys/kernel/random/boot_id") })

func (disk) originOf(realPath string) origin {
	var file unix.Stat_t
	var filesystem unix.Statfs_t
	boot, err := bootID()
	if err != nil || unix.Lstat(realPath, &file) != nil || unix.Statfs(realPath, &filesystem) != nil {
		return origin{}
	}
	return origin{path: realPath, volume: fmt.Sprint(string(boot), file.Dev), inode: file.Ino, shared: medium.Of(filesystem) == medium.Network}
}

func (disk) isLocal(folder string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(folder, &filesystem) == nil && medium.Of(filesystem) != medium.Network
}

// isOrigin needs only one end to be on the network, because the other may be the file server.
func (d disk) isOrigin(realPath string, of origin) bool {
	here := d.originOf(realPath)
	return of.volume != "" && here.inode == of.inode &&
		(here.volume == of.volume || here.path == of.path && (here.shared || of.shared))
}
