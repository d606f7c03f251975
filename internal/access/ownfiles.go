package access

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/state"
)

// ownKey returns the public half of the key, which it makes if there is none.
func ownKey(ctx context.Context, path string) (string, error) {
	if err := state.MakePrivate(filepath.Dir(path)); err != nil {
		return "", err
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	fresh, err := ssh.MarshalPrivateKey(private, "berth")
	if err != nil {
		return "", err
	}
	var kept []byte
	err = edit(ctx, path, func(content []byte) []byte {
		if kept = content; len(content) == 0 {
			kept = pem.EncodeToMemory(fresh)
		}
		return kept
	})
	if err != nil {
		return "", err
	}
	signer, err := ssh.ParsePrivateKey(kept)
	if err != nil {
		return "", err
	}
	return string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
}

// repin keeps one line for each host, in order, so that any two jobs agree on the result.
func repin(content []byte, pins []string) []byte {
	byHost := map[string]string{}
	for _, line := range append(slices.Collect(strings.Lines(string(content))), pins...) {
		host, _, _ := strings.Cut(line, " ")
		byHost[host] = strings.TrimSpace(line) + "\n"
	}
	return []byte(strings.Join(slices.Sorted(maps.Values(byHost)), ""))
}
