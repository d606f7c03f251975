package stage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// relocate edits the few files that would lead out of the copy, or no longer lead to where they did. Python itself
// and its libraries find each other by relative paths. Other absolute paths go on leading to the original.
func (c Copy) relocate() error {
	// A root never follows a link out of the copy, so the original is never edited.
	dir, err := os.OpenRoot(c.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	edit := func(pattern string, change func(name, content string) string) {
		names, _ := fs.Glob(dir.FS(), pattern)
		for _, name := range names {
			err = errors.Join(err, editText(dir, name, change))
		}
	}
	for _, root := range c.Layout.Roots {
		edit(root.Name+"/bin/*", func(_, script string) string {
			return withInterpreter(script, func(bin string) string { return c.moved(bin, false) })
		})
		edit(root.Name+"/lib*/python*/site-packages/*.pth", func(name, paths string) string {
			return anchored(paths, root.Path, filepath.Dir(strings.TrimPrefix(name, root.Name+"/")))
		})
	}
	if len(c.Layout.Roots) > 1 {
		edit(environmentName+"/"+venvFile, func(_, config string) string { return withHome(config, filepath.Join(c.Path, baseName, "bin")) })
	}
	return err
}

func editText(dir *os.Root, name string, change func(name, content string) string) error {
	const largestScript = 4 << 20
	if info, err := dir.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > largestScript {
		return err
	}
	file, err := dir.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if changed := change(name, string(content)); err == nil && changed != string(content) {
		_, err = file.WriteAt([]byte(changed), 0)
		err = errors.Join(err, file.Truncate(int64(len(changed))))
	}
	return err
}

// withInterpreter changes the folder of a script's Python. That follows "#!", or where the path is long or has
// spaces, an "exec" on the second line.
func withInterpreter(script string, moved func(bin string) string) string {
	if !strings.HasPrefix(script, "#!") {
		return script
	}
	match := interpreterLine().FindStringSubmatchIndex(script)
	if match == nil {
		return script
	}
	return script[:match[2]] + moved(script[match[2]:match[3]]) + script[match[3]:]
}

var interpreterLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^#!(?:/bin/sh\n'''exec' )?[ "']*(/[^\n"]*?/bin)/python`)
})

// anchored makes those lines of a .pth file absolute which lead out of the environment, as an editable install's may.
func anchored(paths, prefix, folder string) string {
	var out strings.Builder
	for line := range strings.Lines(paths) {
		if path := strings.TrimSpace(line); strings.HasPrefix(path, "..") && !filepath.IsLocal(filepath.Join(folder, path)) {
			line = filepath.Join(prefix, folder, path) + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

// withHome points a venv at the copy of its base.
func withHome(config, home string) string {
	var out strings.Builder
	for line := range strings.Lines(config) {
		if key, _ := setting(line); key == "home" {
			line = "home = " + home + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}
