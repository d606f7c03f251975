package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
)

// An installation is the way to run Ray's command line on the program's own Python, which workers then inherit.
type installation struct {
	argv    []string
	version string
}

// asModule is what the "ray" script runs. It serves environments that can import Ray but have no such script.
var asModule = []string{"-m", "ray.scripts.scripts"}

func (s setting) findRay(ctx context.Context, program []string) (installation, error) {
	argv, err := s.rayCommand(program)
	if err != nil {
		return installation{}, err
	}
	found := installation{argv: s.Command(argv...)}
	if len(found.argv) == 1 {
		found.version = installedVersion(argv[0])
	}
	if found.version == "" {
		output, err := s.output(ctx, append(slices.Clone(found.argv), "--version")...)
		match := regexp.MustCompile(`, version (\d+\.\d+\S*)`).FindStringSubmatch(output)
		if match == nil {
			return found, exit.Hint(fmt.Errorf("cannot run Ray: %q: %w%s", strings.Join(argv, " ")+" --version",
				cmp.Or(err, errors.New("it printed no version")), quote(lastLines(output))), installHint)
		}
		found.version = match[1]
	}
	if !found.hasTokens() && !s.InsecureNoAuth {
		return found, exit.Hint(fmt.Errorf("Ray %s has no tokens, so any user of the cluster could run code as you", found.version), //nolint:staticcheck // a name
			"upgrade to Ray 2.52 or later, or accept that with --insecure-no-auth")
	}
	return found, nil
}

const installHint = `activate an environment that has "ray[default]" and that every node can see, or load one with --setup`

// SamePython reports whether two programs would have had Ray started in the same way on this node.
func SamePython(a, b ray.Wish) bool {
	command := func(wish ray.Wish) []string {
		argv, _ := setting{Part: Part{Caller: wish.Caller}, env: wish.Env}.rayCommand(wish.Argv)
		return argv
	}
	return slices.Equal(command(a), command(b))
}

func (s setting) rayCommand(program []string) ([]string, error) {
	if uv, ok := uvPrefix(program, s.Dir); ok {
		return slices.Concat(uv, []string{"python"}, asModule), nil
	}
	if s.Wrap != "" {
		return []string{"ray"}, nil
	}
	python := "python"
	if len(program) > 0 && strings.HasPrefix(filepath.Base(program[0]), "python") {
		python = program[0]
	}
	if path, err := proc.LookPath(python, s.env, s.Dir); err == nil {
		beside, err := proc.LookPath(filepath.Dir(path)+"/ray", s.env, s.Dir)
		if err == nil && strings.Contains(python, "/") {
			return []string{beside}, nil
		}
		venv, _ := os.ReadFile(filepath.Dir(path) + "/../pyvenv.cfg")
		if err != nil && strings.Contains(string(venv), "include-system-site-packages = true") {
			return append([]string{path}, asModule...), nil
		}
	}
	path, err := proc.LookPath("ray", s.env, s.Dir)
	if err != nil {
		return nil, exit.Hint(fmt.Errorf("there is no ray on PATH (%s)", proc.Getenv(s.env, "PATH")), installHint)
	}
	return []string{path}, nil
}

// installedVersion reads the version from the package's metadata, which spares starting Python for it.
func installedVersion(script string) string {
	script, _ = filepath.EvalSymlinks(script)
	folders, _ := fs.Glob(os.DirFS(filepath.Dir(filepath.Dir(script))), "lib/python*/site-packages/ray-[0-9]*.dist-info")
	version := ""
	for _, folder := range folders {
		found := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(folder), "ray-"), ".dist-info")
		if version != "" && found != version {
			return ""
		}
		version = found
	}
	return version
}

func (i installation) hasTokens() bool { return i.atLeast(release{2, 52}) }

// A release is a major and a minor version.
type release [2]int

func (i installation) atLeast(wanted release) bool {
	var own release
	_, _ = fmt.Sscanf(i.version, "%d.%d", &own[0], &own[1])
	return slices.Compare(own[:], wanted[:]) >= 0
}
