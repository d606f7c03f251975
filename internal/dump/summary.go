package dump

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/dump/findings"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A page is lines for people. What came from a node stays text in it.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) {
	p.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (m manifest) summary() string {
	var p page
	m.describeContents(&p)
	byFolder, names := map[string][]findings.Finding{}, map[string]string{}
	for _, node := range m.Nodes {
		byFolder[node.Folder], names[node.Folder] = node.findings, node.Name
	}
	groups := findings.Merge(byFolder)
	place := func(group findings.Group) string {
		var others []string
		for _, folder := range group.Nodes[1:] {
			others = append(others, names[folder])
		}
		if len(others) == 0 {
			return group.Nodes[0] + "/" + group.File
		}
		return fmt.Sprintf("%s/%s, also on %s", group.Nodes[0], group.File, hostlist.Fold(others))
	}
	logged := slices.DeleteFunc(slices.Clone(groups), func(group findings.Group) bool { return group.Fact })
	if len(logged) == 0 {
		p.linef("No errors were found in the logs.")
	} else {
		p.linef("Earliest errors:")
	}
	for _, group := range logged[:min(len(logged), findings.Shown)] {
		when := group.Time.Local().Format(time.DateTime + ".000")
		if group.Rough {
			when = "by " + group.Time.Local().Format(time.DateTime)
		}
		p.linef("  %s  %s", when, place(group))
		p.linef("    %s", group.Text)
	}
	heading := "Likely cause"
	if m.Occasion == TimeLimit {
		p.linef("%s: the job ran out of time; ask for more, or save and go on with --requeue", heading)
		heading = "Also seen"
	}
	cause, evidence, known := findings.Cause(groups)
	own := slices.IndexFunc(logged, func(group findings.Group) bool { return group.File == collect.JobLogName })
	switch {
	case known:
		p.linef("%s: %s", heading, cause.Name)
		p.linef("  %s: %s", place(evidence), evidence.Text)
		p.linef("  fix: %s", cause.Fix)
	case m.Occasion == TimeLimit:
	case strings.HasPrefix(m.Occasion, ClusterFailed):
		p.linef("%s: %s", heading, strings.TrimPrefix(m.Occasion, ClusterFailed))
	case own >= 0:
		p.linef("%s: an error in the program", heading)
		p.linef("  %s: %s", place(logged[own]), logged[own].Text)
	case len(logged) > 0:
		p.linef("%s: none that berth knows; begin with the earliest error.", heading)
	}
	return p.String()
}

func (m manifest) describeContents(p *page) {
	var complete []string
	var files int
	var bytes int64
	counts, failures, logless := map[collect.Status]int{}, map[string][]string{}, map[string][]string{}
	for _, node := range m.Nodes {
		if files, bytes = files+node.Files, bytes+node.Bytes; node.Error == "" {
			complete = append(complete, node.Name)
		} else {
			failures[node.Error] = append(failures[node.Error], node.Name)
		}
		for _, note := range node.Notes {
			if counts[note.Status]++; note.Path == collect.LogsDir && node.Error == "" {
				logless[note.Reason] = append(logless[note.Reason], node.Name)
			}
		}
	}
	if m.Occasion != "" {
		p.linef("Saved because %s.", m.Occasion)
	}
	p.linef("%s (%s) from %d of %s", text.Count(files, "file"), humanize.IBytes(uint64(bytes)), len(complete), text.Count(len(m.Nodes), "node"))
	if len(counts) > 0 {
		p.linef("%d skipped, %d cut, %d failed: see %s", counts[collect.Skipped], counts[collect.Cut], counts[collect.Failed], manifestFile)
	}
	for _, reason := range slices.Sorted(maps.Keys(failures)) {
		p.linef("Missing or incomplete: %s: %s", hostlist.Fold(failures[reason]), reason)
	}
	for _, reason := range slices.Sorted(maps.Keys(logless)) {
		p.linef("Logs on %s: %s", hostlist.Fold(logless[reason]), reason)
	}
}
