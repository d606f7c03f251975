package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for list, want := range map[string]string{
		"[10.0.0.1],me@[10.0.0.2]:2": "[10.0.0.1 me@10.0.0.2:2]", // as "ssh -G" writes a ProxyJump
		"a, b":                       "[a b]",
		"me@n[01,03]:2222,x":         "[me@n01:2222 me@n03:2222 x]",
		"me@corp.org@10.0.0.[1-2]":   "[me@corp.org@10.0.0.1 me@corp.org@10.0.0.2]",
		"::1,[fd00::2],me@[::1]:22":  "[::1 fd00::2 me@[::1]:22]",
		"fe80::1%eth0 n[1-2].org:22": "[fe80::1%eth0 n1.org:22 n2.org:22]",
	} {
		if got, err := Parse(list); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gave %v, %v; want %s", list, got, err, want)
		}
	}
	for _, bad := range []string{"n[3-1]", "n[1", "a:0", "a:99999", "a:", "@a", "me@", ":22", "-oProxyCommand=x", "a;b", "$(x)@a", "::g", "../a", "::1%$x"} {
		if _, err := Parse("good," + bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("%q gave %v, which does not quote it", bad, err)
		}
	}
}

func TestUniqueAndLabels(t *testing.T) {
	all, _ := Parse("a,b:1,A,b:2,a")
	all = Unique(all)
	if got := Labels(all); !slices.Equal(got, []string{"a", "b:1", "b:2"}) || all[0].Slots != 3 {
		t.Errorf("got %v with %d slots on a", got, all[0].Slots)
	}
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHostfile(t *testing.T) {
	want := []Host{{Name: "a", Slots: 4}, {Name: "b"}}
	for _, content := range []string{
		"a slots=4\nb\n", "\ufeffa slots=4\r\nb", "a slots=4\rb\r", "# hosts\n\n  a\tSlots = 4 max_slots=8 # big\n\nb#small\n",
		"a\u00a0slots=4\nb", "\xff\xfea\x00 \x00s\x00l\x00o\x00t\x00s\x00=\x004\x00\n\x00b\x00",
	} {
		if got, err := ReadHostfile(write(t, content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %#v, %v", content, got, err)
		}
	}
	for content, message := range map[string]string{
		"a\nb slots=0": `line 2: "slots=0"`, "a cpu=2": `"cpu=2"`, "slots=2": "no host", "a 4": "slots=4", "# none": "no hosts",
		"a\n\nb[": `line 3: bad hostlist "b["`, strings.Repeat("#", MaxFileBytes+1): "larger than",
		strings.Repeat("n[1-60000]\n", 100): "more than",
	} {
		if _, err := ReadHostfile(write(t, content)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%.40q gave %v, want %s", content, err, message)
		}
	}
}

const rayFile = `cluster_name: mine
provider:
  type: local
  head_ip: 10.0.0.1
  external_head_ip: gate
  worker_ips: [10.0.0.2]
auth: {ssh_user: ubuntu, ssh_private_key: ~/key}
docker: {image: ray, container_name: box}
`

func TestRayConfig(t *testing.T) {
	want := []Host{
		{Name: "gate", User: "ubuntu", Keys: []string{"~/key"}, Container: "box"},
		{Name: "10.0.0.2", User: "ubuntu", Keys: []string{"~/key"}, Container: "box"},
	}
	for _, content := range []string{rayFile, "\ufeff" + strings.ReplaceAll(rayFile, "\n", "\r\n")} {
		if got, err := ReadRayConfig(write(t, content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v", got, err)
		}
	}
	for content, message := range map[string]string{
		"provider: {type: aws}": "head_ip is missing", "a: b\nprovider: [": "line 2",
		"provider: {head_ip: a}\nauth: {ssh_user: -x}": `"-x"`,
	} {
		if _, err := ReadRayConfig(write(t, content)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q gave %v, want %s", content, err, message)
		}
	}
}

// checkRereadable holds for whatever a parser accepts.
func checkRereadable(t *testing.T, found []Host) {
	t.Helper()
	for _, host := range found[:min(len(found), 5)] {
		again, err := Parse(host.String())
		if err != nil || len(again) != 1 || again[0].String() != host.String() || strings.ContainsAny(host.String(), " /;$'`") {
			t.Fatalf("%#v reads back as %#v, %v", host, again, err)
		}
	}
}

func FuzzHostfile(f *testing.F) {
	f.Add("me@n[1-2]:22 slots=2 # x\r\n[::1]:2\n")
	f.Fuzz(func(t *testing.T, content string) {
		found, _ := parseHostfile(content)
		checkRereadable(t, found)
	})
}

func FuzzRayConfig(f *testing.F) {
	f.Add(rayFile)
	f.Fuzz(func(t *testing.T, content string) {
		found, _ := parseRayConfig(content)
		checkRereadable(t, found)
	})
}
