package transfer

import (
	"context"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/pkg/sftp"

	"github.com/berth-hpc/berth/internal/fleet"
)

// tidyTime is how long an interrupted copy keeps its session, to remove its temporary files.
const tidyTime = 2 * time.Second

func withSFTP[T any](ctx context.Context, node *fleet.Node, work func(host) (T, error)) (result T, err error) {
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(tidyTime, end) })()
	client, err := fleet.OpenSFTP(lasting, node, sftp.UseConcurrentWrites(true), sftp.UseFstat(true))
	if err == nil {
		result, err = work(host{client, map[[2]string]bool{}})
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// host is the filesystem of a node that is reached through sshd. It serves one copy.
type host struct {
	*sftp.Client
	// shares remembers whether a folder there is a folder here.
	shares map[[2]string]bool
}

func (h host) Names(folder string) ([]string, error) {
	infos, err := h.ReadDir(folder)
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.Name()
	}
	return names, err
}

func (h host) OpenFile(path string) (readableFile, error) { return h.Open(path) }

func (h host) CreateFile(path string) (writableFile, error) {
	return h.Client.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
}

// SetTime leaves a link alone: SFTP would follow it.
func (h host) SetTime(path string, e Entry) error {
	if e.Mode.Type() == fs.ModeSymlink {
		return nil
	}
	return h.Chtimes(path, e.ModTime, e.ModTime)
}

func (host) originOf(string) origin { return origin{} }
func (host) isLocal(string) bool    { return false }

// isOrigin has no inode numbers to go by, so it makes a file beside the destination and looks for it beside the source.
func (h host) isOrigin(realPath string, of origin) bool {
	if path.Base(realPath) != path.Base(of.path) {
		return false
	}
	there, here := path.Dir(realPath), path.Dir(of.path)
	shared, known := h.shares[[2]string{there, here}]
	if known {
		return shared
	}
	name := temporaryName()
	if marker, err := h.CreateFile(path.Join(there, name)); err == nil {
		marker.Close()
		_, err = os.Lstat(path.Join(here, name))
		shared = err == nil
		_ = h.Remove(path.Join(there, name))
	}
	h.shares[[2]string{there, here}] = shared
	return shared
}

// writers is high because each step of each file is a round trip.
func (host) writers() int { return 32 }
