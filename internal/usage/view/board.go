package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

// A board is what the live view shows.
type board struct {
	title string
	nodes []*track
	total track
	// order is the gauge that sorts the nodes, or gauges for their own order.
	order    gauge
	reversed bool
	// flipped asks for the other of the list and the details than would fit best.
	flipped bool
	scroll  int
}

func (b *board) snapshots() []usage.Snapshot {
	snapshots := make([]usage.Snapshot, len(b.nodes))
	for i, node := range b.nodes {
		snapshots[i] = node.Snapshot
	}
	return snapshots
}

// sum adds a column to the whole job's histories.
func (b *board) sum() {
	var all usage.Snapshot
	for _, node := range b.nodes {
		if node.CPUsUsed.Known {
			all.CPUsUsed, all.CPUsAllocated = all.CPUsUsed.Plus(node.CPUsUsed), all.CPUsAllocated.Plus(node.CPUsAllocated)
		}
		if node.MemoryUsed.Known {
			all.MemoryUsed, all.MemoryLimit = all.MemoryUsed.Plus(node.MemoryUsed), all.MemoryLimit.Plus(node.MemoryLimit)
		}
		all.GPUs = append(all.GPUs, node.GPUs...)
	}
	b.total.take(all)
}

func (b *board) shownGauges() []gauge {
	if len(b.total.GPUs) == 0 {
		return []gauge{cpu, memory}
	}
	return []gauge{cpu, memory, gpu}
}

// render lays out one screen: the totals, then every node in detail if that fits, or else a map and a list.
func (b *board) render(width, height int) []row {
	top := []row{b.headline()}
	for _, g := range b.shownGauges() {
		top = append(top, meter(g, gaugeNames[g], g.share(b.total.Snapshot), g.describe(b.total.Snapshot), b.total.history[g], width))
	}
	var bottom []row
	const mostNotes = 2
	notes := notes(b.snapshots())
	for _, note := range notes[:min(len(notes), mostNotes)] {
		bottom = append(bottom, row{{note, faint}})
	}
	room := height - len(top) - len(bottom) - 1
	var body []row
	for _, node := range b.sorted() {
		if len(body) <= room || b.flipped {
			body = append(body, details(node, width)...)
		}
	}
	if fits := len(body) <= room; fits == b.flipped {
		if len(b.nodes) > room-2 {
			top = append(top, b.nodeMap(width, room/2)...)
		}
		var header row
		header, body = b.list(width)
		top = append(top, nil, header)
	}
	room = max(height-len(top)-len(bottom)-1, 0)
	b.scroll = max(min(b.scroll, len(body)-room), 0)
	keys := "q quit  s sort  r reverse  d details"
	if len(body) > room {
		keys += fmt.Sprintf("  ↑↓ rows %d-%d of %d", b.scroll+1, b.scroll+room, len(body))
	}
	body = append(body[b.scroll:], make([]row, room)...)[:room]
	return slices.Concat(top, body, bottom, []row{{{keys, faint}}})
}

func (b *board) headline() row {
	line := row{{b.title, strong}, {"  " + text.Count(len(b.nodes), "node"), plain}}
	silent, kills := 0, 0.0
	for _, node := range b.nodes {
		if kills += node.OOMKills.Value; node.Error != "" {
			silent++
		}
	}
	if silent > 0 {
		line = append(line, span{fmt.Sprintf(", %d without figures", silent), alarming})
	}
	if kills > 0 {
		line = append(line, span{", " + text.Count(int(kills), "out-of-memory kill"), alarming})
	}
	if b.order != gauges {
		line = append(line, span{"  sorted by " + gaugeNames[b.order], faint})
	}
	return line
}

func (b *board) sorted() []*track {
	nodes := slices.Clone(b.nodes)
	if b.order != gauges {
		slices.SortStableFunc(nodes, func(x, y *track) int {
			return cmp.Compare(b.order.share(y.Snapshot).Value, b.order.share(x.Snapshot).Value)
		})
	}
	if b.reversed {
		slices.Reverse(nodes)
	}
	return nodes
}

const labelWidth = 9

// meter is a full-width line with a bar, the figures and a history.
func meter(g gauge, label string, share usage.Figure, figures string, history []usage.Figure, width int) row {
	const shareWidth, figuresWidth = 4, 19
	free := max(width-labelWidth-shareWidth-figuresWidth-5, 8)
	return slices.Concat(row{{pad(label, labelWidth), plain}}, bar(share, free/2, g.look(share)), row{
		{fmt.Sprintf("%*s ", shareWidth, share.Share()), strong}, {pad(figures, figuresWidth), plain}, {sparkline(history, free-free/2), g.look(share)},
	})
}

func details(node *track, width int) []row {
	rows := []row{nil, {{node.Node + "  ", strong}}}
	if node.Error != "" {
		rows[1] = append(rows[1], span{node.Error, alarming})
		return rows
	}
	rows[1] = append(rows[1], span{fmt.Sprintf("cache %s, peak with cache %s, OOM kills %s; node-wide %s CPUs",
		node.MemoryCache.Bytes(), node.MemoryPeak.Bytes(), node.OOMKills.Count(), cpusOf(node.NodeWide.CPUsUsed, node.NodeWide.CPUs)), faint})
	for _, g := range []gauge{cpu, memory} {
		rows = append(rows, meter(g, " "+gaugeNames[g], g.share(node.Snapshot), g.describe(node.Snapshot), node.history[g], width))
	}
	for i, device := range node.GPUs {
		rows = append(rows, meter(gpu, fmt.Sprintf(" GPU %d", i), device.Percent.Of(hundred), bytesOf(device.MemoryUsed, device.MemoryTotal), node.gpuHistory[i], width))
		if len(device.Processes) > 0 {
			rows = append(rows, row{{pad("", labelWidth) + gpuProcesses(device), faint}})
		}
	}
	rows = append(rows, row{{pad(" per CPU", labelWidth), plain}, {perCPUBars(node.Snapshot), busy}, {perCPUMark(node.Snapshot), faint}})
	return append(rows, row{{pad(" running", labelWidth), plain}, {workOf(node.Snapshot), plain}})
}

// workOf names Ray's tasks, or else the busy processes.
func workOf(s usage.Snapshot) string {
	var names []string
	for _, p := range s.Processes {
		if p.CPUsUsed.Value > 0 {
			names = append(names, p.Name+" "+p.CPUsUsed.CPUs())
		}
	}
	return cmp.Or(tasksOf(s), strings.Join(names, ", "))
}

// list has one line for each node.
func (b *board) list(width int) (header row, rows []row) {
	nameWidth := len("NODE")
	for _, node := range b.nodes {
		nameWidth = max(nameWidth, uniseg.StringWidth(node.Node))
	}
	const shareWidth, workWidth, widest = 5, 14, 14
	shown := b.shownGauges()
	// Each gauge has a bar, a number and a history, with a gap after each.
	each := min(max(((width-nameWidth-workWidth)/len(shown)-shareWidth-2)/2, 3), widest)
	heading := pad("NODE", nameWidth)
	for _, g := range shown {
		heading += pad(strings.ToUpper(gaugeNames[g]), 2*each+shareWidth+1)
	}
	for _, node := range b.sorted() {
		line := row{{pad(node.Node, nameWidth), plain}}
		if node.Error != "" {
			rows = append(rows, append(line, span{node.Error, alarming}))
			continue
		}
		for _, g := range shown {
			share := g.share(node.Snapshot)
			line = slices.Concat(line, bar(share, each, g.look(share)), row{
				{fmt.Sprintf("%4s ", share.Share()), plain}, {sparkline(node.history[g], each) + " ", faint},
			})
		}
		rows = append(rows, append(line, span{workOf(node.Snapshot), plain}))
	}
	return row{{heading + "RUNNING", strong}}, rows
}

// nodeMap shows every node at once, as a column each, by the gauge that sorts the list.
func (b *board) nodeMap(width, height int) []row {
	g, nameWidth := b.order%gauges, max(uniseg.StringWidth(b.nodes[len(b.nodes)-1].Node), labelWidth)
	perRow := max((width-nameWidth-1)/10*10, 10)
	if len(b.nodes) > perRow*(height-1) {
		return nil
	}
	rows := []row{{{gaugeNames[g] + " of each node", faint}}}
	for nodes := range slices.Chunk(b.nodes, perRow) {
		line := row{{pad(nodes[0].Node, nameWidth), faint}}
		for _, node := range nodes {
			share := g.share(node.Snapshot)
			if line = append(line, span{string(level(share)), g.look(share)}); !share.Known {
				line[len(line)-1].look = alarming
			}
		}
		rows = append(rows, line)
	}
	return rows
}
