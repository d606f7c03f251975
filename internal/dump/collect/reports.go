package collect

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/berth-hpc/berth/internal/dump/findings"
)

const (
	// reportPatience bounds the reports, which ask drivers and filesystems that may hang.
	reportPatience = 10 * time.Second
	// The reports together get one part in reportsShare of a node's room.
	reportsShare = 4
)

// A report is a file that berth writes about the node.
type report struct {
	bytes.Buffer
	name  string
	facts []string
	err   error
}

// pending holds the reports that are being written, each by its own goroutine.
type pending struct {
	waiting []string
	done    chan *report
}

func (n *node) reporters() []reporter {
	return []reporter{
		{Cgroup, "cgroup.txt", n.reportCgroup},
		{Processes, "processes.txt", n.reportProcesses},
		{Limits, "limits.txt", n.reportLimits},
		{Environment, "environment.txt", n.reportEnvironment},
		{Interfaces, "interfaces.txt", reportInterfaces},
		{Disks, "disks.txt", n.reportDisks},
		{GPUs, "gpus.txt", n.reportGPUs},
		{Packages, "pip_packages.txt", n.reportPackages},
	}
}

type reporter struct {
	part  Part
	name  string
	write func(context.Context, *report) error
}

func (n *node) startReports(ctx context.Context) *pending {
	reporters := n.reporters()
	p := &pending{done: make(chan *report, len(reporters))}
	for _, reporter := range reporters {
		if !n.Has(reporter.part) {
			continue
		}
		p.waiting = append(p.waiting, reporter.name)
		go func() {
			r := &report{name: reporter.name}
			r.err = reporter.write(ctx, r)
			p.done <- r
		}()
	}
	return p
}

// ready returns the reports that are done.
func (p *pending) ready() (reports []*report) {
	for len(p.done) > 0 {
		reports = append(reports, p.take(<-p.done))
	}
	return reports
}

// next waits for a report, or gives up on all that remain.
func (p *pending) next(ctx context.Context) []*report {
	if reports := p.ready(); len(reports) > 0 || len(p.waiting) == 0 {
		return reports
	}
	select {
	case r := <-p.done:
		return []*report{p.take(r)}
	case <-ctx.Done():
		var late []*report
		for _, name := range p.waiting {
			late = append(late, &report{name: name, err: fmt.Errorf("no answer within %v", reportPatience)})
		}
		p.waiting = nil
		return late
	}
}

func (p *pending) take(r *report) *report {
	p.waiting = slices.DeleteFunc(p.waiting, func(name string) bool { return name == r.name })
	return r
}

func (c *collector) addReports(reports []*report) error {
	for _, r := range reports {
		if r.err != nil {
			c.fail(r.name, r.err)
		}
		for _, fact := range r.facts {
			c.facts = append(c.facts, findings.Finding{File: r.name, Time: time.Now(), Rough: true, Text: c.secrets.Text(fact), Fact: true})
		}
		if r.err != nil && r.Len() == 0 {
			continue
		}
		room := cmp.Or(c.MaxBytes/reportsShare, math.MaxInt64)/int64(len(c.reporters())) - entryBytes
		content := newSource(bytes.NewReader(r.Bytes()), r.name, int64(r.Len()), time.Now(), false)
		if err := c.add(content, max(min(room, cmp.Or(c.MaxFileBytes, room)), 0)); err != nil {
			return err
		}
	}
	return nil
}

func table(out io.Writer, header string, write func(rows io.Writer)) error {
	rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(rows, header)
	write(rows)
	return rows.Flush()
}
