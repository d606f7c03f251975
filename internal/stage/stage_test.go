package stage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/transfer"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// write makes files, or links where the content begins with "-> ".
func write(root string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(os.Symlink(target, path))
		} else {
			check(os.WriteFile(path, []byte(content), 0o755))
		}
	}
}

const packages = "lib/python3.12/site-packages"

// project is a venv that is also the user's folder, reached through a link, on a conda installation.
func project(t *testing.T, config string) (string, Layout) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	write(dir, map[string]string{
		"alias": "-> .", "conda/bin/python3.12": "", "conda/bin/conda": "", "conda/lib/libz.so": "", "conda/envs/other/file": "",
		"conda/lib/python3.12/os.py": "", "conda/" + packages + "/unused.py": "",
		"venv/pyvenv.cfg": config, "venv/bin/python": "-> " + dir + "/alias/conda/bin/python3.12", "venv/lib64": "-> lib",
		"venv/" + packages + "/module.py": "one", "venv/" + packages + "/outside": "-> ../../../../elsewhere",
		"venv/" + packages + "/big/tests/test_it.py": "", "venv/" + packages + "/big/tests/__pycache__/test_it.pyc": "",
		"venv/" + packages + "/big/include/big.h": "", "venv/" + packages + "/big/test/client.py": "", "conda/lib/python3.12/test/test_os.py": "",
		"venv/src/own.py": "", "venv/job.log": "",
	})
	return dir, must(findLayout(remote.Caller{Env: []string{"PATH=" + dir + "/alias/venv/bin"}, Dir: dir}, []string{"bash"}))
}

func TestWhatIsCopiedAndWhatIsLinked(t *testing.T) {
	dir, layout := project(t, "home = /unused\n")
	const big = packages + "/big/"
	links := map[string]string{}
	for _, e := range must(layout.list(t.Context())).Entries {
		links[e.Path] = e.Link
	}
	for path, want := range map[string]string{
		"env/" + packages + "/module.py": "", "base/lib/python3.12/os.py": "", "base/bin/python3.12": "",
		"env/bin/python": "../../base/bin/python3.12", "env/lib64": "lib", "env/" + packages + "/outside": dir + "/elsewhere",
		"env/src": dir + "/venv/src", "base/envs": dir + "/conda/envs", "base/lib/libz.so": dir + "/conda/lib/libz.so",
		"base/" + packages: dir + "/conda/" + packages, "base/lib/python3.12/test": dir + "/conda/lib/python3.12/test",
		// No folder of a package is a link.
		"env/" + big + "tests": "", "env/" + big + "include": "", "env/" + big + "test/client.py": "",
		"env/" + big + "tests/test_it.py": dir + "/venv/" + big + "tests/test_it.py", "env/" + big + "include/big.h": dir + "/venv/" + big + "include/big.h",
	} {
		if got, listed := links[path]; !listed || got != want {
			t.Errorf("%s: listed %v with link %q, want %q", path, listed, got, want)
		}
	}
	if _, listed := links["env/"+big+"tests/__pycache__"]; listed {
		t.Error("the compiled tests are listed")
	}
}

func TestTheConfigReadsAsPeopleSaveIt(t *testing.T) {
	_, layout := project(t, "\ufeffInclude-System-Site-Packages=True \r\n\r\n# note\r\nhome = /x\r\n")
	if len(layout.Roots) != 2 || layout.Roots[1].Bare {
		t.Fatalf("got %+v", layout)
	}
	if got := withHome("\ufeffHOME=/x\r\nversion = 3\r\n", "/new"); got != "home = /new\nversion = 3\r\n" {
		t.Fatalf("got %q", got)
	}
}

func TestTheDigestShowsEveryChangeAndNothingElse(t *testing.T) {
	dir, layout := project(t, "")
	module := filepath.Join(dir, "venv", packages, "module.py")
	now := func() string { return digest(must(layout.list(t.Context())).Entries) }
	last := now()
	write(dir+"/venv", map[string]string{packages + "/__pycache__/module.pyc": "", "other.log": "", "src/own.py": "edited"})
	if now() != last {
		t.Error("compiled files and the project's own changed the digest")
	}
	time.Sleep(20 * time.Millisecond) // a tick of the kernel's clock
	for _, change := range []func() error{
		func() error { // the same size and time
			modified := must(os.Stat(module)).ModTime()
			return errors.Join(os.WriteFile(module, []byte("two"), 0), os.Chtimes(module, modified, modified))
		},
		func() error { return os.Rename(module, module+"x") },
		func() error { return os.Remove(module + "x") },
		func() error { return os.WriteFile(dir+"/conda/lib/python3.12/os.py", []byte("new"), 0) },
	} {
		check(change())
		if next := now(); next == last {
			t.Error("a change kept the digest")
		} else {
			last = next
		}
	}
	second := time.Unix(1000, 0)
	if coarse := []transfer.Entry{{Changed: second}}; settled(coarse, second.Add(time.Second)) || !settled(coarse, second.Add(time.Minute)) {
		t.Error("times in whole seconds must be trusted only once they are past")
	}
}

func TestOnlySearchPathsAndTheProgramMove(t *testing.T) {
	dir, layout := project(t, "")
	venv, staged := dir+"/alias/venv", Copy{Layout: layout, Path: "/copy"}
	got := staged.Env([]string{
		"PATH=/usr/bin::" + venv + "/bin", "VIRTUAL_ENV=" + venv, "OUT=" + venv, "PYTHONPATH=" + venv + ":" + venv + "/src:" + venv + "/" + packages,
	})
	want := []string{
		"OUT=" + venv, "PATH=/usr/bin::/copy/env/bin", "VIRTUAL_ENV=/copy/env", "PYTHONPATH=" + venv + ":" + venv + "/src:/copy/env/" + packages,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for program, want := range map[string]string{"venv/bin/python": "/copy/env/bin/python", "venv/run.sh": "venv/run.sh", "python": "python"} {
		if got := staged.Command([]string{program, "venv/bin/x"}, dir); !slices.Equal(got, []string{want, "venv/bin/x"}) {
			t.Errorf("%s became %q", program, got)
		}
	}
}

func TestRelocationEditsTheCopyAndNeverTheOriginal(t *testing.T) {
	dir, layout := project(t, "")
	bin, staged := dir+"/alias/venv/bin", Copy{Layout: layout, Path: t.TempDir()}
	moved := staged.Path + "/env/bin"
	write(dir, map[string]string{"script": "#!" + bin + "/python\n", "conda/" + packages + "/a.pth": "../../../../x\n"})
	write(staged.Path, map[string]string{"env/bin/linked": "-> " + dir + "/script", "base/" + packages: "-> " + dir + "/conda/" + packages})
	cases := map[string][2]string{
		"bin/plain":         {"#!" + bin + "/python3 -E\nprint('" + bin + "/python')", "#!" + moved + "/python3 -E\nprint('" + bin + "/python')"},
		"bin/long":          {"#!/bin/sh\n'''exec' \"" + bin + "/python\" \"$0\"\n", "#!/bin/sh\n'''exec' \"" + moved + "/python\" \"$0\"\n"},
		"bin/system":        {"#!/usr/bin/python3\n", "#!/usr/bin/python3\n"},
		"pyvenv.cfg":        {"home = /old\n", "home = " + staged.Path + "/base/bin\n"},
		packages + "/e.pth": {"import x\n../../../../code\r\n../inside\n/abs\n", "import x\n" + dir + "/code\n../inside\n/abs\n"},
	}
	for name, texts := range cases {
		write(staged.Path+"/env", map[string]string{name: texts[0]})
	}
	check(staged.relocate())
	for name, texts := range cases {
		if got := string(must(os.ReadFile(staged.Path + "/env/" + name))); got != texts[1] {
			t.Errorf("%s is %q, want %q", name, got, texts[1])
		}
	}
	if string(must(os.ReadFile(dir+"/script"))) != "#!"+bin+"/python\n" || string(must(os.ReadFile(dir+"/conda/"+packages+"/a.pth"))) != "../../../../x\n" {
		t.Error("the original was edited")
	}
}

func FuzzRelocation(f *testing.F) {
	f.Add("#!/a/bin/python\n")
	f.Add("#!/bin/sh\n'''exec' '/a b/bin/python' \"$0\"\nhome = x\n../../x")
	f.Fuzz(func(t *testing.T, text string) {
		if got := withInterpreter(text, func(bin string) string { return bin }); got != text {
			t.Fatalf("a script whose Python stays became %q", got)
		}
		if once := anchored(text, "/env", "lib"); anchored(once, "/env", "lib") != once {
			t.Fatalf("%q still leads out", once)
		}
		if home, ok := readConfig(withHome(text, "/new"))["home"]; ok && home != "/new" {
			t.Fatalf("home is %q", home)
		}
	})
}

func TestCopiesAreReusedOnlyIntactAndKeptWithinBounds(t *testing.T) {
	usual := usualFolders
	usualFolders = []string{t.TempDir()}
	t.Cleanup(func() { usualFolders = usual })
	elsewhere := t.TempDir()
	write(usualFolders[0], map[string]string{slotPrefix + "notes/file": ""})
	exists := func(s *slot) bool { _, err := os.Stat(s.path); return err == nil }
	sealed := func(name string, age time.Duration) *slot {
		s := must(newSlot(elsewhere))
		write(s.path, map[string]string{"env/file": name})
		check(s.seal(t.Context(), name))
		check(os.Chtimes(filepath.Join(s.path, sealFile), time.Time{}, time.Now().Add(-age)))
		return s
	}
	first, second, third, inUse, killed := sealed("1", time.Hour), sealed("2", 2*time.Hour), sealed("3", 3*time.Hour), sealed("4", 2*keptTime), must(newSlot(elsewhere))
	for _, s := range []*slot{first, second, third, killed} {
		s.lock.Close()
	}
	Sweep()
	if got := fmt.Sprint(exists(first), exists(second), exists(third), exists(inUse), exists(killed)); got != "true true false true false" {
		t.Fatalf("kept: %s", got)
	}

	write(first.path, map[string]string{"env/__pycache__/file.pyc": ""})
	check(os.Remove(second.path + "/env/file"))
	if reuse(t.Context(), usualFolders, "2") != nil || reuse(t.Context(), usualFolders, "other") != nil {
		t.Error("a damaged copy, or that of another environment, was reused")
	}
	if again := reuse(t.Context(), usualFolders, "1"); again == nil || again.path != first.path {
		t.Fatal("an intact copy was not reused")
	} else {
		again.release()
	}
	inUse.lock.Close()
	Sweep()
	if left := must(os.ReadDir(usualFolders[0])); !exists(first) || exists(second) || exists(inUse) || len(left) != 2 {
		t.Errorf("want one copy's link and the user's own folder, got %v", left)
	}
}

func TestPlacesThatDoNotFit(t *testing.T) {
	const gib = 1 << 30
	for want, filesystem := range map[string]unix.Statfs_t{
		"not the node's own": {Type: unix.NFS_SUPER_MAGIC, Bavail: 9, Bsize: gib},
		"noexec":             {Type: unix.XFS_SUPER_MAGIC, Bavail: 9, Bsize: gib, Flags: unix.ST_NOEXEC},
		"only 1.0 GiB free":  {Type: unix.XFS_SUPER_MAGIC, Bavail: 1, Bsize: gib},
		"would need 4.0 GiB": {Type: unix.TMPFS_MAGIC, Bavail: 9, Bsize: gib},
		"<nil>":              {Type: unix.XFS_SUPER_MAGIC, Bavail: 9, Bsize: gib},
	} {
		if got := fmt.Sprint(fits("/tmp", filesystem, gib, 3*gib)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyLibraryFoldersAreTakenForBuildFiles(t *testing.T) {
	for below, want := range map[string]bool{"bin/cmake": true, "lib/cmake/x.cmake": false, "lib64/pkgconfig": false} {
		if (Root{Venv: true}).copies(below) != want {
			t.Errorf("%s is copied: %v", below, !want)
		}
	}
}
