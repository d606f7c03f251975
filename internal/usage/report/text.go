package report

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

const mostPrograms = 10

// An overview is a summary with all that is concluded from it. It is the JSON report, and the page's data.
type overview struct {
	*usage.Summary
	Programs []usage.Program `json:"programs"`
	Findings []string        `json:"findings"`
	Caveats  []string        `json:"caveats"`
	Sbatch   []string        `json:"sbatch"`
}

func overviewOf(s *usage.Summary) overview {
	programs := slices.DeleteFunc(s.Programs(), func(p usage.Program) bool { return p.Percent.Value < 0.5 })
	return overview{
		s, programs[:min(len(programs), mostPrograms)],
		append([]string{}, s.Findings()...), append([]string{}, s.Caveats()...), s.Directives(),
	}
}

func (o overview) Title() string {
	if o.Job == "" {
		return "Usage"
	}
	return "Job " + string(o.Job)
}

func (o overview) Subtitle() string {
	subtitle := fmt.Sprintf("%s for %s from %s", text.Count(len(o.Nodes), "node"), usage.Span(o.Seconds), o.Start.Format("2006-01-02 15:04:05 -0700"))
	if o.Cluster != "" {
		subtitle += " on " + o.Cluster
	}
	if o.ExitCode.Known {
		subtitle += ", exit code " + o.ExitCode.String()
	}
	return subtitle
}

// JSON writes the summary and its conclusions for programs.
func JSON(ctx context.Context, recording io.Reader, out io.Writer) error {
	summary, err := Read(ctx, recording, nil)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(overviewOf(summary))
}

// Text writes the tables first and the conclusions last, where a terminal leaves them in view.
func Text(ctx context.Context, recording io.Reader, out io.Writer) error {
	summary, err := Read(ctx, recording, nil)
	if err != nil {
		return err
	}
	o := overviewOf(summary)
	var rows [][]string
	row := func(cells ...string) { rows = append(rows, cells) }
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			row()
			row(title)
		}
		for _, line := range lines {
			row("  " + line)
		}
	}
	row(o.Title() + ": " + o.Subtitle())
	row()
	row("NODE", "CPUS MEAN", "CPUS P95", "ALLOCATED", "MEMORY MEAN", "PEAK", "LIMIT", "OOM KILLS")
	for _, n := range o.Nodes {
		row(n.Node, n.CPUsMean.Figure().CPUs()+" ("+n.CPUShare().Share()+")", n.CPUsBusy.Figure().CPUs(), n.CPUsAllocated.Count(),
			n.MemoryMean.Figure().Bytes(), n.MemoryPeak.Bytes(), n.MemoryLimit.Bytes(), n.OOMKills.Count())
	}
	if totals := o.Totals(); totals.GPUPercent.Known || totals.GPUMemory.Known {
		row()
		row("NODE", "GPU", "USE MEAN", "USE PEAK", "MEMORY PEAK", "TOTAL", "NAME")
		for _, n := range o.Nodes {
			for _, g := range n.GPUs {
				row(n.Node, fmt.Sprint(g.Index), g.PercentMean.Figure().Percent(), g.PercentPeak.Percent(), g.MemoryPeak.Bytes(), g.MemoryTotal.Bytes(), g.Name)
			}
		}
	}
	if len(o.Programs) > 0 {
		row()
		row("CPU TIME", "PROGRAM OR RAY TASK")
	}
	for _, program := range o.Programs {
		row(program.Percent.Percent(), program.Name)
	}
	section("In all", o.Headlines())
	section("Findings", o.Findings)
	section("Notes", o.Caveats)
	if len(o.Sbatch) > 0 {
		section("Would fit next time", append(o.Sbatch, o.AdviceNote()))
	}
	_, err = io.WriteString(out, text.Table(rows))
	return err
}
