// Package scripts tests the ways to install berth, and that its manual is true.
package scripts

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-hpc/berth/internal/testcluster"
)

const module = "github.com/berth-hpc/berth"

// shell runs bash in the checkout with these operands, and returns its stdout.
func shell(t *testing.T, script string, operands ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "test"}, operands...)...)
	var stderr strings.Builder
	command.Dir, command.Stderr = "..", &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, stdout, &stderr)
	}
	return string(stdout)
}

func TestTheReferenceIsCurrent(t *testing.T) {
	generated := shell(t, `scripts/build "$1" && scripts/reference "$1"`, t.TempDir())
	if diff := cmp.Diff(shell(t, "cat docs/reference.md"), generated); diff != "" {
		t.Errorf("docs/reference.md is out of date; run scripts/reference\n%s", diff)
	}
}

// installed is the start of a script that sees the berth in bin and no other.
func installed(bin string) string { return `PATH=$PWD/` + bin + `:${PATH#*:}; ` }

func runsTheMainJob(t *testing.T, user *testcluster.User, bin, version string) {
	t.Helper()
	programs, _ := os.ReadDir("../cmd")
	for _, program := range programs {
		user.Run(installed(bin) + program.Name() + " --version").OK().Says(program.Name() + " version " + version + "\n")
	}
	user.Copy("examples/hello.py")
	user.Submit("-w n01,n02 -c2 --mem=1500M", installed(bin)+"berth-ray run --no-dashboard -- python hello.py").Wait().OK().
		Says("hello from n01", "hello from n02")
}

func TestInstallingFromACloneWithNoCCompiler(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	// Go leaves cgo out when it finds no compiler, so the PATH holds only what the scripts call.
	printed := shell(t, `for tool in go bash cat dirname grep mkdir mktemp mv realpath rm tar xargs; do ln -s "$(command -v $tool)" "$2"; done
		env -u CC -u CGO_ENABLED PATH="$2" BERTH_VERSION=1.0 scripts/install "$1" 2>&1`, alice.Path("a prefix"), t.TempDir())
	if !strings.Contains(printed, "without a C compiler") || !strings.Contains(printed, "Installed berth 1.0") {
		t.Errorf("the script printed:\n%s", printed)
	}
	runsTheMainJob(t, alice, "'a prefix'/bin", "1.0")
	// With a library path there might be a driver, so its absence is not the reason given.
	alice.Submit("--gpus=1 --mem=2G", installed("'a prefix'/bin")+"LD_LIBRARY_PATH=/opt berth-usage show && berth-ray resources --json").Wait().OK().
		Says("built without a C compiler", `"GPU": 1`)
}

func TestInstallingWhereOnlyRootMayWriteSaysSo(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	alice.Copy("install")
	alice.Run("bash install /usr/local").Exits(2).Says("cannot write to /usr/local", "~/.local")
}

// publish puts the checkout into a module proxy that is a folder.
func publish(t *testing.T, version string) (proxy string) {
	t.Helper()
	proxy = t.TempDir()
	stem := filepath.Join(proxy, module, "@v", version)
	shell(t, `mkdir -p "${1%/*}" && cp go.mod "$1.mod" && echo "{\"Version\": \"$2\"}" >"$1.info" && echo "$2" >"${1%/*}/list"`, stem, version)
	file, err := os.Create(stem + ".zip")
	if err != nil {
		t.Fatal(err)
	}
	archive := zip.NewWriter(file)
	for name := range strings.SplitSeq(shell(t, "git ls-files -z --cached --others --exclude-standard"), "\x00") {
		content, err := os.ReadFile(filepath.Join("..", name))
		if name == "" || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		entry, createErr := archive.Create(module + "@" + version + "/" + name)
		if err := errors.Join(err, createErr); err != nil {
			t.Fatal(err)
		}
		_, _ = entry.Write(content) // Close repeats a failure
	}
	if err := errors.Join(archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return proxy
}

func TestGoInstall(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	// The other modules come from this machine's own cache, which is a proxy too. -trimpath reuses their builds.
	shell(t, `go list -m all >/dev/null
		export GOPROXY=file://$2,file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$3 GOSUMDB=off GOBIN=$1
		cd "$2" && GOFLAGS='-modcacherw -trimpath' go install -ldflags=-extldflags=-Wl,-z,lazy `+module+`/cmd/...@latest`,
		alice.Path("bin"), publish(t, "v0.1.0"), t.TempDir())
	runsTheMainJob(t, alice, "bin", "v0.1.0")
	alice.Run("echo {} | bin/berth-agent gpu").OK().Omits("C compiler")
	alice.Submit("", `mkdir mixed && cp bin/berth-nodes "$(command -v berth-agent)" mixed/ && mixed/berth-nodes exec -- true`).Wait().Exits(125).
		Says("but this command is berth v0.1.0")
}

func TestAReleaseArchive(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	shell(t, `BERTH_VERSION=v2.0 scripts/release --native "$1"`, alice.Path("dist"))
	alice.Run(`(cd dist && sha256sum -c SHA256SUMS) && tar -xzf dist/berth-v2.0-linux-*.tar.gz && mv berth-v2.0-linux-* moved &&
		cd moved && sha256sum --quiet -c SHA256SUMS && cat share/modulefiles/berth/2.0.lua share/man/man1/berth-dump.1 share/doc/berth/docs/install.md`).
		OK().Says(`prepend_path("PATH"`, `prepend_path("MANPATH"`, ".TH", "--session-dir")
	complete := func(words string) testcluster.Result {
		return alice.Run(`. moved/share/bash-completion/completions/berth-ray; COMP_WORDS=(berth-ray ` + words + `)
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _berth_ray; echo "[${COMPREPLY[*]}]"`).OK()
	}
	complete("ru").Says("[run]")
	complete("run --num-c").Says("[--num-cpus]")
	complete("run -- python --num-c").Says("[]")
	runsTheMainJob(t, alice, "moved/bin", "v2.0")
}
