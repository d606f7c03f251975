package access

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// An edit takes milliseconds. A lock that has been seen unchanged for staleTime was left by a killed process.
	staleTime = 10 * time.Second
	editTime  = time.Minute
	lockPoll  = 20 * time.Millisecond
)

// edit replaces a file's content with change's, in one step. Applying change twice must give what applying it once
// does: the only way to succeed is to read a file that needs no change.
//
// The lock is a folder, because the filesystems that hold homes often let flock succeed on every node at once.
func edit(ctx context.Context, path string, change func(content []byte) []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	ctx, cancel := context.WithTimeoutCause(ctx, editTime, fmt.Errorf("others kept changing %s for %v", path, editTime))
	defer cancel()
	for ctx.Err() == nil {
		if content, err := read(path); err != nil || bytes.Equal(content, change(content)) {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		unlock, err := lock(ctx, path+".berth-lock")
		if err != nil {
			return err
		}
		err = replace(path, change)
		if unlock(); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func replace(path string, change func([]byte) []byte) error {
	before, err := read(path)
	if err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // there is nothing more to try
	if _, err := draft.Write(change(before)); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	// Other programs take no lock, and this process may have been suspended for longer than its own lasts.
	if now, err := read(path); err != nil || !bytes.Equal(now, before) {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

// lock judges a lock's age by this machine's clock alone.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	var seen fs.FileInfo
	var since time.Time
	for {
		if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
			return func() { _ = os.Remove(path) }, err
		}
		if held, err := os.Stat(path); err != nil || seen == nil || !held.ModTime().Equal(seen.ModTime()) || !os.SameFile(held, seen) {
			seen, since = held, time.Now()
		} else if time.Since(since) > staleTime {
			_ = os.Remove(path)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(rand.N(lockPoll)):
		}
	}
}
