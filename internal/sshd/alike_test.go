package sshd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/hosts"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// checkAgainstSSH compares each host's configuration with the one that ssh gives for that very host.
func checkAgainstSSH(t *testing.T, file, list string) {
	t.Helper()
	all, _ := hosts.Parse(list)
	d := &Dialer{ConfigFile: file}
	for _, host := range all {
		got, err := d.resolve(t.Context(), host)
		want, _, wantErr := d.ask(t.Context(), host)
		delete(got, "controlpath")
		if delete(want, "controlpath"); !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("%s got %v, %v\nwant %v, %v", host, got, err, want, wantErr)
		}
	}
}

func TestSharedConfigurationsAreThoseOfSSH(t *testing.T) {
	dir := t.TempDir()
	inner := write(t, filepath.Join(dir, "inner file"), "Host n2\nPort 7\n")
	for _, content := range []string{
		"", "Host n*\nHostName n1", "Host n*\nHostName N1", "Host n*\nHostName real", "HostName %h.org", "Host * !n2\nUser u",
		"host=\"n2\"\r\nUser u\r", "Host 'n'2\nUser u", "Host n[12]\nUser u", "Host n?\nUser u", "Host 10.0.0.2\nUser u",
		"Match host N2,x\nUser u", "Match !originalhost n2\nUser u", "Match user me\nPort 7", "Match final host n2\nUser u",
		"Match exec \"test %h = n2\"\nUser u", "UserKnownHostsFile /%C", "IdentityAgent /%h", "ControlPath /%h\nIdentityFile /%h",
		"Host n2\nInclude \"" + inner + "\"", "Host *2\nInclude \"" + inner + "\"", "Host n1\nHostName x\nMatch final host x\nPort 7",
	} {
		t.Log(content)
		checkAgainstSSH(t, write(t, filepath.Join(dir, "config"), content+"\n"), "n1 n2 m2 N3 me@n3 10.0.0.1 10.0.0.2 0x7f.1")
	}
}

func TestAlikeHostsShareOneProcess(t *testing.T) {
	dir := t.TempDir()
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "ssh"), fmt.Sprintf("#!/bin/sh\necho >>%s/runs\nexec %s \"$@\"\n", dir, ssh))
	t.Setenv("PATH", dir)
	d := &Dialer{ConfigFile: write(t, filepath.Join(dir, "config"), "Host gpu*\nProxyJump gate\nControlPath /%C\nMatch final all\nUser me\n")}
	all, _ := hosts.Parse("n[1-9],gpu[1-9]")
	for _, host := range all {
		c, err := d.resolve(t.Context(), host)
		if err != nil || c.get("hostname") != host.Name || (c.get("proxyjump") == "gate") != strings.HasPrefix(host.Name, "gpu") {
			t.Errorf("%s got %v, %v", host, c, err)
		}
	}
	if runs, _ := os.ReadFile(filepath.Join(dir, "runs")); len(runs) != 2 {
		t.Errorf("ssh ran %d times for two kinds of host", len(runs))
	}
}

func FuzzPatterns(f *testing.F) {
	f.Add("Host n? !n3\n  Port 7\nMatch host=\"N2\"\n  User u\n")
	f.Fuzz(func(t *testing.T, content string) {
		// ssh would run these, look names up, or read other files.
		if lower := strings.ToLower(strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(content)); strings.Contains(lower, "exec") ||
			strings.Contains(lower, "canonical") || strings.Contains(lower, "include") {
			t.Skip()
		}
		checkAgainstSSH(t, write(t, filepath.Join(t.TempDir(), "config"), content), "n1 n2 n3")
	})
}
