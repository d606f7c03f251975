package node

import (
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

// uvPrefix turns "uv run OPTIONS train.py ARGS" into "uv run OPTIONS", which gives any command the same environment.
func uvPrefix(program []string, dir string) ([]string, bool) {
	if len(program) == 0 || filepath.Base(program[0]) != "uv" {
		return nil, false
	}
	prefix, runs := program[:1:1], false
	for i := 1; i < len(program); i++ {
		switch word := program[i]; {
		case word == "run" && !runs:
			prefix, runs = append(prefix, word), true
		case slices.Contains([]string{"-m", "--module", "-s", "--script", "--"}, word): // these describe the target
		case slices.Contains(uvValued, word) && i+1 < len(program):
			prefix = append(prefix, word, program[i+1])
			i++
		case strings.HasPrefix(word, "-"):
			prefix = append(prefix, word)
		case declaresDependencies(word, dir):
			return append(prefix, "--no-project", "--with-requirements", word), runs
		default:
			return prefix, runs
		}
	}
	return prefix, runs
}

// declaresDependencies reports whether a script has inline metadata (PEP 723), for which uv ignores the project.
func declaresDependencies(script, dir string) bool {
	if !strings.HasSuffix(script, ".py") {
		return false
	}
	if !filepath.IsAbs(script) {
		script = filepath.Join(dir, script)
	}
	content, _ := os.ReadFile(script)
	return strings.Contains("\n"+string(content), "\n# /// script")
}

// BuildsEnvironment reports whether preparing for this program may install packages, which nodes that share the
// folder must not all do at once.
func BuildsEnvironment(program []string) bool {
	return len(program) > 0 && filepath.Base(program[0]) == "uv"
}
