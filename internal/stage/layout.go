package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// The folders of a copy.
const (
	environmentName = "env"
	baseName        = "base"
)

const venvFile = "pyvenv.cfg"

// A Layout is an environment and, for a venv, the Python that it was made from.
type Layout struct {
	Roots []Root
	// Python is the interpreter's name in the first root's bin.
	Python string
}

// A Root is an installation prefix.
type Root struct {
	// Path has no links in it, and Name is the folder of its copy.
	Path, Name string
	Venv       bool
	// Bare is true of a base from which only the interpreter and the standard library are used.
	Bare bool
}

func findLayout(caller remote.Caller, program []string) (Layout, error) {
	python, err := findPython(caller, program)
	if err != nil {
		return Layout{}, err
	}
	bin, err := filepath.EvalSymlinks(filepath.Dir(python))
	if err != nil {
		return Layout{}, err
	}
	prefix := filepath.Dir(bin)
	layout := Layout{Roots: []Root{{Path: prefix, Name: environmentName}}, Python: filepath.Base(python)}
	config, notVenv := os.ReadFile(filepath.Join(prefix, venvFile))
	_, notConda := os.Stat(filepath.Join(prefix, "conda-meta"))
	if notVenv != nil && notConda != nil || filepath.Base(bin) != "bin" {
		return layout, exit.Hint(fmt.Errorf("%s belongs to no conda environment or venv", python), "activate one first")
	}
	if notVenv == nil {
		layout.Roots[0].Venv = true
		if base, ok := baseOf(python, prefix, readConfig(string(config))); ok {
			layout.Roots = append(layout.Roots, base)
		}
	}
	return layout, nil
}

func findPython(caller remote.Caller, program []string) (string, error) {
	names := []string{"python", "python3"}
	if len(program) > 0 && filepath.Base(program[0]) == "uv" {
		return "", exit.Hint(errors.New("'uv run' finds its environment itself, and would not use a copy"),
			"run 'uv sync', and then give berth .venv/bin/python as the program")
	} else if len(program) > 0 && strings.HasPrefix(filepath.Base(program[0]), "python") {
		names = program[:1]
	}
	for _, name := range names {
		if path, err := proc.LookPath(name, caller.Env, caller.Dir); err == nil {
			return path, nil
		}
	}
	return "", exit.Hint(fmt.Errorf("there is no %s on PATH", names[0]), "activate a conda environment or a venv")
}

// setting reads one line of pyvenv.cfg as Python does.
func setting(line string) (key, value string) {
	key, value, _ = strings.Cut(strings.TrimPrefix(line, "\ufeff"), "=")
	return strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
}

func readConfig(content string) map[string]string {
	config := map[string]string{}
	for line := range strings.Lines(content) {
		key, value := setting(line)
		config[key] = value
	}
	return config
}

// baseOf finds the Python that a venv was made from, unless that is the system's, which every node has.
func baseOf(python, prefix string, config map[string]string) (Root, bool) {
	interpreter, _ := filepath.EvalSymlinks(python)
	bin := filepath.Dir(interpreter)
	if bin == filepath.Join(prefix, "bin") { // made with --copies
		bin, _ = filepath.EvalSymlinks(config["home"])
	}
	base := filepath.Dir(bin)
	library, _ := fs.Glob(os.DirFS(base), "lib*/python3*/os.py")
	root := Root{Path: base, Name: baseName, Bare: !strings.EqualFold(config["include-system-site-packages"], "true")}
	return root, len(library) > 0 && filepath.IsAbs(bin) && filepath.Base(bin) == "bin" &&
		!slices.Contains([]string{"/", "/usr", "/usr/local", prefix}, base)
}

// copies reports whether a path below the root is copied. What is not, such as headers, manuals and a conda
// installation's other environments, is reached through a link to the original.
func (r Root) copies(below string) bool {
	parts := strings.Split(below, "/")
	switch {
	case below == "." || below == venvFile:
		return true
	case !slices.Contains([]string{"bin", "lib", "lib64"}, parts[0]):
		return false
	case len(parts) > 1 && parts[0] != "bin" && slices.Contains(buildFolders, parts[1]),
		len(parts) > 2 && strings.HasPrefix(parts[1], "python") && slices.Contains(standardTools, parts[2]):
		return false
	case !r.Bare || len(parts) == 1:
		return true
	}
	return (strings.HasPrefix(parts[1], "python") || strings.HasPrefix(parts[1], "libpython")) &&
		(len(parts) == 2 || parts[2] != "site-packages")
}

// What a running program has no use for is a quarter of an environment's files.
var (
	buildFolders  = []string{"cmake", "pkgconfig"}
	standardTools = []string{"test", "idlelib", "ensurepip", "lib2to3", "turtledemo"}
	seldomFolders = []string{"tests", "examples", "licenses"}
	seldomKinds   = []string{".a", ".h", ".hpp", ".cuh", ".c", ".cc", ".cpp", ".pyx", ".pxd", ".pyi", ".whl"}
)

// isSeldomRead picks the files of packages that are linked one by one. Through a link to a whole folder, an installer
// that removes a package from the copy would delete the original's files.
func isSeldomRead(below string) bool {
	return slices.Contains(seldomKinds, filepath.Ext(below)) ||
		slices.ContainsFunc(strings.Split(filepath.Dir(below), "/"), func(folder string) bool { return slices.Contains(seldomFolders, folder) })
}

// locate finds the root that holds a path.
func (l Layout) locate(path string) (root Root, below string, ok bool) {
	for _, root := range l.Roots {
		if below, err := filepath.Rel(root.Path, path); err == nil && filepath.IsLocal(below) {
			return root, below, true
		}
	}
	return Root{}, "", false
}
