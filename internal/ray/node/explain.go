package node

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/diagnose"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/scratch"
)

const (
	tailBytes     = 64 << 10
	linesShown    = 8
	maxLineLength = 400
	// recentKill is how long after the kernel killed something a death is put down to that.
	recentKill = 10 * time.Second
)

// explain reads the logs that this daemon wrote for the cause of its death.
func (n *node) explain(d *daemon, how string) *Death {
	select {
	case <-d.logged:
	case <-time.After(time.Second):
	}
	own := tail(filepath.Join(n.lease.Path, scratch.StartLog), d.logOffset)
	others := logLines(filepath.Join(n.lease.Path, scratch.RayDir, "session_latest", "logs"), d.since)
	cause, shown := diagnose.Lines(slices.Concat(own, others))
	err := errors.New(how + quote(last(slices.Concat(errorLines(others), last(meaningful(own))))))
	switch {
	case time.Since(n.kills.last) < recentKill:
		return &Death{Description: exit.Describe(exit.Hint(
			fmt.Errorf("the job ran out of memory%s: %w", n.kills.limit(), err), "ask for more memory"))}
	case len(shown) > 0:
		err = exit.Hint(fmt.Errorf("%s (%s)%s", cause.Name, how, quote(last(shown))), "%s", cause.Fix)
	}
	return &Death{exit.Describe(err), cause.Transient}
}

// logLines returns the ends of the logs of the processes that a node depends on.
func logLines(dir string, since time.Time) []string {
	var lines []string
	for _, pattern := range []string{"gcs_server*", "raylet*", "dashboard_agent*", "runtime_env_agent*"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.ModTime().Before(since) {
				lines = append(lines, tail(filepath.Join(dir, name), 0)...)
			}
		}
	}
	return lines
}

// tail returns a file's last lines after an offset, each with the file's name.
func tail(path string, offset int64) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	content, _ := io.ReadAll(io.NewSectionReader(file, max(offset, size-tailBytes), tailBytes))
	lines := nonBlank(string(content))
	for i, line := range lines {
		lines[i] = filepath.Base(path) + ": " + line
	}
	return lines
}

func errorLines(lines []string) []string {
	severe := regexp.MustCompile(`\d [CE] \d+ \d+\]|\tERROR `)
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !severe.MatchString(line) })
}

// meaningful drops the advice that "ray start" prints when all is well.
func meaningful(lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return strings.Contains(line, "\tINFO ") || strings.Contains(line, "\tSUCC ")
	})
}

func nonBlank(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

func last(lines []string) []string { return lines[max(len(lines)-linesShown, 0):] }

func lastLines(text string) []string { return last(nonBlank(text)) }

// quote sets lines off below a message.
func quote(lines []string) string {
	var quoted strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&quoted, "\n  | %.*s", maxLineLength, line)
	}
	return quoted.String()
}
