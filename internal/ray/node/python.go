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

	"github.com/berth-hpc/berth/internal/dump/redact"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
)

// An installation is the way to run Ray's command line on the program's own Python, which workers then inherit.
type installation struct {
	argv    []string
	version string
}

// asModule is what the "ray" script runs. It serves environments that can import Ray but have no such script.
var asModule = []string{"-m", "ray.scripts.scripts"}

func (s setting) findRay(ctx context.Context, program []string) (installation, error) {
	argv, err := s.rayCommand(ctx, program)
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
			err = fmt.Errorf("cannot run Ray: %q: %w%s", strings.Join(new(redact.Secrets).Words(argv), " ")+" --version",
				cmp.Or(err, errors.New("it printed no version")), quote(lastLines(output)))
			if s.Wrap != "" {
				return found, exit.Hint(err, "every node must be able to run: %s ray --version", s.Wrap)
			}
			return found, exit.Hint(err, installHint)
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

func (s setting) rayCommand(ctx context.Context, program []string) ([]string, error) {
	if run, ok := parseUV(program); ok {
		python, err := s.uvPython(ctx, run)
		return append(python, asModule...), err
	}
	if s.Wrap != "" {
		return []string{"ray"}, nil
	}
	python := "python"
	if program = s.interpreted(program); len(program) > 0 && strings.HasPrefix(filepath.Base(program[0]), "python") {
		python = program[0]
	}
	if path, err := proc.LookPath(python, s.env, s.Dir); err == nil {
		beside, err := proc.LookPath(filepath.Dir(path)+"/ray", s.env, s.Dir)
		if err == nil && strings.Contains(python, "/") {
			return []string{beside}, nil
		}
		venv, _ := os.ReadFile(filepath.Dir(path) + "/../pyvenv.cfg")
		if err != nil && regexp.MustCompile(`(?i)include-system-site-packages\s*=\s*true`).Match(venv) {
			return append([]string{path}, asModule...), nil
		}
	}
	path, err := proc.LookPath("ray", s.env, s.Dir)
	if err != nil {
		return nil, exit.Hint(fmt.Errorf("there is no ray on PATH (%s)", proc.Getenv(s.env, "PATH")), installHint)
	}
	return []string{path}, nil
}

// interpreted turns a tool that is named by its path in an environment with Ray, such as .venv/bin/jupyter, into
// that environment's Python.
func (s setting) interpreted(program []string) []string {
	if len(program) == 0 || !strings.Contains(program[0], "/") || BuildsEnvironment(program) {
		return program
	}
	bin := filepath.Dir(absolute(s.Dir, program[0]))
	has := func(name string) bool {
		_, err := os.Stat(bin + "/" + name)
		return err == nil
	}
	if has("ray") && has("python") && (has("../pyvenv.cfg") || has("../conda-meta")) {
		return []string{bin + "/python"}
	}
	return program
}

// pythonOf returns the command for the Python that a Ray command runs on, if the Ray command begins with one.
func pythonOf(rayCommand []string) (python []string, ok bool) {
	cut := len(rayCommand) - len(asModule)
	if cut < 1 || !slices.Equal(rayCommand[cut:], asModule) {
		return nil, false
	}
	return rayCommand[:cut:cut], true
}

// installedVersion reads the version from the package's metadata, which spares starting Python for it.
func installedVersion(script string) string {
	folders, _ := fs.Glob(os.DirFS(scriptPrefix(script)), "lib/python*/site-packages/ray-[0-9]*.dist-info")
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
