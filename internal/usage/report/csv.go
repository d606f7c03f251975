package report

import (
	"context"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

var csvHeader = []string{
	"time", "elapsed_seconds", "window_seconds", "node", "gpu", "gpu_uuid", "cpus_used", "cpus_allocated", "gpu_percent",
	"memory_used_bytes", "memory_high_bytes", "memory_cache_bytes", "memory_limit_bytes", "oom_kills",
	"busiest_program", "running_tasks", "unavailable",
}

// CSV writes a row for each sample of a node, and one for each of its GPUs. An unavailable figure is an empty cell.
func CSV(ctx context.Context, recording io.Reader, out io.Writer) error {
	rows := csv.NewWriter(out)
	_ = rows.Write(csvHeader) // the writer keeps the error
	_, err := Read(ctx, recording, func(s *usage.Summary, line *usage.Line) error {
		node := s.Node(line.Node)
		at := s.Start.Add(time.Duration(line.Time.Value * float64(time.Second))).UTC().Format("2006-01-02T15:04:05.000Z")
		elapsed, window, name := line.Time.String(), line.Seconds.String(), cell(node.Node)
		err := rows.Write([]string{
			at, elapsed, window, name, "", "", line.CPUs.String(), node.CPUsAllocated.String(), "",
			line.Memory.String(), line.MemoryHigh.String(), line.Cache.String(), node.MemoryLimit.String(), line.OOMKills.String(),
			cell(busiestOf(line)), cell(usage.ListTasks(line.Tasks)), cell(reasons(node.Unavailable)),
		})
		for _, gpu := range node.GPUs {
			err = rows.Write([]string{
				at, elapsed, window, name, strconv.Itoa(gpu.Index), cell(gpu.UUID), "", "", item(line.GPUPercent, gpu.Index).String(),
				item(line.GPUMemory, gpu.Index).String(), "", "", gpu.MemoryTotal.String(), "", "", "", cell(reasons(gpu.Unavailable)),
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	rows.Flush()
	return rows.Error()
}

// cell keeps a spreadsheet from taking a name for a formula, and a terminal from acting on it.
func cell(name string) string {
	name = text.Line(name)
	if start := strings.TrimSpace(name); start != "" && strings.ContainsAny(start[:1], "=+-@") {
		return "'" + name
	}
	return name
}

func item(figures []usage.Figure, index int) usage.Figure {
	if index >= len(figures) {
		return usage.Figure{}
	}
	return figures[index]
}

func busiestOf(line *usage.Line) (busiest string) {
	most := -1.0
	for name, seconds := range line.CPUSeconds {
		if seconds.Value > most || seconds.Value == most && name < busiest {
			busiest, most = name, seconds.Value
		}
	}
	return busiest
}

func reasons(unavailable usage.Reasons) string {
	if len(unavailable) == 0 {
		return ""
	}
	return strings.Join(slices.Compact(slices.Sorted(maps.Values(unavailable))), "; ")
}
