package node

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
)

func folderWith(t *testing.T, files map[string]string) string {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestUVsOptionsReachRaysPython(t *testing.T) {
	const inline = "#!/usr/bin/env uv\r\n# /// script\r\n# ///\r\n"
	dir := folderWith(t, map[string]string{"uv": "#!/bin/sh\necho $* >>calls; echo /its/python", "inline.py": inline, "sub/tool": inline, "train.py": ""})
	s := setting{Part: Part{Caller: remote.Caller{Dir: dir}}, env: []string{"PATH=" + dir}}
	for program, want := range map[string]string{
		"uv run train.py --python 3":                    "uv run python",
		"/bin/uv -q run --extra gpu --frozen -m train":  "/bin/uv run -q --extra gpu --frozen python",
		"uv --project=a run -p 3.12 -- python train.py": "uv run --project=a -p 3.12 python",
		"uv run -m inline.py":                           "uv run python",
		"uv run -p 3.12 --with x inline.py": "sync -p 3.12 --inexact --script inline.py\npython find --script inline.py\n" +
			"uv run --with x --no-project --python /its/python python",
		"uv run --no-dev inline.py": "sync --inexact --script inline.py\npython find --script inline.py\n" +
			"uv run --no-dev --no-project --python /its/python python",
		"uv run --directory=sub --script tool": "sync --directory=sub --inexact --script tool\npython find --directory=sub --script tool\n" +
			"uv run --directory=sub --no-project --python /its/python python",
	} {
		_ = os.Remove(dir + "/calls")
		run, ok := parseUV(strings.Fields(program))
		python, err := s.uvPython(t.Context(), run)
		calls, _ := os.ReadFile(dir + "/calls")
		if got := string(calls) + strings.Join(python, " "); !ok || err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", program, got, err, want)
		}
	}
	for _, program := range []string{"uv pip list", "python run", ""} {
		if _, ok := parseUV(strings.Fields(program)); ok {
			t.Errorf("%q is taken for 'uv run'", program)
		}
	}
}

func TestALookAtAnEnvironmentChangesNothing(t *testing.T) {
	got := withoutChanges(strings.Fields("uv run -U --reinstall-package ray --with x -m train --exact"))
	if want := "uv run --with x --module train"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailureToRunRayShowsNoCredentials(t *testing.T) {
	dir := folderWith(t, map[string]string{"uv": "#!/bin/sh\nexit 1"})
	s := setting{Part: Part{Caller: remote.Caller{Dir: dir}}, env: []string{"PATH=" + dir}}
	_, err := s.findRay(t.Context(), strings.Fields("uv run --index-url https://user:hunter2@index.example/simple train.py"))
	if err == nil || !strings.Contains(err.Error(), "index.example") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseUV(f *testing.F) {
	f.Add("-q run --with x --directory=a -m -- train.py --python")
	f.Fuzz(func(t *testing.T, line string) {
		run, ok := parseUV(append([]string{"uv"}, strings.Split(line, " ")...))
		if !ok || run.target == "" {
			return
		}
		again, _ := parseUV(run.command("run", allBut(), "python"))
		if again.target != "python" || !slices.EqualFunc(again.options, run.options, slices.Equal) {
			t.Fatalf("%+v became %+v", run, again)
		}
	})
}

func TestALaterProgramNeedsTheWorkersPython(t *testing.T) {
	dir := folderWith(t, map[string]string{
		"a/bin/ray": "", "a/bin/python": "", "b/bin/ray": "", "b/bin/python": "", "b/pyvenv.cfg": "", "module/bin/ray": "", "none/bin/uv": "#!/bin/sh\necho berth-prefix $PWD/a; echo DEBUG Command exited >&2",
	})
	if err := os.Symlink("a", dir+"/alias"); err != nil {
		t.Fatal(err)
	}
	path := func(active string) []string {
		return []string{"PATH=" + dir + "/" + active + "/bin:" + dir + "/none/bin"}
	}
	wish := func(active, program string) ray.Wish {
		return ray.Wish{Caller: remote.Caller{Env: path(active), Dir: dir}, Argv: strings.Fields(program)}
	}
	setup := Launched{ProgramEnv: ray.EnvChange{Set: path("module")}}
	for _, c := range []struct {
		first, later ray.Wish
		head         Launched
		want         exit.Code
	}{
		{wish("a", ""), wish("alias", "python x.py"), Launched{}, exit.OK},
		{wish("a", ""), wish("b", "a/bin/python x.py"), Launched{}, exit.OK},
		{wish("a", ""), wish("b", "uv run x.py"), Launched{}, exit.OK},
		{wish("a", ""), wish("none", "hostname"), Launched{}, exit.OK},
		{wish("a", ""), wish("b", "python x.py"), Launched{}, exit.Usage},
		{wish("a", ""), wish("b", "bash x.sh"), Launched{}, exit.Usage},
		{wish("a", ""), wish("a", "b/bin/python x.py"), Launched{}, exit.Usage},
		{wish("a", ""), wish("a", "b/bin/jupyter lab"), Launched{}, exit.Usage},
		{wish("a", "b/bin/jupyter lab"), wish("b", "python x.py"), Launched{}, exit.OK},
		{wish("b", ""), wish("b", "uv run x.py"), Launched{}, exit.Usage},
		{wish("a", ""), wish("a", "python x.py"), setup, exit.OK},
		{wish("a", ""), wish("module", "python x.py"), setup, exit.OK},
		{wish("a", ""), wish("b", "python x.py"), setup, exit.Usage},
		{wish("a", ""), wish("b", "a/bin/python x.py"), setup, exit.Usage},
	} {
		if err := CheckPython(t.Context(), c.first, c.later, c.head); exit.CodeOf(err, exit.Failed) != c.want {
			t.Errorf("%v after %v with %v: %v", c.later, c.first, c.head.ProgramEnv, err)
		}
	}
}
