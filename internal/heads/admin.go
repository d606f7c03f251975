package heads

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/internal/alloc/label"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

// say reports one change on stdout.
func say(format string, args ...any) { fmt.Println(text.Line(fmt.Sprintf(format, args...))) }

// Release gives up the entry of one of the caller's own jobs, by default that of the surrounding job.
func Release(c *cli.Context, job string) error {
	uid := os.Getuid()
	if job == "" {
		current, err := c.Scheduler.Current()
		if err != nil {
			return exit.Hint(err, "name one of your jobs with --job")
		}
		job, uid = string(current.Job), current.UID
	}
	return onRegistry(c, func(s site) error {
		entries, err := s.entriesOf(c, job)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			say("job %s has no entry", job)
			return nil
		}
		own := slices.DeleteFunc(entries, func(entry headnodes.Entry) bool { return entry.Owner.UID != uid })
		if len(own) == 0 {
			return exit.Hint(exit.Usage.Errorf("job %s is another user's", job), "use 'berth-head remove'")
		}
		return s.remove(c, own, "its owner released it")
	})
}

// Remove takes out a job's entries. Without force it refuses, and changes nothing, unless all their runs are over.
func Remove(c *cli.Context, force bool) error {
	jobs := slices.Concat(c.Operands, c.Passed)
	if len(jobs) != 1 {
		return c.Usagef("name one job")
	}
	return onRegistry(c, func(s site) error {
		entries, err := s.entriesOf(c, jobs[0])
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return exit.Hint(exit.Usage.Errorf("job %q has no entry in %s", jobs[0], s.dir),
				"write the job as 'berth-head list' shows it")
		}
		if force {
			return s.remove(c, entries, "forced")
		}
		const hint = "--force removes it anyway; another job may then get the same head and ports"
		verdicts, err := s.Judge(c, entries)
		if err != nil {
			return exit.Hint(err, hint)
		}
		for _, v := range verdicts {
			if v.Liveness != scheduler.Over {
				return exit.Hint(exit.Usage.Errorf("the state of %s is %v (%s)", s.describe(v.Entry), v.Liveness, v.Detail), hint)
			}
		}
		return s.remove(c, entries, verdicts[0].Detail)
	})
}

func (s site) remove(c *cli.Context, entries []headnodes.Entry, reason string) error {
	if err := s.Remove(c, entries...); err != nil {
		return err
	}
	for _, entry := range entries {
		say("removed %s: %s", s.describe(entry), reason)
	}
	return nil
}

// entriesOf finds the entries of JOB or CLUSTER:JOB.
func (s site) entriesOf(c *cli.Context, name string) ([]headnodes.Entry, error) {
	entries, err := s.Entries(c)
	if err != nil {
		return nil, err
	}
	jobs := []scheduler.JobID{scheduler.JobID(strings.TrimPrefix(name, s.cluster+":"))}
	named := func(entry headnodes.Entry) bool {
		return slices.Contains(jobs, scheduler.JobID(s.jobName(entry.Owner)))
	}
	if !slices.ContainsFunc(entries, named) {
		if jobs, err = resolve(c, jobs[0]); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(entries, func(entry headnodes.Entry) bool { return !named(entry) }), nil
}

// resolve finds the raw ids that another spelling stands for: an allocation's name, or an array's task.
func resolve(c *cli.Context, name scheduler.JobID) ([]scheduler.JobID, error) {
	if label.IsName(string(name)) {
		queue, err := c.Scheduler.Jobs(c)
		if errors.Is(err, scheduler.ErrRejected) { // this scheduler has no queue, and so no allocations
			return nil, nil
		}
		return label.IDs(label.Group(queue)[string(name)]), err
	}
	if strings.Trim(string(name), "0123456789") == "" {
		return nil, nil
	}
	job, err := c.Scheduler.Describe(c, name)
	if errors.Is(err, scheduler.ErrUnknownJob) {
		return nil, nil
	}
	return []scheduler.JobID{job.Job}, err
}

// Prune removes dead entries and leftover files.
func Prune(c *cli.Context, dryRun bool) error {
	return onRegistry(c, func(s site) error {
		verb, prune := "removed", s.Prune
		if dryRun {
			verb, prune = "would remove", s.Garbage
		}
		garbage, err := prune(c)
		for _, verdict := range garbage.Dead {
			say("%s %s: %s", verb, s.describe(verdict.Entry), verdict.Detail)
		}
		for _, leftover := range garbage.Leftovers {
			say("%s %s: left behind %v ago", verb, leftover.Path, leftover.Age.Round(time.Second))
		}
		for _, verdict := range garbage.Unknown {
			say("kept %s: %s", s.describe(verdict.Entry), verdict.Detail)
		}
		if err == nil && len(garbage.Dead)+len(garbage.Leftovers) == 0 {
			say("nothing to remove")
		}
		return err
	})
}

// Repair mends a damaged registry.
func Repair(c *cli.Context) error {
	return onRegistry(c, func(s site) error {
		repaired, err := s.Repair(c)
		if err != nil {
			return err
		}
		if repaired.Damage == nil {
			say("nothing to repair")
			return nil
		}
		say("kept the damaged file %s: %v", repaired.Damage.Path, repaired.Damage.Cause)
		for _, entry := range repaired.Entries {
			say("restored %s", s.describe(entry))
		}
		c.Logf("a claim that only the damaged part recorded is lost; check that each running job is listed")
		return nil
	})
}
