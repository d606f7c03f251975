package sshd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/hosts"
)

func TestTheAliasIsKnownWhereSSHDoesNotPrintIt(t *testing.T) {
	dir := t.TempDir()
	const before92 = "#!/bin/sh\necho 'user me'; echo 'hostname n1.example'; echo 'port 22'\n"
	if err := os.WriteFile(filepath.Join(dir, "ssh"), []byte(before92), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	c, err := new(Dialer).resolve(t.Context(), hosts.Host{Name: "alias"})
	if got := c.expand("connect %n %r@%h:%p"); err != nil || got != "connect alias me@n1.example:22" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTokensInTheNameOfAKey(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte("HostKeyAlias known\nIdentityFile ${KEYS}/$KEYS/%i/%k/%l/%L/%%i\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KEYS", "/keys")
	machine, _ := os.Hostname()
	want := fmt.Sprintf("/keys/$KEYS/%d/known/%s/%s/%%i", os.Getuid(), machine, strings.Split(machine, ".")[0])
	c, err := (&Dialer{ConfigFile: file}).resolve(t.Context(), hosts.Host{Name: "alias"})
	if got := c.identityFiles(); err != nil || !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
}
