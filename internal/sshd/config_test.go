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

func TestABadConfigurationIsQuotedWithoutDebugLines(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "config"), "Colour blue\n")
	_, err := (&Dialer{ConfigFile: file}).resolve(t.Context(), hosts.Host{Name: "alias"})
	if !IsFinal(err) || !strings.HasPrefix(err.Error(), "read the SSH configuration: "+file+": line 1") || strings.Contains(err.Error(), "debug") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAllowedKeyExchangesAreOffered(t *testing.T) {
	for allowed, first := range map[string]string{
		"curve25519-sha256,ecdh-sha2-nistp256": "ecdh-sha2-nistp256", "curve25519-sha256": "curve25519-sha256",
		"ecdh-sha2-nistp256,mlkem768x25519-sha256": "mlkem768x25519-sha256",
	} {
		if got := (config{"kexalgorithms": {allowed}}).keyExchanges(); got[0] != first {
			t.Errorf("%s gave %v", allowed, got)
		}
	}
}
