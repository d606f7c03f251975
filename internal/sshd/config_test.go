package sshd

import (
	"os"
	"path/filepath"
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
