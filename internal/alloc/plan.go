package alloc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/exit"
)

const (
	planFile = "plan.json"
	// lockTime bounds the wait for another command's turn.
	lockTime = 5 * time.Second
	// keptFor is how long the logs of an allocation that ended by itself stay.
	keptFor = 7 * 24 * time.Hour
)

// A plan is what the last "up" asked for. A job that starts and finds none ends at once.
type plan struct {
	MinNodes int `json:"min_nodes"`
	MaxNodes int `json:"max_nodes"`
	// IdleTimeout is 0 if nodes are never given back.
	IdleTimeout time.Duration `json:"idle_timeout_ns"`
	EndWhenIdle bool          `json:"end_when_idle"`
	Options     []string      `json:"options"`
	// Stamp differs for each "up", which tells the keeper to grow again.
	Stamp string `json:"stamp"`
}

func (a *allocation) root() string {
	return filepath.Join(filepath.Dir(string(a.folder)), "allocations")
}

func (a *allocation) dirPrefix() string { return url.PathEscape(a.cluster) + "," }

// dir holds the plan and the jobs' logs.
func (a *allocation) dir() string { return filepath.Join(a.root(), a.dirPrefix()+a.name) }

func (a *allocation) readPlan() (p plan, err error) {
	_, _ = os.ReadDir(a.dir()) // a listing refreshes the names that a network filesystem has cached
	path := filepath.Join(a.dir(), planFile)
	content, err := os.ReadFile(path)
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(content, &p); err != nil || p.MinNodes < 1 || p.MaxNodes < p.MinNodes {
		return plan{}, errors.Join(fmt.Errorf("%s is damaged", path), err)
	}
	return p, nil
}

func (a *allocation) writePlan(p plan) error {
	content, err := json.MarshalIndent(p, "", "  ")
	if err == nil {
		err = os.MkdirAll(a.dir(), 0o700)
	}
	if err == nil {
		err = renameio.WriteFile(filepath.Join(a.dir(), planFile), content, 0o600, renameio.WithTempDir(a.dir()))
	}
	if err != nil {
		_ = os.Remove(a.dir()) // if it is empty
		return exit.Hint(fmt.Errorf("cannot write the allocation's plan: %w", err),
			"set BERTH_STATE_DIR to a writable folder that the cluster's nodes share")
	}
	return nil
}

func (a *allocation) removePlan() { _ = os.Remove(filepath.Join(a.dir(), planFile)) }

// takeTurn spares the scheduler a needless job when two commands run at once. Slots make that safe where locks
// are not shared between machines, so it is no error to go without.
func (a *allocation) takeTurn(ctx context.Context) (release func()) {
	_ = os.MkdirAll(a.root(), 0o700)
	lock := flock.New(filepath.Join(a.root(), "lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	ctx, cancel := context.WithTimeout(ctx, lockTime)
	defer cancel()
	_, _ = lock.TryLockContext(ctx, 10*time.Millisecond)
	return func() { _ = lock.Close() }
}

// sweepFolders removes the folders of this cluster's allocations that ended long ago.
func (a *allocation) sweepFolders(living map[string][]label.Job) {
	entries, _ := os.ReadDir(a.root())
	for _, entry := range entries {
		name, ours := strings.CutPrefix(entry.Name(), a.dirPrefix())
		if info, err := entry.Info(); ours && living[name] == nil && err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.RemoveAll(filepath.Join(a.root(), entry.Name()))
		}
	}
}

func (a *allocation) removeLogs() {
	entries, _ := os.ReadDir(a.dir())
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			_ = os.Remove(filepath.Join(a.dir(), entry.Name()))
		}
	}
}
