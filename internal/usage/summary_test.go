package usage

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/cgroup"
)

const gib = 1 << 30

// A load is one node's steady use for an hour, of 16 CPUs and 64 GiB. A negative GPU use is unavailable.
type load struct {
	cpus, memoryGiB float64
	kills           int
	gpus            []float64
}

func begin(t rapid.TB, lines ...Line) *Summary {
	s := &Summary{}
	add(t, s, append([]Line{{Kind: Header, Version: Version, Start: &time.Time{}}}, lines...)...)
	return s
}

func add(t rapid.TB, s *Summary, lines ...Line) {
	for _, line := range lines {
		if err := s.Add(&line); err != nil {
			t.Fatal(err)
		}
	}
}

func summarize(t rapid.TB, loads ...load) *Summary {
	s := begin(t)
	for i, l := range loads {
		name := fmt.Sprintf("n%d", i+1)
		node := Line{Kind: NodeLine, Node: name, Scope: cgroup.Job, CPUsAllocated: Known(16), MemoryLimit: Known(64 * gib)}
		sample := Line{
			Kind: Sample, Node: name, Time: Known(3600), Seconds: Known(3600),
			CPUs: Known(l.cpus), Memory: Known(0), MemoryHigh: Known(l.memoryGiB * gib), OOMKills: Known(l.kills),
		}
		for _, use := range l.gpus {
			node.Devices, sample.GPUPercent = append(node.Devices, Device{}), append(sample.GPUPercent, Figure{max(use, 0), use >= 0})
		}
		add(t, s, node, sample)
	}
	add(t, s, Line{Kind: End, Time: Known(3600), ExitCode: Known(0)})
	return s
}

func options(s *Summary) string {
	return strings.ReplaceAll(strings.Join(s.Directives(), " "), "#SBATCH ", "")
}

func TestFindingsAndAdvice(t *testing.T) {
	for _, c := range []struct {
		loads    []load
		findings []string
		advice   string
	}{
		{[]load{{cpus: 16, memoryGiB: 40}, {cpus: 15, memoryGiB: 30}}, nil, "--nodes=2 --cpus-per-task=16 --mem=48G"},
		{[]load{{cpus: 2, memoryGiB: 1}}, []string{"Low CPU use: 12% of the allocation on average."}, "--nodes=1 --cpus-per-task=3 --mem=1280M"},
		{[]load{{cpus: 20, memoryGiB: 60}}, []string{"Memory near the limit: n1 reached 90% of it or more."}, "--nodes=1 --cpus-per-task=24 --mem=72G"},
		{[]load{{cpus: 8, memoryGiB: 20, kills: 1}}, []string{"Out of memory: the kernel killed processes on n1."}, "--nodes=1 --cpus-per-task=10 --mem=128G"},
		{
			[]load{{cpus: 16, memoryGiB: 10}, {cpus: 8}, {cpus: 0.1}, {cpus: 0.1, memoryGiB: 30}},
			[]string{"Idle nodes: n[3-4].", "Imbalance between nodes: n1 used 100% of its CPUs and n2 50%."},
			"--nodes=3 --cpus-per-task=16 --mem=36G",
		},
		{
			[]load{{cpus: 0.1, memoryGiB: 10, gpus: []float64{90, 0}}, {cpus: 0.1, gpus: []float64{40, 0}}},
			[]string{"Idle GPUs: n[1-2] GPU 1.", "Imbalance between GPUs: n1 GPU 0 was 90% busy and n2 GPU 0 40%."},
			"--nodes=2 --cpus-per-task=1 --mem=12G --gpus-per-node=1",
		},
		// A GPU whose use is unknown, as under MIG, is not idle.
		{[]load{{cpus: 16, memoryGiB: 10, gpus: []float64{-1, -1}}}, nil, "--nodes=1 --cpus-per-task=16 --mem=12G --gpus-per-node=2"},
	} {
		s := summarize(t, c.loads...)
		if diff := cmp.Diff(c.findings, s.Findings()); diff != "" {
			t.Errorf("%v:\n%s", c.loads, diff)
		}
		if got, want := options(s), c.advice+" --time=01:20:00"; got != want {
			t.Errorf("%v:\ngot  %s\nwant %s", c.loads, got, want)
		}
	}
}

func TestAdviceLeavesOutWhatIsUnknown(t *testing.T) {
	s := summarize(t, load{cpus: 16, memoryGiB: 0.5})
	s.Ray, s.ExitCode = true, Known(143)
	if got := options(s); got != "--nodes=1 --cpus-per-task=16 --mem=2G" {
		t.Errorf("failed work on Ray gets %q", got)
	}
	s = begin(t, Line{Kind: NodeLine, Node: "n1", CPUsAllocated: Known(4)})
	if got := options(s); got != "" {
		t.Errorf("no sample gets %q", got)
	}
	add(t, s, Line{Kind: Sample, Node: "n1", Time: Known(60), Seconds: Known(60)})
	if got := options(s); got != "--nodes=1" || s.Findings() != nil || s.Headlines() != nil {
		t.Errorf("a sample with no figures gets %q, %q and %q", got, s.Findings(), s.Headlines())
	}
}

func TestAShortRunGetsOnlyTheAdviceThatItSupports(t *testing.T) {
	const all = "--nodes=1 --cpus-per-task=2 --mem=12G --time=00:05:00"
	for _, c := range []struct {
		samples, kills int
		report, log    string
	}{
		{3, 0, "--mem=12G --time=00:05:00", ""},
		{3, 1, "--mem=128G --time=00:05:00", "Out of memory: the kernel killed processes on n1.|would fit next time: #SBATCH --mem=128G"},
		{enoughSamples, 0, all, ""},
		{longEnough, 0, all, "Low CPU use: 6% of the allocation on average.|would fit next time: #SBATCH " + all},
	} {
		s := begin(t, Line{Kind: NodeLine, Node: "n1", CPUsAllocated: Known(16), MemoryLimit: Known(64 * gib)})
		for i := range c.samples {
			add(t, s, Line{Kind: Sample, Node: "n1", Time: Known(i + 1), Seconds: Known(1), CPUs: Known(1), Memory: Known(10 * gib), OOMKills: Known(c.kills)})
		}
		add(t, s, Line{Kind: End, Time: Known(c.samples), ExitCode: Known(0)})
		if report, log := options(s), strings.Join(s.Brief(0)[1:], "|"); report != c.report || log != c.log {
			t.Errorf("%d samples and %d kills: the report has %q and the log %q", c.samples, c.kills, report, log)
		}
	}
}

func TestMeansWeighByTimeAndTheAdviceCoversTheWork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := begin(t, Line{Kind: NodeLine, Node: "n1", CPUsAllocated: Known(64), MemoryLimit: Known(1 << 40)})
		var cpuSeconds, seconds, elapsed, peak float64
		for range rapid.IntRange(1, 50).Draw(t, "samples") {
			window := float64(rapid.IntRange(1, 60).Draw(t, "window"))
			cpus, memory := Known(rapid.Float64Range(0, 64).Draw(t, "cpus")), Known(rapid.Int64Range(1, 1<<40).Draw(t, "memory"))
			if elapsed, peak = elapsed+window, max(peak, memory.Value); seconds == 0 || rapid.Bool().Draw(t, "available") {
				cpuSeconds, seconds = cpuSeconds+cpus.Value*window, seconds+window
			} else {
				cpus = Figure{}
			}
			add(t, s, Line{Kind: Sample, Node: "n1", Time: Known(elapsed), Seconds: Known(window), CPUs: cpus, Memory: memory})
		}
		add(t, s, Line{Kind: End, Time: Known(elapsed), ExitCode: Known(0)})
		mean, fit := s.Nodes[0].CPUsMean.Figure().Value, s.Fit()
		if math.Abs(mean-cpuSeconds/seconds) > 1e-9 {
			t.Fatalf("the mean is %v, want %v", mean, cpuSeconds/seconds)
		}
		if s.showsUse() && float64(fit.CPUs) < mean-1e-9 || fit.CPUs > 64 || float64(fit.MemoryBytes) < 1.2*peak || fit.Time.Seconds() < 1.25*elapsed {
			t.Fatalf("%+v does not fit %v CPUs, %v bytes and %v s", fit, mean, peak, elapsed)
		}
	})
}

func TestEverNewTaskNamesKeepTheSummarySmall(t *testing.T) {
	s := begin(t, Line{Kind: NodeLine, Node: "n1"})
	for i := range 3 * maxPrograms {
		programs := map[string]Figure{"steady": Known(1), fmt.Sprint("trial-", i): Known(2)}
		add(t, s, Line{Kind: Sample, Node: "n1", Time: Known(i), Seconds: Known(1), CPUSeconds: programs})
	}
	if programs := s.Programs(); len(programs) > maxPrograms || programs[0].Name != "steady" || programs[0].CPUSeconds != Known(3*maxPrograms) {
		t.Errorf("%d programs, led by %v", len(programs), programs[0])
	}
}

func TestWindowsGrow(t *testing.T) {
	for elapsed, want := range map[time.Duration]time.Duration{0: 1, 9 * time.Minute: 1, time.Hour: 12, 5 * time.Hour: 60, 48 * time.Hour: 60} {
		if got := (Request{}).Window(elapsed); got != want*time.Second {
			t.Errorf("after %v the window is %v", elapsed, got)
		}
	}
}

func TestSpan(t *testing.T) {
	for seconds, want := range map[float64]string{2.54: "2.5s", 20: "20s", 190: "3m10s", 600: "10m", 3599.9: "1h", 4200: "1h10m", 172800: "48h"} {
		if got := Span(seconds); got != want {
			t.Errorf("%v is %q, want %q", seconds, got, want)
		}
	}
}

func TestEarlierRecordingsAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "usage.jsonl")
	link := filepath.Join(t.TempDir(), "latest")
	if err := os.Symlink(path, link); err != nil {
		t.Fatal(err)
	}
	for i, run := range []string{"first", "second", "third"} {
		f, _, err := create([]string{path, link}[i%2])
		if err != nil {
			t.Fatal(err)
		}
		f.write(&Line{Kind: Kind(run)})
		if err := f.close(); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, name := range []string{"usage.1.jsonl", "usage.2.jsonl", "usage.jsonl"} {
		content, _ := os.ReadFile(filepath.Join(filepath.Dir(path), name))
		got = append(got, strings.Trim(strings.TrimPrefix(string(content), `{"type"`), ":\"}\n"))
	}
	if !slices.Equal(got, []string{"first", "second", "third"}) {
		t.Errorf("the files hold %q", got)
	}
}
