package sshd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/berth-hpc/berth/internal/hosts"
)

const keyAgentTime = 5 * time.Second

// signers lists the keys to offer, the likeliest first, because sshd allows six tries. The advice is for when
// none is accepted.
func (d *Dialer) signers(host hosts.Host, c config, pinned bool) (signers []ssh.Signer, advice string) {
	advice = "name a key with --ssh-key or add it to ssh-agent; for a job's nodes, run 'berth-nodes authorize'"
	paths := slices.Clone(host.Keys)
	if pinned {
		paths = append(paths, d.OwnKey)
	}
	paths = append(paths, c.identityFiles()...)
	held := d.agentKeys(c)
	for _, path := range paths {
		path = ExpandHome(path)
		found, err := d.keyFiles.get(path, func() ([]ssh.Signer, error) { return readKey(path) })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			// The agent may hold a key that is locked here.
			if index := slices.IndexFunc(held, signsFor(publicHalf(path, err))); index >= 0 {
				found = held[index : index+1]
			} else {
				advice = fmt.Sprintf("%s was not tried (%v); unlock a key with ssh-add", path, err)
			}
		}
		signers = append(signers, found...)
	}
	if c.get("identitiesonly") != "yes" {
		signers = append(signers, held...)
	}
	var unique []ssh.Signer
	for _, signer := range signers {
		if !slices.ContainsFunc(unique, signsFor(signer.PublicKey())) {
			unique = append(unique, signer)
		}
	}
	return unique, advice
}

func signsFor(key ssh.PublicKey) func(ssh.Signer) bool {
	return func(signer ssh.Signer) bool {
		return key != nil && bytes.Equal(signer.PublicKey().Marshal(), key.Marshal())
	}
}

// publicHalf identifies a key file that could not be used, or returns nil.
func publicHalf(path string, failure error) ssh.PublicKey {
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](failure); ok && locked.PublicKey != nil {
		return locked.PublicKey
	}
	return cmp.Or(readPublic(path), readPublic(path+".pub"))
}

func readPublic(path string) ssh.PublicKey {
	content, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(content)
	return key
}

// readKey returns a key, after its certificate if it has one.
func readKey(path string) ([]ssh.Signer, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, refusal{err}
	}
	signer, err := ssh.ParsePrivateKey(content)
	if err != nil {
		return nil, refusal{err}
	}
	if certificate, ok := readPublic(path + "-cert.pub").(*ssh.Certificate); ok {
		if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
			return []ssh.Signer{certified, signer}, nil
		}
	}
	return []ssh.Signer{signer}, nil
}

// agentKeys returns none if ssh-agent is gone, as it is in a job that inherited a login node's socket.
func (d *Dialer) agentKeys(c config) []ssh.Signer {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if named := c.get("identityagent"); c["identityagent"] != nil && named != "SSH_AUTH_SOCK" {
		socket = ExpandHome(os.ExpandEnv(c.expand(named)))
	}
	signers, _ := d.keyAgents.get(socket, func() ([]ssh.Signer, error) {
		conn, err := new(net.Dialer).DialContext(context.Background(), "unix", socket)
		if err != nil {
			return nil, refusal{err}
		}
		defer time.AfterFunc(keyAgentTime, func() { conn.Close() }).Stop()
		signers, _ := agent.NewClient(conn).Signers()
		return signers, nil
	})
	return signers
}
