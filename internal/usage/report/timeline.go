package report

import (
	"math"
	"strconv"

	"github.com/berth-hpc/berth/internal/usage"
)

const (
	// mostBuckets is about a chart's width in pixels. mostPoints, at up to five bytes each, bounds the page's size.
	mostBuckets = 1200
	mostPoints  = 1_600_000
	// levels is the resolution of a series, as a share of its highest value.
	levels = 999
)

// A timeline holds all series in buckets of time, which double in width whenever there are too many.
type timeline struct {
	width   float64
	buckets int
	nodes   []*nodeSeries
	all     []*series
}

type nodeSeries struct {
	CPUs       *series   `json:"cpus"`
	Memory     *series   `json:"memory"`
	Cache      *series   `json:"cache"`
	GPUPercent []*series `json:"gpu"`
	GPUMemory  []*series `json:"gpu_memory"`
}

// A series keeps each bucket's mean, or its highest value where a spike matters, as it does for memory.
type series struct {
	highest bool
	cells   []bucket
}

// A bucket is empty while its weight is 0.
type bucket struct{ value, weight float32 }

func (t *timeline) newSeries(highest bool) *series {
	t.all = append(t.all, &series{highest: highest})
	return t.all[len(t.all)-1]
}

// node makes sure that a node and its GPUs have series.
func (t *timeline) node(node *usage.NodeSummary) *nodeSeries {
	for len(t.nodes) <= node.Index {
		t.nodes = append(t.nodes, &nodeSeries{t.newSeries(false), t.newSeries(true), t.newSeries(false), []*series{}, []*series{}})
	}
	n := t.nodes[node.Index]
	for len(n.GPUPercent) < len(node.GPUs) {
		n.GPUPercent, n.GPUMemory = append(n.GPUPercent, t.newSeries(false)), append(n.GPUMemory, t.newSeries(true))
	}
	return n
}

func (t *timeline) add(s *usage.Summary, line *usage.Line) error {
	n := t.node(s.Node(line.Node))
	to := line.Time.Value
	from := max(to-line.Seconds.Value, 0)
	t.reach(to)
	for index := int(from / t.width); float64(index)*t.width < to; index++ {
		overlap := float32(min(to, float64(index+1)*t.width) - max(from, float64(index)*t.width))
		n.CPUs.add(index, line.CPUs, overlap)
		n.Memory.add(index, line.Memory.Max(line.MemoryHigh), overlap)
		n.Cache.add(index, line.Cache, overlap)
		for gpu, percent := range line.GPUPercent {
			n.GPUPercent[gpu].add(index, percent, overlap)
		}
		for gpu, used := range line.GPUMemory {
			n.GPUMemory[gpu].add(index, used, overlap)
		}
	}
	return nil
}

// reach makes room for a time.
func (t *timeline) reach(seconds float64) {
	allowed := min(mostBuckets, max(mostPoints/max(len(t.all), 1), 2))
	for t.buckets = max(t.buckets, int(math.Ceil(seconds/t.width))); t.buckets > allowed; t.buckets = (t.buckets + 1) / 2 {
		t.width *= 2
		for _, s := range t.all {
			s.halve()
		}
	}
}

func (s *series) add(index int, figure usage.Figure, weight float32) {
	if !figure.Known || weight <= 0 {
		return
	}
	for len(s.cells) <= index {
		s.cells = append(s.cells, bucket{})
	}
	s.cells[index] = s.merge(s.cells[index], bucket{float32(figure.Value), weight})
}

func (s *series) merge(a, b bucket) bucket {
	weight := a.weight + b.weight
	if s.highest || weight == 0 {
		return bucket{max(a.value, b.value), weight}
	}
	return bucket{(a.value*a.weight + b.value*b.weight) / weight, weight}
}

func (s *series) halve() {
	for index, cell := range s.cells {
		if index%2 == 1 {
			cell = s.merge(s.cells[index/2], cell)
		}
		s.cells[index/2] = cell
	}
	s.cells = s.cells[:(len(s.cells)+1)/2]
}

// MarshalJSON writes {"unit": U, "steps": [...]}, where a bucket's value is U times its step, or null.
func (s *series) MarshalJSON() ([]byte, error) {
	var top float32
	for _, cell := range s.cells {
		top = max(top, cell.value)
	}
	unit := float64(top) / levels
	if unit == 0 {
		unit = 1
	}
	encoded := append(strconv.AppendFloat([]byte(`{"unit":`), unit, 'g', 7, 64), `,"steps":[`...)
	for index, cell := range s.cells {
		if index > 0 {
			encoded = append(encoded, ',')
		}
		if cell.weight == 0 {
			encoded = append(encoded, "null"...)
		} else {
			encoded = strconv.AppendInt(encoded, int64(math.Round(float64(cell.value)/unit)), 10)
		}
	}
	return append(encoded, "]}"...), nil
}
