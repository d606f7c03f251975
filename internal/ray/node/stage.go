package node

import (
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/stage"
)

// stage moves the node's environment to a local copy, which stays until release is called.
func (n *node) stage(a Assignment) (release func(), err error) {
	n.staged, release, err = stage.Prepare(n.call, stage.Request{
		Caller: remote.Caller{Env: n.env, Dir: n.Dir}, Program: n.interpreted(a.Argv), Peers: a.Peers,
		Folder: n.TempDir, Memory: n.Share.MemoryBytes,
	})
	if err != nil {
		return nil, err
	}
	n.env = n.staged.Env(n.env)
	if n.staged.InMemory && n.Share.MemoryBytes > 0 { // Ray must not count on what the copy takes
		n.Share.MemoryBytes -= n.staged.Bytes
		if err := n.resolve(n.call); err != nil {
			release()
			return nil, err
		}
	}
	if n.Head {
		n.send(Event{Notice: n.staged.String()})
	}
	return release, nil
}
