package report

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

const csvHeader = "time,elapsed_seconds,window_seconds,node,gpu,gpu_uuid,cpus_used,cpus_allocated,gpu_percent," +
	"memory_used_bytes,memory_high_bytes,memory_cache_bytes,memory_limit_bytes,oom_kills," +
	"busiest_program,running_tasks,unavailable\n"

// CSV writes a row for each sample of a node, and one for each of its GPUs. An unavailable figure is an empty cell.
func CSV(ctx context.Context, recording io.Reader, out io.Writer) error {
	rows := cells(csvHeader)
	var shared cells
	var none usage.Figure
	_, err := Read(ctx, recording, func(s *usage.Summary, line *usage.Line) error {
		node, at := s.Node(line.Node), s.Start.Add(time.Duration(line.Time.Value*float64(time.Second)))
		shared = at.UTC().AppendFormat(shared[:0], "2006-01-02T15:04:05.000Z")
		shared = shared.figures(line.Time, line.Seconds).names(node.Node)
		rows = append(rows, shared...).names("", "").
			figures(line.CPUs, node.CPUsAllocated, none, line.Memory, line.MemoryHigh, line.Cache, node.MemoryLimit, line.OOMKills).
			names(busiestOf(line), usage.ListTasks(line.Tasks), reasons(node.Unavailable)).end()
		for i, gpu := range node.GPUs {
			rows = append(rows, shared...).figures(usage.Known(i)).names(gpu.UUID).
				figures(none, none, line.GPUPercent.At(i), line.GPUMemory.At(i), none, none, gpu.MemoryTotal, none).
				names("", "", reasons(gpu.Unavailable)).end()
		}
		_, err := out.Write(rows)
		rows = rows[:0]
		return err
	})
	if err == nil { // a recording with no samples still has the header to write
		_, err = out.Write(rows)
	}
	return err
}

// cells are CSV text. Package csv wants a string for each number, and takes twice as long over millions of rows.
type cells []byte

func (c cells) end() cells { return append(c, '\n') }

func (c cells) figures(figures ...usage.Figure) cells {
	for _, figure := range figures {
		c = figure.Append(append(c, ','))
	}
	return c
}

// names keeps a spreadsheet from taking a name for a formula, and a terminal from acting on it.
func (c cells) names(names ...string) cells {
	for _, name := range names {
		if c = append(c, ','); name == "" {
			continue
		}
		name = text.Line(name)
		if start := strings.TrimSpace(name); start != "" && strings.ContainsAny(start[:1], "=+-@") {
			name = "'" + name
		}
		if strings.Contains(name, ",") || strings.Contains(name, `"`) {
			name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		c = append(c, name...)
	}
	return c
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
