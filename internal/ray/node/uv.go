package node

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// uvValued lists the options of "uv run" that take their value from the next word.
var uvValued = strings.Fields(`
	--extra --no-extra --group --no-group --only-group --env-file --with -w --with-editable --with-requirements
	--package --python-platform --index --default-index --index-url -i --extra-index-url --find-links -f
	--index-strategy --keyring-provider --upgrade-package -P --upgrade-group --resolution --prerelease --fork-strategy
	--exclude-newer --exclude-newer-package --no-sources-package --reinstall-package --link-mode --config-setting -C
	--config-settings-package --no-build-isolation-package --no-build-package --no-binary-package --cache-dir
	--refresh-package --python -p --python-preference --color --allow-insecure-host --directory --project --config-file`)

// uvRunOnly lists the options that "uv sync" lacks.
var uvRunOnly = strings.Fields(`--with -w --with-editable --with-requirements --env-file --no-env-file --isolated --no-sync --no-project --exact`)

// uvProjectOnly lists the options that "uv run" ignores for a script with metadata, and that "uv sync" refuses.
var uvProjectOnly = strings.Fields(`--extra --no-extra --all-extras --group --no-group --only-group --all-groups
	--no-default-groups --dev --no-dev --only-dev --package --all-packages --no-editable`)

// uvChanging lists the options that change an environment which is up to date.
var uvChanging = strings.Fields(`--upgrade -U --upgrade-package -P --upgrade-group --reinstall --reinstall-package --exact`)

// A uvRun is a program of the form "uv run OPTIONS train.py ARGS".
type uvRun struct {
	uv      string
	options []uvOption
	target  string
	// script says that the target is one whatever its name, and module that it is none.
	script, module bool
}

// A uvOption is one word, or two if the second is its value.
type uvOption []string

func (o uvOption) name() string {
	name, _, _ := strings.Cut(o[0], "=")
	return name
}

func (o uvOption) value() string { return strings.TrimPrefix(o[len(o)-1], o.name()+"=") }

func parseUV(program []string) (run uvRun, ok bool) {
	if !BuildsEnvironment(program) {
		return run, false
	}
	run.uv = program[0]
	for i := 1; i < len(program); i++ {
		switch word := program[i]; {
		case word == "run" && !ok:
			ok = true
		case word == "-m", word == "--module":
			run.module = true
		case word == "-s", word == "--script":
			run.script = true
		case word == "--":
		case slices.Contains(uvValued, word) && i+1 < len(program):
			run.options = append(run.options, program[i:i+2])
			i++
		case strings.HasPrefix(word, "-") && word != "-":
			run.options = append(run.options, uvOption{word})
		default:
			run.target = word
			return run, ok
		}
	}
	return run, ok
}

// command is one of uv's, with those of the run's options that it is to have.
func (r uvRun) command(verb string, has func(option string) bool, args ...string) []string {
	argv := append([]string{r.uv}, strings.Fields(verb)...)
	for _, option := range r.options {
		if has(option.name()) {
			argv = append(argv, option...)
		}
	}
	return append(argv, args...)
}

func only(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func allBut(names ...string) func(string) bool {
	return func(name string) bool { return !slices.Contains(names, name) }
}

// withoutChanges makes a program fit for a look at its environment while workers run in it.
func withoutChanges(program []string) []string {
	run, ok := parseUV(program)
	if !ok {
		return program
	}
	switch {
	case run.module:
		return run.command("run", allBut(uvChanging...), "--module", run.target)
	case run.script:
		return run.command("run", allBut(uvChanging...), "--script", run.target)
	}
	return run.command("run", allBut(uvChanging...), run.target)
}

func (r uvRun) targetPath(dir string) string {
	for _, option := range r.options {
		if option.name() == "--directory" {
			dir = absolute(dir, option.value())
		}
	}
	return absolute(dir, r.target)
}

// hasMetadata reports whether the target declares its own dependencies (PEP 723), for which uv ignores the project.
func (r uvRun) hasMetadata(dir string) bool {
	if r.module || !r.script && !strings.HasSuffix(r.target, ".py") {
		return false
	}
	path := r.targetPath(dir)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // reading a pipe would take the program away
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	const searched = 16 << 20
	content, _ := io.ReadAll(io.LimitReader(file, searched))
	return strings.Contains("\n"+string(content), "\n# /// script")
}

// uvPython returns a command for the Python of the run's environment.
func (s setting) uvPython(ctx context.Context, run uvRun) ([]string, error) {
	if !run.hasMetadata(s.Dir) {
		return run.command("run", allBut(), "python"), nil
	}
	// "--with-requirements SCRIPT" would build another environment, without the script's indexes and sources.
	var output string
	for _, argv := range [][]string{
		run.command("sync", allBut(slices.Concat(uvRunOnly, uvProjectOnly)...), "--inexact", "--script", run.target),
		run.command("python find", only("--cache-dir", "--directory", "--config-file", "--no-config"), "--script", run.target),
	} {
		var err error
		if output, err = s.output(ctx, s.Command(argv...)...); err != nil {
			return nil, fmt.Errorf("cannot make the environment of %s: %w%s", run.target, err, quote(lastLines(output)))
		}
	}
	return run.command("run", allBut("--python", "-p", "--no-project"), "--no-project", "--python", lastLine(output), "python"), nil
}

// BuildsEnvironment reports whether preparing for this program may install packages, which nodes that share the
// folder must not all do at once.
func BuildsEnvironment(program []string) bool {
	return len(program) > 0 && filepath.Base(program[0]) == "uv"
}
