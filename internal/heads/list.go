package heads

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

const userLookupTimeout = 2 * time.Second

type listing struct {
	Registry string            `json:"registry"`
	Entries  []row             `json:"entries"`
	Queue    []scheduler.JobID `json:"queue"`
}

type row struct {
	Owner string `json:"owner"`
	scheduler.Run
	State      string    `json:"state"`
	Detail     string    `json:"detail"`
	Head       string    `json:"head"`
	Instance   int       `json:"instance"`
	Claimed    time.Time `json:"claimed"`
	AgeSeconds int64     `json:"age_seconds"`
}

// List prints the entries and the queue.
func List(c *cli.Context, asJSON bool) error {
	return onRegistry(c, func(s site) error {
		verdicts, err := s.verdicts(c)
		if err != nil {
			return err
		}
		l := listing{Registry: s.dir, Entries: []row{}}
		if l.Queue, err = s.Queue(c); err != nil {
			return err
		}
		names := userNames(c, verdicts)
		for _, v := range verdicts {
			l.Entries = append(l.Entries, row{
				names[strconv.Itoa(v.Owner.UID)], v.Owner, v.Liveness.String(), v.Detail, v.Head, v.Instance,
				v.Claimed, int64(max(time.Since(v.Claimed), 0) / time.Second),
			})
		}
		if asJSON {
			return cli.PrintJSON(l)
		}
		return s.printTable(l)
	})
}

// ListHeads prints the nodes of this cluster that may host a head.
func ListHeads(c *cli.Context, asJSON bool) error {
	return onRegistry(c, func(s site) error {
		verdicts, err := s.verdicts(c)
		if err != nil {
			return err
		}
		heads := []string{}
		for _, verdict := range verdicts {
			if verdict.Owner.Cluster == s.cluster && verdict.Liveness != scheduler.Over {
				heads = append(heads, verdict.Head)
			}
		}
		slices.SortFunc(heads, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		if heads = slices.Compact(heads); asJSON {
			return cli.PrintJSON(heads)
		}
		_, err = fmt.Println(hostlist.Fold(heads))
		return err
	})
}

// verdicts goes on without the scheduler: a list of unknown owners is still true.
func (s site) verdicts(c *cli.Context) ([]headnodes.Verdict, error) {
	entries, err := s.Entries(c)
	if err != nil {
		return nil, err
	}
	verdicts, err := s.Judge(c, entries)
	if err != nil && c.Err() == nil {
		c.Logf("some states are unknown, because %v", err)
	}
	return verdicts, context.Cause(c)
}

func (s site) printTable(l listing) error {
	var rows [][]string
	for _, r := range l.Entries {
		rows = append(rows, []string{
			r.Owner, s.jobName(r.Run), strconv.Itoa(r.Restart), r.Head, strconv.Itoa(r.Instance),
			(time.Duration(r.AgeSeconds) * time.Second).String(), r.State + " (" + r.Detail + ")",
		})
	}
	err := cli.PrintTable([]string{"OWNER", "JOB", "RESTART", "HEAD", "INSTANCE", "AGE", "STATE"}, rows)
	if err == nil && len(l.Queue) > 0 {
		_, err = fmt.Println("queue:", strings.Trim(fmt.Sprint(l.Queue), "[]"))
	}
	return err
}

// userNames maps uids to names, or to themselves. It asks getent, because a static binary cannot see LDAP's users.
func userNames(ctx context.Context, verdicts []headnodes.Verdict) map[string]string {
	names := map[string]string{}
	for _, verdict := range verdicts {
		uid := strconv.Itoa(verdict.Owner.UID)
		names[uid] = uid
	}
	if len(names) == 0 {
		return names
	}
	ctx, cancel := context.WithTimeout(ctx, userLookupTimeout)
	defer cancel()
	// It fails if any user is unknown, and prints the others all the same.
	accounts, _ := exec.CommandContext(ctx, "getent", slices.AppendSeq([]string{"passwd"}, maps.Keys(names))...).Output()
	for account := range strings.Lines(string(accounts)) {
		if fields := strings.Split(account, ":"); len(fields) > 2 {
			names[fields[2]] = fields[0]
		}
	}
	return names
}
