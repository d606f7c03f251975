package collect

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"
	"syscall"

	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/scratch"
)

const (
	// LogsDir is the folder of logs, in a session and in the archive.
	LogsDir = "logs"
	// JobLogName is the job's output in the archive.
	JobLogName = "job-output.log"
	// A file is left out sooner than cut to less than leastBytes.
	leastBytes = 8 << 10
	// entryBytes is the most that tar adds to a file with a long name.
	entryBytes = 2 << 10
	// keyShare is how many times more a daemon's log keeps than a worker's.
	keyShare = 16
	// O_NONBLOCK keeps a file that has just become a FIFO from blocking the open.
	readFlags = os.O_RDONLY | syscall.O_NONBLOCK
)

// keyFiles and then lesserFiles order files by their names in the archive, the most useful first.
var (
	keyFiles = []string{
		scratch.NodeFile, scratch.StartLog, JobLogName, "logs/raylet.err", "logs/gcs_server.err", "logs/raylet.out",
		"logs/gcs_server.out", "logs/debug_state*", "logs/*agent.log",
	}
	lesserFiles = []string{
		"logs/*.err", "logs/python-core-driver*", "logs/dashboard*", "logs/*monitor*", "logs/job-driver*", "logs/*.out", "logs/*.log",
	}
)

// packedTypes could hide a secret from the search for it.
var packedTypes = []string{".gz", ".tgz", ".zip", ".zst", ".bz2", ".xz", ".lz4", ".nsys-rep", ".ncu-rep"}

// A log is a file to take.
type log struct {
	name string
	open func() (*os.File, error)
	rank int
	// size is as listed; what is written later stays out. keep is how much of it there is room for.
	size, keep int64
}

func newLog(name string, size int64, open func() (*os.File, error)) log {
	usefulness := slices.Concat(keyFiles, lesserFiles)
	rank := slices.IndexFunc(usefulness, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
	if rank < 0 {
		rank = len(usefulness)
	}
	return log{name: name, open: open, rank: rank, size: size}
}

// plan lists the files to take, the most useful first.
func (c *collector) plan() ([]log, error) {
	excluded, err := c.Excluded()
	if err != nil {
		return nil, err
	}
	var logs []log
	for _, own := range []struct {
		part       Part
		name, path string
	}{
		{RayNode, scratch.NodeFile, filepath.Join(c.folder.Path, scratch.NodeFile)},
		{Logs, scratch.StartLog, filepath.Join(c.folder.Path, scratch.StartLog)},
		{Logs, JobLogName, c.JobLog},
	} {
		if info, err := os.Stat(own.path); c.Has(own.part) && filepath.IsAbs(own.path) && err == nil && info.Mode().IsRegular() {
			logs = append(logs, newLog(own.name, info.Size(), func() (*os.File, error) { return os.OpenFile(own.path, readFlags, 0) }))
		}
	}
	if c.Has(Logs) || c.Has(DebugState) {
		logs = append(logs, c.sessionLogs(excluded)...)
	}
	slices.SortStableFunc(logs, func(a, b log) int { return cmp.Compare(a.rank, b.rank) })
	fitting := fit(logs, cmp.Or(c.MaxBytes-c.MaxBytes/reportsShare, math.MaxInt64), cmp.Or(c.MaxFileBytes, math.MaxInt64))
	for _, left := range logs[fitting:] {
		c.note(left.name, Skipped, "no room within the archive's size limit")
	}
	return logs[:fitting], nil
}

func (c *collector) sessionLogs(excluded []*regexp.Regexp) (logs []log) {
	for _, other := range c.others {
		c.note(LogsDir, Skipped, "an older Ray session is in "+other+"; choose it with --session-dir")
	}
	if c.session == "" {
		c.fail(LogsDir, cmp.Or(c.sessionFailure, errors.New("found no Ray session; name one with --session-dir")))
		return nil
	}
	var err error
	if c.root, err = os.OpenRoot(c.session); err != nil {
		c.fail(LogsDir, err)
		return nil
	}
	c.walk(LogsDir, func(file, name string) {
		below := strings.TrimPrefix(file, LogsDir+"/")
		if debug := strings.HasPrefix(below, "debug_state"); debug && !c.Has(DebugState) || !debug && !c.Has(Logs) {
			return
		}
		info, err := c.root.Stat(file)
		target, linkErr := c.root.Readlink(file)
		switch {
		case slices.ContainsFunc(excluded, func(pattern *regexp.Regexp) bool {
			match := pattern.FindStringIndex(below)
			return match != nil && match[0] == 0
		}):
			c.note(name, Skipped, "matches --exclude")
		case linkErr == nil && (err != nil || !info.Mode().IsRegular()):
			c.note(name, Skipped, "a link to "+target+", which is not followed")
		case err != nil:
			c.fail(name, err)
		case !info.Mode().IsRegular():
			c.note(name, Skipped, "not a regular file")
		case slices.Contains(packedTypes, strings.ToLower(path.Ext(file))):
			c.note(name, Skipped, "compressed, so secrets cannot be removed from it")
		default:
			logs = append(logs, newLog(name, info.Size(), func() (*os.File, error) { return c.root.OpenFile(file, readFlags, 0) }))
		}
	})
	return logs
}

// walk is not fs.WalkDir, which refuses names that are not UTF-8.
func (c *collector) walk(dir string, visit func(file, name string)) {
	nameOf := func(file string) string { return archive.SafeName(c.secrets.Text(file)) }
	folder, err := c.root.OpenFile(dir, readFlags|syscall.O_DIRECTORY, 0)
	if err != nil {
		c.fail(nameOf(dir), err)
		return
	}
	entries, err := folder.ReadDir(0)
	if folder.Close(); err != nil {
		c.fail(nameOf(dir), err)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		if file := dir + "/" + entry.Name(); entry.IsDir() {
			c.walk(file, visit)
		} else {
			visit(file, nameOf(file))
		}
	}
}

// fit shares out the room so that the largest files give way first, and returns how many of the files get any.
func fit(logs []log, room, maxFileBytes int64) int {
	fits := func(count int, share int64) bool {
		left := room
		for i := range logs[:count] {
			log := &logs[i]
			if log.keep = min(log.size, maxFileBytes, share); log.rank < len(keyFiles) {
				log.keep = min(log.size, maxFileBytes, leastBytes+(share-leastBytes)*keyShare)
			}
			if left -= log.keep + entryBytes; left < 0 {
				return false
			}
		}
		return true
	}
	const largest = 1 << 50
	count := sort.Search(len(logs), func(i int) bool { return !fits(i+1, leastBytes) })
	extra := sort.Search(largest, func(i int) bool { return !fits(count, leastBytes+int64(i)+1) })
	fits(count, leastBytes+int64(extra))
	return count
}
