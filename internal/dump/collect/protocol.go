// Package collect is a node's part of a dump: it finds, cleans and compresses what the node knows.
package collect

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/dump/findings"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// Service sends a node's files, the most useful first. It sends each message once the client has answered the one
// before with a byte, so that many nodes cannot fill the client's memory.
const Service remote.Service[Request, Message] = "berth-dump"

// A Part is something that a dump can do without. Its value is its flag.
type Part string

// The parts.
const (
	Logs             Part = "logs"
	DebugState       Part = "debug-state"
	Packages         Part = "pip"
	Processes        Part = "processes"
	ProcessArguments Part = "processes-verbose"
	Environment      Part = "environment"
	JobRecord        Part = "job-record"
	Limits           Part = "limits"
	Cgroup           Part = "cgroup"
	GPUs             Part = "gpus"
	Interfaces       Part = "interfaces"
	Disks            Part = "disks"
	RayNode          Part = "ray-node"
)

// Contents says what to take from each node. The zero value is everything.
type Contents struct {
	Without []Part
	// Exclude holds regular expressions for the start of a path below the session's logs folder.
	Exclude    []string
	SessionDir string
	// MaxFileBytes and MaxBytes count bytes before compression. 0 is no limit.
	MaxFileBytes, MaxBytes int64
}

// Has reports whether a part is wanted.
func (c Contents) Has(part Part) bool { return !slices.Contains(c.Without, part) }

// Excluded compiles Exclude.
func (c Contents) Excluded() ([]*regexp.Regexp, error) {
	var patterns []*regexp.Regexp
	for _, source := range c.Exclude {
		pattern, err := regexp.Compile(source)
		if err != nil {
			return nil, fmt.Errorf("--exclude: %w", err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// A Request is for one node.
type Request struct {
	Contents
	// Folder is the node's path in the archive, and Nodes counts all that send to it.
	Folder string
	Nodes  int
	// Caller is empty for a host outside the caller's cluster, which has no claim to its variables.
	Caller remote.Caller
	// Run is the job that the dump is about, if any. With OnlyRun, no other job's Ray will do in place of its own.
	Run     scheduler.Run
	OnlyRun bool
	// InJob says that the agent shares the job's cgroup although no scheduler started it.
	InJob bool
	// JobStart is the time before which a session that nobody claims cannot be the job's.
	JobStart time.Time
	JobLog   string
}

// A Message has any of its fields set.
type Message struct {
	archive.Chunk
	// Session and Planned come first, so that the client can name what it did not get.
	Session string
	Planned []string
	Notes   []Note
	// Findings replace those sent before.
	Findings []findings.Finding
}

// A Note says why a file is not in the archive as it is on the node.
type Note struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	Reason string `json:"reason"`
}

// A Status is what became of a file.
type Status string

// The statuses.
const (
	Skipped Status = "skipped"
	Cut     Status = "cut"
	Failed  Status = "failed"
)
