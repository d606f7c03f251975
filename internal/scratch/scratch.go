// Package scratch owns a Ray cluster's temporary folder on one node, and removes what killed agents left there.
//
// A lease file beside the folder says what to save and what to delete. Its users hold a shared lock on it, which
// ends with their processes, so whoever gets the exclusive lock may clean up.
package scratch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/joblog"
	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// prefix is short and the same on all nodes: Ray uses the head's path everywhere, and socket paths below it
	// must fit in 107 bytes.
	prefix      = "/tmp/berth-"
	leaseSuffix = ".lease"
)

// The files in a folder.
const (
	RayDir    = "ray"           // Ray's own temp folder, with session_latest
	TokenFile = "token"         // the cluster's secret
	NodeFile  = "node.json"     // the node's resolved resources and ports
	StartLog  = "ray-start.log" // what "ray start" printed
)

// PathFor is the folder of the cluster with this id.
func PathFor(id string) string { return prefix + id }

// A Folder is the content of a lease.
type Folder struct {
	// Path is a link to Target, if that is set.
	Path   string        `json:"path"`
	Target string        `json:"target,omitempty"`
	Run    scheduler.Run `json:"run"`
	// SpillDir is deleted along with the folder.
	SpillDir string `json:"spill_dir,omitempty"`
	// SaveTo receives the user's files.
	SaveTo string `json:"save_to"`
	// JobLog is told where they are, if it takes a sweep to save them.
	JobLog joblog.File `json:"job_log,omitempty"`
}

// Variable is in the environment of Ray and its programs, because parts of Ray ignore --temp-dir.
func (f Folder) Variable() string { return "RAY_TMPDIR=" + f.Path }

// A Lease keeps a folder from being cleaned up.
type Lease struct {
	Folder
	file, spill *os.File
}

// Acquire makes the folder, or shares it if another agent of the same cluster is on this node.
func Acquire(folder Folder) (*Lease, error) {
	lease, err := lock(folder.Path+leaseSuffix, os.O_CREATE, unix.LOCK_SH)
	if err != nil {
		return nil, fmt.Errorf("make the temp folder: %w", err)
	}
	if lease.Path == "" {
		lease.Folder = folder
		content, _ := json.Marshal(folder)
		_, err = lease.file.WriteAt(content, 0)
	}
	if err == nil {
		err = lease.make()
	}
	if err == nil && lease.SpillDir != "" {
		lease.spill, err = holdSpill(lease.SpillDir)
	}
	if err != nil {
		_, _ = lease.Release(false)
		return nil, fmt.Errorf("make the temp folder: %w", err)
	}
	return lease, nil
}

func (f Folder) make() error {
	for _, dir := range []string{f.Target, f.SpillDir} {
		if dir == "" {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
			return err
		}
		if err := claimed(dir, os.Mkdir(dir, 0o700)); err != nil {
			return err
		}
	}
	if f.Target != "" {
		return claimed(f.Path, os.Symlink(f.Target, f.Path))
	}
	return claimed(f.Path, os.Mkdir(f.Path, 0o700))
}

// claimed accepts a name that already exists only if it is this user's.
func claimed(path string, err error) error {
	if info, statErr := os.Lstat(path); errors.Is(err, fs.ErrExist) && statErr == nil && owner.IsUser(info) {
		return nil
	}
	return err
}

// lock opens a lease of this user's. With how 0 it only reads it.
func lock(path string, flag, how int) (*Lease, error) {
	for {
		file, err := os.OpenFile(path, flag|os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
		if err != nil {
			return nil, err
		}
		opened, err := file.Stat()
		if err == nil && (!owner.IsUser(opened) || !opened.Mode().IsRegular()) {
			err = &fs.PathError{Op: "open", Path: path, Err: fs.ErrPermission}
		}
		if err == nil && how != 0 {
			err = unix.Flock(int(file.Fd()), how)
		}
		if err != nil {
			file.Close()
			return nil, err
		}
		if named, _ := os.Lstat(path); !os.SameFile(opened, named) { // cleaned up while this waited
			file.Close()
			continue
		}
		lease := &Lease{file: file}
		// A lease is empty only before anything has been made for it.
		if content, _ := io.ReadAll(file); json.Unmarshal(content, &lease.Folder) != nil || lease.Path != strings.TrimSuffix(path, leaseSuffix) {
			lease.Folder = Folder{}
		}
		return lease, nil
	}
}

// Release cleans up if no other agent uses the folder, and returns where it saved the user's files, if it found
// any. If they cannot be saved, it deletes nothing.
func (l *Lease) Release(succeeded bool) (saved string, err error) {
	defer l.file.Close()
	l.spill.Close() // NFS cannot remove a folder with an open file
	if unix.Flock(int(l.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return "", nil
	}
	if l.Path != "" {
		if saved, err = l.saveWork(succeeded); err != nil {
			return "", fmt.Errorf("the files that trials wrote stay in %s, because they could not be saved: %w", l.Path, err)
		}
		if err := errors.Join(os.RemoveAll(l.Path), os.RemoveAll(l.Target), os.RemoveAll(l.SpillDir)); err != nil {
			return saved, err
		}
	}
	return saved, os.Remove(l.file.Name())
}

// List returns this user's folders on this node.
func List() []Folder {
	var folders []Folder
	eachLease(0, func(lease *Lease) {
		if lease.file.Close(); lease.Path != "" {
			folders = append(folders, lease.Folder)
		}
	})
	return folders
}

// Sweep cleans up this user's folders that no agent holds.
func Sweep() {
	local, _ := scheduler.Local{}.Cluster(context.Background())
	eachLease(unix.LOCK_EX|unix.LOCK_NB, func(lease *Lease) {
		// A real scheduler ends a killed agent's processes itself, and there a job that they submitted has the variable too.
		if lease.Run.Cluster == local {
			proc.KillStrays(lease.Variable())
		}
		// A folder that cannot be saved now is tried again by the next agent.
		if saved, _ := lease.Release(false); saved != "" {
			lease.JobLog.Tell(errors.New(Saved(saved)))
		}
	})
}

func eachLease(how int, visit func(*Lease)) {
	paths, _ := filepath.Glob(prefix + "*" + leaseSuffix)
	for _, path := range paths {
		if lease, err := lock(path, 0, how); err == nil {
			visit(lease)
		}
	}
}
