// Package state keeps the files through which commands find a job's agents, and the job's secrets.
package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/scheduler"
)

// Root is the user's state folder. It need not exist yet.
func Root() (string, error) {
	if dir := os.Getenv("BERTH_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", exit.Hint(fmt.Errorf("find the state folder: %w", err), "set BERTH_STATE_DIR")
	}
	return filepath.Join(home, ".local", "state", "berth"), nil
}

// Jobs is the private folder that holds all running jobs' files. It is flat, so that one fresh listing shows
// everything even where a network filesystem caches names.
type Jobs string

// JobsFolder returns the user's folder. It need not exist yet.
func JobsFolder() (Jobs, error) {
	root, err := Root()
	return Jobs(filepath.Join(root, "jobs")), err
}

// A File belongs to one run, and is removed when the run's agents end.
type File struct {
	Run  scheduler.Run
	Name string
}

// Path is where a file is kept.
func (j Jobs) Path(file File) string {
	return filepath.Join(string(j), fmt.Sprintf("%s,%s,%d,%s",
		url.PathEscape(file.Run.Cluster), url.PathEscape(string(file.Run.Job)), file.Run.Restart, file.Name))
}

func parseName(name string) (File, bool) {
	parts := strings.SplitN(name, ",", 4)
	if len(parts) < 4 {
		return File{}, false
	}
	cluster, clusterErr := url.PathUnescape(parts[0])
	job, jobErr := url.PathUnescape(parts[1])
	restart, restartErr := strconv.Atoi(parts[2])
	run := scheduler.Run{Cluster: cluster, Job: scheduler.JobID(job), Restart: restart, UID: os.Getuid()}
	return File{run, parts[3]}, errors.Join(clusterErr, jobErr, restartErr) == nil
}

// MakePrivate makes a folder that only this user can enter, or sees to it that an existing one is so.
func MakePrivate(dir string) error {
	if err := errors.Join(os.MkdirAll(dir, 0o700), checkOwner(dir)); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// checkOwner refuses what another user has put in a shared place. What does not exist passes.
func checkOwner(path string) error {
	if info, err := os.Stat(path); err == nil {
		return ownedByUser(path, info)
	}
	return nil
}

func ownedByUser(path string, info fs.FileInfo) error {
	if !owner.IsUser(info) {
		return fmt.Errorf("%s belongs to another user", path)
	}
	return nil
}

// Read returns a file, if this user wrote it. Another's could lead a command, with its environment, to their agents.
func (j Jobs) Read(file File) ([]byte, error) {
	opened, err := os.Open(j.Path(file))
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return nil, err
	}
	if err := ownedByUser(opened.Name(), info); err != nil {
		return nil, err
	}
	return io.ReadAll(opened)
}

// List returns every job's files. A folder that cannot be read has none.
func (j Jobs) List() []File {
	entries, _ := os.ReadDir(string(j))
	var files []File
	for _, entry := range entries {
		if file, ok := parseName(entry.Name()); ok {
			files = append(files, file)
		}
	}
	return files
}

// Create writes a whole private file, or fails with [fs.ErrExist] if another process was first.
func (j Jobs) Create(file File, content []byte) error {
	err := j.create(file, content)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	return exit.Hint(fmt.Errorf("cannot write to the state folder %s: %w", filepath.Dir(string(j)), err),
		"set BERTH_STATE_DIR to a writable folder that the job's nodes share")
}

func (j Jobs) create(file File, content []byte) error {
	if err := MakePrivate(string(j)); err != nil {
		return err
	}
	// The draft's name is one of the run's too, so that a kill leaves nothing that Sweep would miss.
	draft, err := os.CreateTemp(string(j), filepath.Base(j.Path(File{file.Run, "draft-*"})))
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	err = os.Link(draft.Name(), j.Path(file))
	// NFS can report a failure for a link that it made.
	ours, _ := os.Stat(draft.Name())
	if named, _ := os.Stat(j.Path(file)); os.SameFile(ours, named) {
		return nil
	}
	return err
}

// Remove deletes the files that match.
func (j Jobs) Remove(match func(File) bool) {
	for _, file := range j.List() {
		if match(file) {
			_ = os.Remove(j.Path(file)) // what stays is left to the next sweep
		}
	}
}

// Sweep deletes the files of runs that were killed. It asks the scheduler only if other runs than own have files.
func (j Jobs) Sweep(ctx context.Context, sched scheduler.Scheduler, own scheduler.Run) {
	var runs []scheduler.Run
	for _, file := range j.List() {
		if file.Run != own {
			runs = append(runs, file.Run)
		}
	}
	if len(runs) > 0 {
		statuses, _ := sched.Status(ctx, runs) // a run with no verdict keeps its files
		j.Remove(func(file File) bool { return statuses[file.Run].Liveness == scheduler.Over })
	}
}

// SSHFiles returns the dedicated key for the nodes' sshd, and the file of their pinned host keys. Both outlast jobs.
func SSHFiles() (key, knownHosts string, err error) {
	root, err := Root()
	dir := filepath.Join(root, "ssh")
	if err := errors.Join(err, checkOwner(dir)); err != nil {
		return "", "", err
	}
	return filepath.Join(dir, "id_ed25519"), filepath.Join(dir, "known_hosts"), nil
}
