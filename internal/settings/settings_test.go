package settings

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth-hpc/berth/internal/exit"
)

const sample = `registry = "/top"
threads-per-core = 2
no-dashboard = true
memory = 2e9
srun-arg = ["--a", 3]
resources = { disk = 1.5, "a.b" = 2 }

[cluster.lab]
registry = "/lab"
`

func parse(content string) (Files, error) {
	files := Files{}
	return files, files.read(strings.NewReader(content), "config.toml")
}

func TestValuesAreWhatAFlagTakes(t *testing.T) {
	files, err := parse(sample)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string][]string{
		"registry": {"/lab"}, "threads-per-core": {"2"}, "no-dashboard": {"true"}, "srun-arg": {"--a", "3"},
		"resources": {`{"a.b":2,"disk":1.5}`}, "iface": nil, "memory": {"2000000000"},
	} {
		if got := files.Lookup("LAB", key).Items; !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := parse(sample)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, content := range map[string]string{
		"CRLF":        strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":         "\ufeff" + sample,
		"UTF-16":      utf16,
		"comments":    strings.ReplaceAll(sample, "\n", " # why\n\n\t"),
		"no last EOL": strings.TrimSpace(sample),
		"spelling":    strings.NewReplacer("threads-per-core", "Threads_Per_Core", "[cluster", "[Cluster").Replace(sample),
	} {
		got, err := parse(content)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	const depth = 15000
	for _, c := range []struct{ content, want string }{
		{"registr = 'x'", "unknown key \"registr\"\nhint: did you mean registry?"},
		{"BERTH_SPILL_DIR = 'x'", "did you mean spill-dir?"},
		{"--iface = 'x'", "did you mean iface?"},
		{"timeout = 5", "not every flag is a setting"},
		{"[tiger]\niface = 'a'", "[cluster.NAME]"},
		{"[clusters.tiger]", "[cluster.NAME]"},
		{"[cluster.tiger.edu]", "dots in quotes"},
		{"iface = ib0", `write key = "text"`},
		{"iface = “ib0”", "plain quotes"},
		{"[cluster.a]\n[Cluster.a]", "used twice"},
		{"[cluster.lab]\nnope = 1", `[cluster.lab]: unknown key "nope"`},
		{"cluster = 'lab'", "--cluster"},
		{"[cluster]\nregistry = 'x'", "[cluster.NAME]"},
		{"[cluster.a]\n[cluster.A]", "used twice"},
		{"[cluster.'']", "empty"},
		{"iface = 'a'\nIface = 'b'", "set twice"},
		{"iface = ['a']", "one string"},
		{"srun-arg = [['a']]", "each element"},
		{"\n\nregistry = /x", "line 3"},
		{"labels = { ray.io = 'x' }", "in quotes"},
		{strings.Repeat("#", maxFileBytes+1), "larger than"},
		{"resources = " + strings.Repeat("[", depth) + strings.Repeat("]", depth), "nested"},
		{"resources = " + strings.Repeat("{a=", depth) + "1" + strings.Repeat("}", depth), "nested"},
		{"resources" + strings.Repeat(".a", depth) + " = 1", `the value of "a"`},
		{"[resources" + strings.Repeat(".a", depth) + "]", `the value of "a"`},
	} {
		if _, err := parse(c.content); err == nil || !strings.Contains(exit.Describe(err), c.want) {
			t.Errorf("%.40q: got %.200v, want %q", c.content, err, c.want)
		}
	}
}

func TestAnyProfileBeatsAnyTopAndTheUserBeatsTheSite(t *testing.T) {
	dir := t.TempDir()
	user, site := filepath.Join(dir, "user"), filepath.Join(dir, "site")
	for path, content := range map[string]string{
		user: "registry = 'user'\niface = 'user'\n[cluster.a]\nwrap = 'user a'",
		site: "iface = 'site'\nsetup = 'site'\n[cluster.a]\nregistry = 'site a'\nwrap = 'site a'",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files, err := Load(filepath.Join(dir, "missing"), filepath.Join(user, "below a file"), user, site)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"registry": "site a", "iface": "user", "wrap": "user a", "setup": "site"} {
		if got := files.Lookup("a", key); got.Items[0] != want {
			t.Errorf("%s is %v, want %q", key, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, content string) {
		files, _ := parse(content)
		for _, section := range files {
			for key, value := range section {
				if !IsKey(key) || keys[key] != list && len(value.Items) != 1 {
					t.Errorf("accepted %s = %q", key, value.Items)
				}
			}
		}
	})
}
