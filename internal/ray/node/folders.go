package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/medium"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/scratch"
)

// spillLink is in the scratch folder, because Ray wants the same spill path on all nodes.
const spillLink = "spill"

// A storage is the kind of filesystem under a folder, from worst to best for spilling.
type storage int

const (
	unusable storage = iota
	inMemory
	shared
	localDisk
)

type volume struct {
	dir  string
	kind storage
	free uint64
}

func (v volume) String() string {
	if v.kind == unusable {
		return v.dir + " is not writable"
	}
	kind := [...]string{inMemory: "in memory", shared: "shared", localDisk: "a local disk"}[v.kind]
	// Coarse, so that nodes which are alike read alike.
	free, unit := humanize.ComputeSI(float64(v.free))
	return fmt.Sprintf("%s is %s, with %.0f %sB free", v.dir, kind, free, unit)
}

func volumeAt(dir string) volume {
	var stat unix.Statfs_t
	if unix.Access(dir, unix.W_OK|unix.X_OK) != nil || unix.Statfs(dir, &stat) != nil {
		return volume{dir: dir}
	}
	kinds := map[medium.Medium]storage{medium.Memory: inMemory, medium.Network: shared, medium.LocalDisk: localDisk}
	return volume{dir, kinds[medium.Of(stat)], stat.Bavail * uint64(stat.Bsize)}
}

// bestForSpilling prefers the roomiest local disk, and then the first shared folder. Memory is no place to spill
// to, because it counts against the job's limit.
func bestForSpilling(volumes []volume) (volume, bool) {
	// Ray stops spilling to a disk that is nearly full.
	const leastFree = 1 << 30
	rank := func(v volume) (storage, uint64) {
		if v.kind != localDisk {
			return v.kind, 1
		} else if v.free < leastFree {
			return shared, 0
		}
		return localDisk, v.free
	}
	best := slices.MaxFunc(volumes, func(a, b volume) int {
		aKind, aRoom := rank(a)
		bKind, bRoom := rank(b)
		return cmp.Or(cmp.Compare(aKind, bKind), cmp.Compare(aRoom, bRoom))
	})
	return best, best.kind > inMemory
}

func (s setting) spillBase() (string, error) {
	if s.SpillDir != "" {
		return s.SpillDir, nil
	}
	var volumes []volume
	for _, dir := range []string{s.TempDir, proc.Getenv(s.env, "TMPDIR"), "/tmp", "/var/tmp", s.Dir, proc.Getenv(s.env, "HOME")} {
		v := volumeAt(dir)
		if len(volumes) >= 4 { // the user's own folders are a last resort, however much room they have
			v.kind = min(v.kind, shared)
		}
		volumes = append(volumes, v)
	}
	best, ok := bestForSpilling(volumes)
	if !ok {
		return "", exit.Hint(errors.New("found no writable disk for Ray to spill objects to"), "name a folder with --spill-dir")
	}
	return best.dir, nil
}

// expand gives a flag's $VARIABLES this node's values, since sites name their local disks that way.
func (s setting) expand(flag, dir string) (_ string, err error) {
	dir = os.Expand(dir, func(name string) string {
		value := proc.Getenv(s.env, name)
		if value == "" {
			err = fmt.Errorf("--%s: $%s is not set", flag, name)
		}
		return value
	})
	if dir == "" {
		return "", err
	}
	return absolute(s.Dir, dir), err
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// SweepSpills removes what killed clusters have spilled to this node's usual disks.
func SweepSpills() { sweepSpills(os.Getenv("TMPDIR"), "/tmp", "/var/tmp") }

func sweepSpills(bases ...string) {
	for _, base := range bases {
		if base != "" && volumeAt(base).kind == localDisk {
			scratch.SweepSpills(base)
		}
	}
}

// lastingDir is the working folder, unless that cannot be written or may not outlast the job.
func (s setting) lastingDir() string {
	inside := func(dir string) bool { return dir != "" && strings.HasPrefix(s.Dir+"/", filepath.Clean(dir)+"/") }
	temporary := inside("/tmp") || inside(proc.Getenv(s.env, "TMPDIR"))
	if home := proc.Getenv(s.env, "HOME"); home != "" && (temporary || volumeAt(s.Dir).kind <= inMemory) {
		return home
	}
	return s.Dir
}

// makeFolders gives each node its own folders, also where they are on a shared filesystem.
func (s setting) makeFolders(a Assignment) (*scratch.Lease, error) {
	own := "berth-" + a.ClusterID + "-" + s.Share.Name
	spill, err := s.spillBase()
	if err != nil {
		return nil, err
	}
	go sweepSpills(spill)
	folder := scratch.Folder{
		Path: scratch.PathFor(a.ClusterID), Run: s.Run, JobLog: a.JobLog, SpillDir: filepath.Join(spill, own+scratch.SpillSuffix),
		// A restored experiment has the same paths, and must not overwrite what its last run saved.
		SaveTo: filepath.Join(s.lastingDir(), fmt.Sprintf("berth-%s-files", s.Run.Job), s.Share.Name+"-"+a.ClusterID),
	}
	if s.TempDir != "" {
		folder.Target = filepath.Join(s.TempDir, own)
	}
	lease, err := scratch.Acquire(folder)
	if err != nil {
		return nil, exit.Hint(err, "choose other folders with --temp-dir and --spill-dir; /tmp must still take a link and a small file")
	}
	// Another agent of this cluster may be on the node, and have made both.
	if err = os.Symlink(lease.SpillDir, filepath.Join(lease.Path, spillLink)); err == nil {
		err = os.WriteFile(filepath.Join(lease.Path, scratch.TokenFile), []byte(a.Token), 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_, _ = lease.Release(false)
		return nil, err
	}
	return lease, nil
}
