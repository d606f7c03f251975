package stage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/medium"
)

// memoryShare is the most of a job's memory that a copy may take, as a divisor: a tmpfs counts against the limit.
const memoryShare = 4

// A place is a folder that can hold a copy.
type place struct {
	path     string
	inMemory bool
}

// choose takes the first local disk with room, and failing that, the first tmpfs.
func choose(folders []string, bytes, memory int64) (place, error) {
	var places []place
	var reasons []string
	for _, folder := range folders {
		if !filepath.IsAbs(folder) {
			continue
		}
		var filesystem unix.Statfs_t
		err := unix.Access(folder, unix.W_OK|unix.X_OK)
		if err == nil {
			err = unix.Statfs(folder, &filesystem)
		}
		if err == nil {
			err = fits(folder, filesystem, bytes, memory)
		}
		if err == nil {
			places = append(places, place{filepath.Clean(folder), medium.Of(filesystem) == medium.Memory})
		} else if reason := folder + ": " + err.Error(); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	if len(places) == 0 {
		return place{}, exit.Hint(fmt.Errorf("found no place for a copy of %s (%s)", size(bytes), strings.Join(reasons, "; ")),
			"name a folder on the node's own disk with --temp-dir")
	}
	return places[max(slices.IndexFunc(places, func(p place) bool { return !p.inMemory }), 0)], nil
}

func fits(folder string, filesystem unix.Statfs_t, bytes, memory int64) error {
	// Beyond this a path is too long for a script's first line on older kernels.
	const longestFolder = 80
	free := int64(filesystem.Bavail) * filesystem.Bsize
	switch kind := medium.Of(filesystem); {
	case kind == medium.Network:
		return errors.New("not the node's own")
	case filesystem.Flags&unix.ST_NOEXEC != 0:
		return errors.New("mounted noexec")
	case len(folder) > longestFolder || strings.ContainsAny(folder, " \t\n:'\"$`\\"):
		return errors.New("not a path that a script's first line can hold")
	case free < bytes+bytes/4:
		return fmt.Errorf("only %s free", size(free))
	case kind == medium.Memory && memory > 0 && bytes > memory/memoryShare:
		return fmt.Errorf("in memory, of which the job has %s and would need %s", size(memory), size(bytes*memoryShare))
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
