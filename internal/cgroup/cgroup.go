// Package cgroup reads what the kernel allows a job and what it has charged to it, under cgroup v1 and v2.
package cgroup

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Scope says whose use a figure counts.
type Scope string

// The scopes, from the narrowest.
const (
	Job       Scope = "job"
	Container Scope = "container"
	// Node means that no cgroup stands for the work, so that only node-wide figures exist.
	Node Scope = "node"
)

// unified stands for the one hierarchy of cgroup v2, which has no controller's name.
const unified = ""

// A Group is the cgroups of one process. The zero Group has no limits and no figures.
type Group struct {
	places map[string]place
	kills  *killCounts
}

// A place is a process's position in one hierarchy.
type place struct {
	v2          bool
	mount, leaf string
	// work is the folder of the job or the container, and empty for the scope Node.
	work  string
	scope Scope
}

// Own finds this process's cgroups.
func Own() (Group, error) { return Under("/") }

// Under is Own with /proc and /sys looked up below root.
func Under(root string) (Group, error) {
	memberships, err := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	if err != nil {
		return Group{}, fmt.Errorf("find this process's cgroups: %w", err)
	}
	mountInfo, err := os.ReadFile(filepath.Join(root, "proc/self/mountinfo"))
	if err != nil {
		return Group{}, fmt.Errorf("find the cgroup mounts: %w", err)
	}
	g := Group{places: map[string]place{}, kills: &killCounts{byFolder: map[string]int64{}}}
	paths := parseMemberships(string(memberships))
	for _, m := range parseMounts(string(mountInfo)) {
		for _, controller := range m.controllers {
			below, err := filepath.Rel(m.root, paths[controller])
			if err != nil || !filepath.IsLocal(below) {
				continue
			}
			// Of several mounts, the one that shows the most ancestors counts.
			found := locate(filepath.Join(root, m.point), below, controller == unified)
			if known, ok := g.places[controller]; !ok || found.depth() >= known.depth() {
				g.places[controller] = found
			}
		}
	}
	return g, nil
}

// locate takes the parent of the step's folder for the job's, because that folder's own name differs by version.
func locate(mount, below string, v2 bool) place {
	p := place{v2: v2, mount: mount, leaf: filepath.Join(mount, below), scope: Node}
	for folder := range p.upFrom(p.leaf) {
		if folder != mount && strings.HasPrefix(filepath.Base(folder), "step_") {
			p.work, p.scope = filepath.Dir(folder), Job
			return p
		}
	}
	// The machine's true root is the only v1 folder with the first file, and the only v2 folder without the second.
	if v2 && exists(mount, "cgroup.type") || !v2 && !exists(mount, "release_agent") {
		p.work, p.scope = mount, Container
	}
	return p
}

func (p place) depth() int { return len(p.leaf) - len(p.mount) }

// upFrom yields a folder and its ancestors, as far as the mount shows them.
func (p place) upFrom(folder string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for folder != "" && yield(folder) && folder != p.mount {
			folder = filepath.Dir(folder)
		}
	}
}

// place finds a controller, which belongs to v2 unless v1 has it.
func (g Group) place(controller string) place { return cmp.Or(g.places[controller], g.places[unified]) }

// Scope is the narrowest scope that any controller has.
func (g Group) Scope() Scope {
	scope := Node
	for _, p := range g.places {
		if p.scope == Job || scope == Node {
			scope = p.scope
		}
	}
	return scope
}

// work finds the first of the controllers that keeps count for the Scope. Under v1 a site chooses which ones do.
func (g Group) work(controllers ...string) (place, error) {
	scope := g.Scope()
	if scope == Node {
		return place{}, fmt.Errorf("no cgroup belongs to this work")
	}
	index := slices.IndexFunc(controllers, func(controller string) bool { return g.place(controller).scope == scope })
	if index < 0 {
		return place{}, fmt.Errorf("the %s has no %s cgroup", scope, controllers[0])
	}
	return g.place(controllers[index]), nil
}

// Folders maps each controller to this process's folder, for diagnostics. That of cgroup v2 has the name "".
func (g Group) Folders() map[string]string {
	folders := make(map[string]string, len(g.places))
	for controller, p := range g.places {
		folders[controller] = p.leaf
	}
	return folders
}

func exists(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return err == nil
}
