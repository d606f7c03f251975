package fleet

import (
	"crypto/ed25519"
	"crypto/rand"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
)

// A jobKey is the key that a job's agents accept.
type jobKey struct {
	ssh.Signer
	seed []byte
}

func newSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

func signer(seed []byte) ssh.Signer {
	key, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed)) // it fails only for other types of key
	return jobKey{key, seed}
}

// Roster is what another agent needs to dial this node's, published or not. The node must have answered, and not
// through sshd.
func (n *Node) Roster() remote.Roster {
	return remote.Roster{Run: n.Run, Key: n.key.(jobKey).seed, Members: []remote.Member{{Node: n.Node, Endpoint: n.endpoint}}}
}
