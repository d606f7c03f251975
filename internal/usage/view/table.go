// Package view shows live figures in a terminal: once as tables, or as a screen that follows them.
package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

const mostProcesses = 10

// Tables writes the nodes, their GPUs, the busiest processes, Ray's tasks, and why any figure is missing.
func Tables(out io.Writer, nodes []usage.Snapshot) error {
	var blocks []string
	for _, rows := range [][][]string{nodeRows(nodes), cpuRows(nodes), gpuRows(nodes), processRows(nodes), taskRows(nodes)} {
		if len(rows) > 1 {
			blocks = append(blocks, text.Table(rows))
		}
	}
	if notes := notes(nodes); len(notes) > 0 {
		blocks = append(blocks, strings.Join(notes, "\n")+"\n")
	}
	_, err := io.WriteString(out, strings.Join(blocks, "\n"))
	return err
}

func notes(nodes []usage.Snapshot) []string {
	notes := usage.Group(nodes, func(s usage.Snapshot) (string, []string) { return s.Node, s.Caveats() }, "%s: %s")
	for i, note := range notes {
		notes[i] = text.Line(note)
	}
	return notes
}

func nodeRows(nodes []usage.Snapshot) [][]string {
	rows := [][]string{{"NODE", "CPUS", "MEMORY", "CACHE", "PEAK+CACHE", "OOM KILLS", "NODE-WIDE CPUS", "NODE-WIDE MEMORY"}}
	for _, s := range nodes {
		rows = append(rows, []string{
			s.Node, cpusOf(s.CPUsUsed, s.CPUsAllocated), bytesOf(s.MemoryUsed, s.MemoryLimit), s.MemoryCache.Bytes(), s.MemoryPeak.Bytes(),
			s.OOMKills.Count(), cpusOf(s.NodeWide.CPUsUsed, s.NodeWide.CPUs), bytesOf(s.NodeWide.MemoryUsed, s.NodeWide.MemoryTotal),
		})
	}
	return rows
}

func cpusOf(used, all usage.Figure) string  { return used.CPUs() + " / " + all.Count() }
func bytesOf(used, all usage.Figure) string { return used.Bytes() + " / " + all.Bytes() }

// cpuRows gives few CPUs in percent, and many as a bar each.
func cpuRows(nodes []usage.Snapshot) [][]string {
	const mostAsNumbers = 16
	rows := [][]string{{"NODE", "USE PER CPU"}}
	for _, s := range nodes {
		each := perCPUBars(s)
		if len(s.PerCPU) <= mostAsNumbers {
			each = ""
			for _, cpu := range s.PerCPU {
				each += fmt.Sprintf("%4s ", cpu.Percent.Percent())
			}
		}
		if len(s.PerCPU) > 0 {
			rows = append(rows, []string{s.Node, strings.TrimRight(each, " ") + perCPUMark(s)})
		}
	}
	return rows
}

func perCPUBars(s usage.Snapshot) string {
	shares := make([]usage.Figure, len(s.PerCPU))
	for i, cpu := range s.PerCPU {
		shares[i] = cpu.Percent.Of(hundred)
	}
	return sparkline(shares, len(shares))
}

func perCPUMark(s usage.Snapshot) string {
	if s.PerCPUScope == cgroup.Node {
		return "  (node-wide)"
	}
	return ""
}

func gpuRows(nodes []usage.Snapshot) [][]string {
	rows := [][]string{{"NODE", "GPU", "USE", "MEMORY USED", "FREE", "NAME", "THE JOB'S PROCESSES"}}
	for _, s := range nodes {
		for _, g := range s.GPUs {
			rows = append(rows, []string{
				s.Node, fmt.Sprint(g.Index), g.Percent.Percent(), g.MemoryUsed.Bytes(), g.MemoryFree.Bytes(),
				cmp.Or(g.Name, usage.NotAvailable), gpuProcesses(g),
			})
		}
	}
	return rows
}

func gpuProcesses(g usage.GPU) string {
	if g.Unavailable["processes"] != "" {
		return usage.NotAvailable
	}
	names := make([]string, len(g.Processes))
	for i, p := range g.Processes {
		names[i] = fmt.Sprintf("%s (pid %d, %s)", p.Name, p.PID, p.Memory.Bytes())
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func processRows(nodes []usage.Snapshot) [][]string {
	type placed struct {
		node string
		usage.Process
	}
	var all []placed
	for _, s := range nodes {
		for _, p := range s.Processes {
			if p.CPUsUsed.Value > 0 {
				all = append(all, placed{s.Node, p})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(b.CPUsUsed.Value, a.CPUsUsed.Value) })
	rows := [][]string{{"NODE", "PID", "CPUS", "RESIDENT", "BUSIEST PROCESSES"}}
	for _, p := range all[:min(len(all), mostProcesses)] {
		rows = append(rows, []string{p.node, fmt.Sprint(p.PID), p.CPUsUsed.CPUs(), p.Resident.Bytes(), p.Name})
	}
	return rows
}

func taskRows(nodes []usage.Snapshot) [][]string {
	rows := [][]string{{"NODE", "RAY TASKS"}}
	for _, s := range nodes {
		if len(s.RunningTasks) > 0 {
			rows = append(rows, []string{s.Node, tasksOf(s)})
		}
	}
	return rows
}

func tasksOf(s usage.Snapshot) string { return usage.ListTasks(usage.Tally(s.RunningTasks)) }
