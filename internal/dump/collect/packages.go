package collect

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/text"
)

const maxMetadataBytes = 64 << 10

// printSearchPath prints Python's version and folders, and skips a shutdown that takes a third of its time.
const printSearchPath = `import os, sys
os.write(1, os.fsencode("\0".join([sys.version.split()[0]] + sys.path)))
os._exit(0)`

// reportPackages reads the packages' metadata itself: pip takes a second to start, and many environments lack it.
func (n *node) reportPackages(ctx context.Context, out *report) error {
	python, err := n.python()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, python, "-c", printSearchPath)
	command.Env, command.Dir, command.WaitDelay = n.env, "/", time.Second
	printed, err := command.Output()
	if err != nil {
		return fmt.Errorf("ask %s for its packages: %w", python, err)
	}
	version, folders, _ := strings.Cut(string(printed), "\x00")
	fmt.Fprintf(out, "# %s is Python %s\n", python, text.Line(version))
	for _, line := range freeze(strings.Split(folders, "\x00")) {
		fmt.Fprintln(out, text.Line(n.secrets.Text(line)))
	}
	return nil
}

// python finds the one that runs Ray's workers, or else the one that would.
func (n *node) python() (string, error) {
	raylet, _ := n.raylet()
	workers, _, _ := strings.Cut(raylet.option("--python_worker_command"), " ")
	candidates := []string{workers, "python3", "python"}
	if ray, err := proc.LookPath("ray", n.env, "/"); err == nil {
		candidates = slices.Insert(candidates, 1, filepath.Join(filepath.Dir(resolve(ray)), "python"))
	}
	for _, candidate := range candidates {
		if path, err := proc.LookPath(candidate, n.env, "/"); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no Python on the PATH")
}

// freeze lists packages as pip does. The first folder that has a package counts.
func freeze(folders []string) []string {
	var lines []string
	seen := map[string]bool{}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if kind := filepath.Ext(entry.Name()); kind != ".dist-info" && kind != ".egg-info" {
				continue
			}
			path := filepath.Join(folder, entry.Name())
			if name, version := metadata(path); name != "" && !seen[strings.ToLower(name)] {
				seen[strings.ToLower(name)] = true
				lines = append(lines, name+"=="+version+origin(path))
			}
		}
	}
	slices.SortFunc(lines, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	return lines
}

func metadata(path string) (name, version string) {
	for _, candidate := range []string{filepath.Join(path, "METADATA"), filepath.Join(path, "PKG-INFO"), path} {
		file, err := os.OpenFile(candidate, readFlags, 0)
		if err != nil {
			continue
		}
		defer file.Close()
		return parseMetadata(file)
	}
	return "", ""
}

// parseMetadata reads the headers, and never the description after them, which may quote any.
func parseMetadata(file io.Reader) (name, version string) {
	lines := bufio.NewScanner(io.LimitReader(file, maxMetadataBytes))
	for (name == "" || version == "") && lines.Scan() && lines.Text() != "" {
		if value, found := strings.CutPrefix(lines.Text(), "Name:"); found {
			name = strings.TrimSpace(value)
		} else if value, found := strings.CutPrefix(lines.Text(), "Version:"); found {
			version = strings.TrimSpace(value)
		}
	}
	return name, version
}

// origin is a comment with the URL that a package was installed from, if it did not come from an index.
func origin(path string) string {
	var direct struct {
		URL string
		VCS struct {
			Commit string `json:"commit_id"`
		} `json:"vcs_info"`
	}
	file, err := os.OpenFile(filepath.Join(path, "direct_url.json"), readFlags, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if json.NewDecoder(io.LimitReader(file, maxMetadataBytes)).Decode(&direct) != nil {
		return ""
	}
	url, _, _ := strings.Cut(direct.URL, "?") // signed URLs keep their secret in the query, under any name
	return strings.TrimRight("  # "+url+" "+direct.VCS.Commit, " ")
}
