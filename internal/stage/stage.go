// Package stage puts a Python environment on a node's own storage, so that its processes stop opening thousands of
// small files on a shared filesystem.
//
// One agent, the head's, lists the environment and reads it, with many requests under way at once. A node that holds
// a copy with that listing's digest uses it. The others get one through the relay, and make it work in its new place.
package stage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// A Request asks for an environment on this node.
type Request struct {
	// Caller has this node's variables.
	remote.Caller
	// Program, if it is a Python, chooses the environment. Otherwise PATH does.
	Program []string
	// Folder is the first choice of a place for the copy.
	Folder string
	// Memory is the job's on this node, in bytes, or 0 if that is unknown.
	Memory int64
	Peers
}

// Peers are the agents that take part.
type Peers struct {
	// Occasion is the same for the nodes that may share one listing.
	Occasion   string
	Head, Self remote.Roster
}

// A Copy is an environment on this node. The zero Copy changes nothing.
type Copy struct {
	Layout Layout
	Digest string
	Path   string
	Bytes  int64
	// Reused is true of a copy that an earlier job left.
	Reused   bool
	InMemory bool
}

// Prepare returns a copy, which stays until release is called.
func Prepare(call *agent.Call, request Request) (staged Copy, release func(), err error) {
	layout, err := findLayout(request.Caller, request.Program)
	if err != nil {
		return staged, nil, exit.Usage.Wrap(err)
	}
	staged, held, err := request.fetch(call, layout, request.Head)
	if exit.CodeOf(err, exit.Failed) == notShared {
		staged, held, err = request.fetch(call, layout, request.Self)
	}
	if err != nil {
		return staged, nil, err
	}
	return staged, held.release, nil
}

func (r Request) fetch(call *agent.Call, layout Layout, from remote.Roster) (Copy, *slot, error) {
	source := fleet.FromRosters(call.Agent.Scheduler, from)
	defer source.Close()
	session, err := fleet.Start(call, source.Nodes[0], supplyService, demand{r.Occasion, layout, layout.witness(), r.Self}, nil)
	if err != nil {
		return Copy{}, nil, err
	}
	offered, err := session.Next()
	if err != nil {
		return Copy{}, nil, err
	}
	folders := append([]string{r.Folder, proc.Getenv(r.Env, "TMPDIR")}, usualFolders...)
	staged := Copy{Layout: layout, Digest: offered.Digest, Bytes: offered.Bytes}
	if held := reuse(call, folders, offered.Digest); held != nil {
		staged.Path, staged.Reused = held.path, true
		return staged, held, nil
	}
	sweep(folders)
	folder, err := choose(folders, offered.Bytes, r.Memory)
	if err != nil {
		return staged, nil, err
	}
	held, err := newSlot(folder.path)
	if err != nil {
		return staged, nil, err
	}
	staged.Path, staged.InMemory = held.path, folder.inMemory
	_ = remote.Send(session.Stream, held.path) // Wait tells why it failed
	if err = session.Wait(); err == nil {
		err = staged.relocate()
	}
	if err == nil {
		err = staged.try(call, r.Caller)
	}
	// Memory is given back with the job.
	if err == nil && offered.Settled && !folder.inMemory {
		err = held.seal(call, offered.Digest)
	}
	if err != nil {
		held.release()
	}
	return staged, held, err
}

// try makes sure that the copy's Python takes itself for the copy, which one that a wrapper starts does not.
func (c Copy) try(ctx context.Context, caller remote.Caller) error {
	const script = "import os, sys; os.path.samefile(sys.prefix, sys.argv[1]) or sys.exit('it runs from ' + sys.prefix)"
	prefix := filepath.Join(c.Path, environmentName)
	output, err := os.CreateTemp(c.Path, "output")
	if err != nil {
		return err
	}
	defer os.Remove(output.Name())
	defer output.Close()
	python, err := proc.Start(proc.Spec{
		Argv: []string{filepath.Join(prefix, "bin", c.Layout.Python), "-c", script, prefix},
		Env:  c.Env(caller.Env), Dir: c.Path, Stderr: output,
	})
	if err == nil {
		defer context.AfterFunc(ctx, func() { python.EndWithin(0) })()
		if err = python.Wait().Err(); err == nil {
			return nil
		}
	}
	printed, _ := os.ReadFile(output.Name())
	said := strings.TrimSpace(string(printed))
	said = cmp.Or(said[strings.LastIndexByte(said, '\n')+1:], err.Error())
	return exit.Usage.Errorf("%s cannot be moved, because a copy of its Python fails: %s", c.Layout.Roots[0].Path,
		strings.ReplaceAll(said, c.Path, "COPY"))
}

// searchPaths are the variables that may lead into an environment. Others are the user's own: a project's folder can
// be a venv too.
var searchPaths = []string{"PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH"}

// Env returns the variables with which commands run from the copy.
func (c Copy) Env(env []string) []string {
	env = slices.Clone(env)
	for _, name := range searchPaths {
		if value := proc.Getenv(env, name); value != "" && c.Path != "" {
			parts := strings.Split(value, ":")
			for i, part := range parts {
				parts[i] = c.moved(part, name != "PYTHONPATH")
			}
			env = append(env, name+"="+strings.Join(parts, ":"))
		}
	}
	return proc.Compact(env)
}

// Command points a program that is named by its path, such as .venv/bin/python, at the copy.
func (c Copy) Command(argv []string, dir string) []string {
	if len(argv) == 0 || c.Path == "" || !strings.Contains(argv[0], "/") {
		return argv
	}
	folder, name := filepath.Split(argv[0])
	if !filepath.IsAbs(folder) {
		folder = dir + "/" + folder
	}
	if moved := c.moved(folder, false); moved != folder {
		return append([]string{filepath.Join(moved, name)}, argv[1:]...)
	}
	return argv
}

// moved is where a folder is in the copy, or the folder itself if it was not copied.
func (c Copy) moved(folder string, evenRoot bool) string {
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil || !filepath.IsAbs(folder) {
		return folder
	}
	if root, below, ok := c.Layout.locate(resolved); ok && root.copies(below) && (below != "." || evenRoot) {
		return filepath.Join(c.Path, root.Name, below)
	}
	return folder
}

// Current fails if the environment has changed since it was copied.
func (c Copy) Current(ctx context.Context) error {
	if c.Path == "" {
		return nil
	}
	archive, err := c.Layout.list(ctx)
	if err == nil && digest(archive.Entries) != c.Digest {
		err = fmt.Errorf("%s has changed since it was staged", c.Layout.Roots[0].Path)
	}
	return err
}

func (c Copy) String() string {
	how := "copied to"
	if c.Reused {
		how = "unchanged since it was copied to"
	}
	return fmt.Sprintf("%s (%s) is %s %s", c.Layout.Roots[0].Path, size(c.Bytes), how, c.Path)
}
