package dump

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth-hpc/berth/internal/dump/collect"
)

// autoBytes keeps an archive that nobody asked for near 20 MB, which issue trackers accept.
const autoBytes = 200 << 20

// TimeLimit is the [Dump.Occasion] that is also a cause.
const TimeLimit = "the job reached its time limit"

// ClusterFailed begins a [Dump.Occasion] in which the program's own errors are only a consequence.
const ClusterFailed = "the Ray cluster failed: "

// A When says after which ends of a program a dump is saved.
type When string

// The values of --dump.
const (
	OnFailure When = "auto"
	Always    When = "always"
	Never     When = "never"
)

// ParseWhen reads --dump.
func ParseWhen(word string) (When, error) {
	if when := When(strings.ToLower(word)); slices.Contains([]When{OnFailure, Always, Never}, when) {
		return when, nil
	}
	return "", errors.New("choose auto, always or never")
}

// oneAtATime is for programs that share a cluster and fail together, whose dumps would want the same name.
var oneAtATime sync.Mutex

// SaveUnasked saves a dump of bounded size beside the job's output, or else in the caller's folder.
func (d Dump) SaveUnasked(ctx context.Context) (path string, result Result, err error) {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	d.Contents = collect.Contents{MaxFileBytes: DefaultMaxFileBytes, MaxBytes: autoBytes}
	dir := d.Caller.Dir
	if info, err := os.Stat(d.JobLog); err == nil && info.Mode().IsRegular() {
		dir = filepath.Dir(d.JobLog)
	}
	var draft *Draft
	for _, dir := range []string{dir, d.Caller.Dir} {
		path = FreeName(dir, d.Nodes[0].Run)
		if draft, err = NewDraft(path, false); !errors.Is(err, fs.ErrPermission) {
			break
		}
	}
	if err != nil {
		return "", result, err
	}
	defer draft.Discard()
	result, err = draft.Save(ctx, d)
	return path, result, err
}
