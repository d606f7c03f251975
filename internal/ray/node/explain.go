package node

import (
	"errors"
	"fmt"
	"io"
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
	fullDisk      = 1 << 20
	// recentKill is how long after the kernel killed something a death is put down to that.
	recentKill = 10 * time.Second
)

// explain reads the logs that this daemon wrote for the cause of its death.
func (n *node) explain(d *daemon, how string) *Death {
	select {
	case <-d.logged:
	case <-time.After(time.Second):
	}
	var own, others []string
	for _, path := range n.logFiles() {
		if lines := tail(path, d.logSizes[path]); filepath.Base(path) == scratch.StartLog {
			own = lines
		} else if !n.closesJobAgent() || !strings.HasPrefix(filepath.Base(path), "dashboard_agent") { // its taken port is no fault
			others = append(others, lines...)
		}
	}
	cause, shown := diagnose.Lines(slices.Concat(own, others))
	err := errors.New(how + quote(last(slices.Concat(errorLines(others), last(meaningful(own))))))
	switch temp := volumeAt(n.lease.Path); {
	case time.Since(n.kills.last) < recentKill:
		return &Death{Description: exit.Describe(exit.Hint(
			fmt.Errorf("the job ran out of memory%s: %w", n.kills.limit(), err), "ask for more memory"))}
	case len(shown) > 0:
		err = exit.Hint(fmt.Errorf("%s (%s)%s", cause.Name, how, quote(last(shown))), "%s", cause.Fix)
	case temp.kind != unusable && temp.free < fullDisk: // then the logs cannot say so
		err = exit.Hint(fmt.Errorf("the disk of %s is full: %w", temp.dir, err), "choose another with --temp-dir")
	}
	return &Death{exit.Describe(err), cause.Transient}
}

// logFiles lists the logs of the processes that a node depends on.
func (n *node) logFiles() []string {
	paths := []string{filepath.Join(n.lease.Path, scratch.StartLog)}
	for _, pattern := range []string{"gcs_server*", "raylet*", "dashboard_agent*", "runtime_env_agent*"} {
		matches, _ := filepath.Glob(filepath.Join(n.lease.Path, scratch.RayDir, "session_[0-9]*", "logs", pattern))
		paths = append(paths, matches...)
	}
	return paths
}

// logSizes tells where the lines of earlier starts end.
func (n *node) logSizes() map[string]int64 {
	sizes := map[string]int64{}
	for _, path := range n.logFiles() {
		if info, err := os.Stat(path); err == nil {
			sizes[path] = info.Size()
		}
	}
	return sizes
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
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		// With no dashboard, each node's agent says this every second.
		return !severe.MatchString(line) || strings.Contains(line, "Get dashboard http address failed")
	})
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

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// quote sets lines off below a message.
func quote(lines []string) string {
	var quoted strings.Builder
	for _, line := range lines {
		// Ray begins its fatal errors with a paragraph of apology, so the cause is at the end.
		if runes := []rune(line); len(runes) > maxLineLength {
			line = string(runes[:maxLineLength/4]) + " ... " + string(runes[len(runes)-maxLineLength*3/4:])
		}
		quoted.WriteString("\n  | " + line)
	}
	return quoted.String()
}
