package slurm

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// An option is one of sbatch's. sbatch also takes any abbreviation that is not ambiguous, down to shortest.
type option struct{ letter, shortest, long string }

// match reports whether a word is this option, and returns the value if the word holds that too.
func (o option) match(word string) (value string, ok bool) {
	if o.letter != "" && strings.HasPrefix(word, o.letter) {
		return word[len(o.letter):], true
	}
	name, value, _ := strings.Cut(word, "=")
	return value, strings.HasPrefix(name, o.shortest) && strings.HasPrefix(o.long, name)
}

var (
	exclude  = option{"-x", "--exclud", "--exclude"}
	reserved = map[option]string{
		{"-N", "--nodes", "--nodes"}:      "berth chooses the number of nodes",
		{"", "--com", "--comment"}:        "berth finds its jobs by their comments",
		{"", "--wr", "--wrap"}:            "berth writes the batch script",
		{"-a", "--ar", "--array"}:         "an array is many jobs",
		{"", ":", ":"}:                    "a heterogeneous job has several node counts",
		{"-M", "--cluster", "--clusters"}: "berth works on this machine's cluster alone",
		{"-W", "--wait", "--wait"}:        "sbatch would not return",
		{"", "--tes", "--test-only"}:      "it submits nothing",
		{"-Q", "--qui", "--quiet"}:        "it hides the job's id",
	}
)

// CheckOptions knows the letters and abbreviations too.
func (Scheduler) CheckOptions(options []string) error {
	for _, word := range options {
		for o, why := range reserved {
			if _, ok := o.match(word); ok {
				return fmt.Errorf("%q cannot go to sbatch: %s", word, why)
			}
		}
	}
	return nil
}

// Submit runs sbatch. The job survives the loss of a node. Its tag is Slurm's comment, and copies are an array.
func (Scheduler) Submit(ctx context.Context, submission scheduler.Submission) (scheduler.JobID, error) {
	env := withoutPrefixes(outsideAnyJob(), "SBATCH_ARRAY_INX=", "SBATCH_CLUSTERS=", "SBATCH_WAIT=")
	output, err := run(ctx, env, "sbatch", sbatchArguments(submission)...)
	if err != nil {
		return "", err
	}
	// A site's submit filter may print lines of its own first.
	for line := range strings.Lines(output) {
		if id, _, _ := strings.Cut(strings.TrimSpace(line), ";"); rawJobID.MatchString(id) {
			return scheduler.JobID(id), nil
		}
	}
	return "", fmt.Errorf("%w: sbatch printed no job id: %q", scheduler.ErrRejected, output)
}

// sbatchArguments puts the caller's options last, where they replace berth's and cannot swallow one. With --wrap,
// sbatch refuses a stray word, which it would otherwise run as the script.
func sbatchArguments(submission scheduler.Submission) []string {
	log := filepath.Join(strings.ReplaceAll(submission.LogDir, "%", "%%"), scheduler.LogName("%j"))
	args := []string{
		"--parsable", "--comment=" + submission.Tag, "--nodes=" + strconv.Itoa(submission.Nodes), "--no-kill",
		"--job-name=" + submission.Name, "--output=" + log, "--open-mode=append", "--wrap=" + submission.Script,
	}
	if submission.Copies > 1 {
		args = append(args, "--array=0-"+strconv.Itoa(submission.Copies-1))
	}
	options := slices.Clone(submission.Options)
	if len(submission.Avoid) == 0 {
		return append(args, options...)
	}
	avoid := hostlist.Fold(submission.Avoid)
	for i, word := range options {
		if value, ok := exclude.match(word); ok && value != "" {
			options[i] += "," + avoid
		} else if ok && i+1 < len(options) {
			options[i+1] += "," + avoid
		}
	}
	return slices.Concat(args, []string{"--exclude=" + avoid}, options)
}
