package sshd

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// hostKey returns a key, and its form in known_hosts.
func hostKey(seed byte) (ssh.PublicKey, string) {
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed)).Public())
	return key, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// judge is the verdict on a key of the host n1.
func judge(d *Dialer, file string, key ssh.PublicKey) error {
	check, err := d.hostKeyCheck(config{"hostname": {"n1"}, "port": {"22"}, "userknownhostsfile": {file}, "hashknownhosts": {"yes"}})
	if err != nil {
		return err
	}
	return check.verify("", nil, key)
}

func TestKnownHostsAsUsersWriteThem(t *testing.T) {
	key, text := hostKey(1)
	_, other := hostKey(2)
	for content, want := range map[string]string{
		"n1 " + text + " added by me last week\r\n":          "<nil>",
		"damaged\n|1|x " + other + "\n\n# note\nn* " + text:  "<nil>",
		strings.Repeat("x", 1<<17) + "\nn1 " + text:          "<nil>",
		"n1 " + other + " added by me last week":             "has changed",
		"n1 " + text + "\n@revoked * " + text + " it leaked": "is refused",
		"damaged\n": "unknown host key",
	} {
		got := judge(&Dialer{}, write(t, filepath.Join(t.TempDir(), "known"), content), key)
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%.200q gave %v, want %s", content, got, want)
		}
	}
}

func TestAnAcceptedKeyIsRecordedOnceAndMayNotChange(t *testing.T) {
	key, _ := hostKey(1)
	other, _ := hostKey(2)
	d, file := &Dialer{AcceptNew: true}, filepath.Join(t.TempDir(), "known")
	if got := fmt.Sprint(judge(d, file, key), judge(d, file, key), judge(d, file, other)); !strings.HasPrefix(got, "<nil> <nil> the host key has changed") {
		t.Errorf("got %s", got)
	}
	content, _ := os.ReadFile(file)
	err := exec.CommandContext(t.Context(), "ssh-keygen", "-f", file, "-F", "n1").Run()
	if err != nil || strings.Count(string(content), "\n") != 1 || !strings.HasPrefix(string(content), "|1|") {
		t.Errorf("recorded %q, in which ssh-keygen's search gave %v", content, err)
	}
}

func FuzzKnownHosts(f *testing.F) {
	key, text := hostKey(1)
	_, other := hostKey(2)
	f.Add("@cert-authority *.org " + other + "\n|1|YQ==|Yg== " + other + "\n[n1]:2,!n? " + other + " note")
	f.Fuzz(func(t *testing.T, content string) {
		file := write(t, filepath.Join(t.TempDir(), "known"), content+"\nn1 "+text)
		if err := judge(&Dialer{}, file, key); err != nil && !strings.Contains(content, "@revoked") {
			t.Errorf("other lines hid the host's key: %v", err)
		}
	})
}
