// Package label ties jobs to a named allocation, in the scheduler's queue and in the state folder.
//
// The queue is the truth: a job is an allocation's if and only if its tag says so. Marks in the state folder tell
// which of those jobs are ready, so that commands need not ask the controller.
package label

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
)

var (
	// A name begins with a letter, so that it is never a job's id.
	validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,62}$`)
	number    = regexp.MustCompile(`[0-9]+`)
)

// NameRule says what [IsName] accepts.
const NameRule = "a name is a letter and up to 62 more letters, digits, dots, dashes and underscores"

// IsName reports whether an allocation can have this name.
func IsName(name string) bool { return validName.MatchString(name) }

// A Slot says why a job was submitted. A job for the minimum names the newest job that its submitter saw, so that
// two commands which filled the same gap at the same moment can tell.
type Slot string

// Extra is the slot of every job above the minimum.
const Extra Slot = "extra"

// SlotAfter is the slot of a job that brings these up to the minimum.
func SlotAfter(jobs []Job) Slot {
	newest := scheduler.JobID("0")
	for _, job := range jobs {
		if CompareIDs(job.Job.Job, newest) > 0 {
			newest = job.Job.Job
		}
	}
	return Slot("after-" + newest)
}

const tagPrefix = "berth-alloc:"

// Tag is the [scheduler.Submission]'s.
func Tag(name string, slot Slot) string { return tagPrefix + name + ":" + string(slot) }

// A Job is one of an allocation's.
type Job struct {
	scheduler.Job
	Allocation string
	Slot       Slot
}

// ID is the job's raw id.
func (j Job) ID() scheduler.JobID { return j.Job.Job }

// Started reports whether the job holds nodes, and has not been told to end.
func (j Job) Started() bool { return j.Phase == scheduler.Running || j.Phase == scheduler.Suspended }

// Live reports whether the job has started or may yet.
func (j Job) Live() bool { return j.Started() || j.Waiting() }

// Waiting reports whether the job has yet to get nodes.
func (j Job) Waiting() bool { return j.Phase == scheduler.Pending }

// Group sorts a queue into allocations. Each one's jobs come in the order in which they started, so that the head's
// is first and stays first; then come those that wait, and those that are ending.
func Group(queue []scheduler.Job) map[string][]Job {
	groups := map[string][]Job{}
	for _, job := range queue {
		rest, tagged := strings.CutPrefix(job.Tag, tagPrefix)
		if name, slot, _ := strings.Cut(rest, ":"); tagged && IsName(name) && slot != "" {
			groups[name] = append(groups[name], Job{job, name, Slot(slot)})
		}
	}
	for _, jobs := range groups {
		slices.SortFunc(jobs, func(a, b Job) int { return cmp.Compare(a.rank(), b.rank()) })
	}
	return groups
}

// rank orders jobs when compared as text, so that a mark's name can hold it.
func (j Job) rank() string {
	stage, start := 2, int64(0)
	if j.Started() {
		stage, start = 0, j.Start.Unix()
	} else if j.Waiting() {
		stage = 1
	}
	// Jobs that start in one second do so in the order of their handles, which for an array's is not their ids'.
	return fmt.Sprintf("%d-%012d-%s", stage, start, number.ReplaceAllStringFunc(string(j.Handle), func(digits string) string {
		return fmt.Sprintf("%010s", digits)
	}))
}

// CompareIDs orders ids as numbers.
func CompareIDs(a, b scheduler.JobID) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

// Those returns the jobs that match.
func Those(jobs []Job, match func(Job) bool) []Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job Job) bool { return !match(job) })
}

// Handles names the jobs for [scheduler.Queue.Cancel], and for people.
func Handles(jobs []Job) []scheduler.JobID {
	handles := make([]scheduler.JobID, len(jobs))
	for i, job := range jobs {
		handles[i] = job.Handle
	}
	return handles
}

// IDs lists the jobs' ids.
func IDs(jobs []Job) []scheduler.JobID {
	ids := make([]scheduler.JobID, len(jobs))
	for i, job := range jobs {
		ids[i] = job.ID()
	}
	return ids
}
