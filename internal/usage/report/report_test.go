package report

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

func fixture(t rapid.TB) string {
	content, err := os.ReadFile("testdata/job.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func render(t rapid.TB, format Format, recording string) string {
	t.Helper()
	var out strings.Builder
	if err := format(context.Background(), strings.NewReader(recording), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	got := render(t, Text, fixture(t))
	for _, part := range []string{
		"Job 7: 2 nodes for 40s", "n01 5.00 (62%) 6.00 8 3.3 GiB 4.0 GiB 8.0 GiB 0", "n01 0 80% 100% 8.0 GiB 16 GiB", "n01 1 n/a n/a 0 B",
		`90% </script><script>document.title='ran'</script>\x1b[2J`, "Lost n02: the connection was lost.", "Idle nodes: n02.",
		"n01: GPU utilization unavailable (not under MIG).",
		"#SBATCH --nodes=2 #SBATCH --cpus-per-task=8 #SBATCH --mem=7G #SBATCH --gpus-per-node=2 #SBATCH --time=00:05:00",
	} {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func TestCSV(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(render(t, CSV, fixture(t)))).ReadAll()
	if err != nil || len(rows) != 8 {
		t.Fatalf("%d rows, %v", len(rows), err)
	}
	const at = "2026-03-02T09:00:10.000Z"
	if diff := cmp.Diff([][]string{
		{at, "10", "10", "n01", "", "", "2", "8", "", "1073741824", "2147483648", "4096", "8589934592", "0", "'=cmd|'/c calc'!A1", "'@SUM(1) x2, load", ""},
		{at, "10", "10", "n01", "0", "GPU-a", "", "", "20", "1073741824", "", "", "17179869184", "", "", "", ""},
		{at, "10", "10", "n01", "1", "MIG-b", "", "", "", "0", "", "", "17179869184", "", "", "", "not under MIG"},
	}, rows[1:4]); diff != "" {
		t.Error(diff)
	}
}

func TestAnyNameIsOneCell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := "a" + rapid.StringOf(rapid.RuneFrom([]rune("b,\"' \r\n\\é"))).Draw(t, "name")
		rows, err := csv.NewReader(bytes.NewReader(cells("first").names(name, "last").end())).ReadAll()
		if diff := cmp.Diff([][]string{{"first", text.Line(name), "last"}}, rows); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestARecordingCutAnywhereStillOpens(t *testing.T) {
	whole := fixture(t)
	for length := strings.Index(whole, "\n"); length < len(whole)-1; length++ {
		// After a crash, a filesystem may have kept a file's length and not its last bytes.
		for _, tail := range []string{"", "\x00\x00\x00"}[:1+length%2] {
			if tail != "" && !strings.Contains(whole[:length], "\n") {
				continue
			}
			if got := render(t, Text, whole[:length]+tail); !strings.Contains(got, "cut off") || strings.Contains(got, "--time") {
				t.Fatalf("cut at %d:\n%s", length, got)
			}
		}
	}
}

func TestARecordingAsEditorsSaveIt(t *testing.T) {
	whole := fixture(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(whole)
	for name, variant := range map[string]string{
		"CRLF": strings.ReplaceAll(whole, "\n", "\r\n"), "BOM": "\uFEFF" + whole, "UTF-16": utf16,
		"blank lines": "\n" + strings.ReplaceAll(whole, "\n", "\n \n"), "no last newline": strings.TrimSpace(whole),
		"later additions": strings.ReplaceAll(whole, `"dt"`, `"watts":[3],"dt"`),
	} {
		if diff := cmp.Diff(render(t, JSON, whole), render(t, JSON, variant)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestDamageIsNamedByItsLine(t *testing.T) {
	whole := fixture(t)
	const sample = `{"type":"sample","node":"n02","t":50,"dt":1}` + "\n"
	edit := func(from, to string) string { return strings.Replace(whole, from, to, 1) }
	for want, recording := range map[string]string{
		"line 1: this is not a recording":                    "",
		"line 1: this is not a recording of":                 "time,node\n1,n01\n",
		"line 1: the recording has version 2":                edit(`"version":1`, `"version":2`),
		"line 4: it is damaged":                              edit(`"cpus":2,`, `"cpus":2,,`),
		"line 5: it is damaged: -0.01 is not a figure":       edit("0.01", "-0.01"),
		`line 5: it is damaged: "x" is not a figure`:         edit("0.01", `"x"`),
		`line 5: no line before it describes the node "n09"`: edit(`"n02","t":10`, `"n09","t":10`),
		`line 6: a sample needs "t" and "dt"`:                edit(`"dt":30,`, ""),
		"line 6: it has figures for 3 GPUs":                  edit("[100,null]", "[1,2,3]"),
		"line 6: its time is more than ten years":            edit(`"t":40`, `"t":1e12`),
		`line 4: its type "sampl" is unknown`:                edit(`"sample"`, `"sampl"`),
		"line 9: a second recording begins here":             whole + whole,
		"line 9: it is longer than":                          whole + strings.Repeat("x", 2*maxLineBytes) + "\n",
		"line 20009: it is damaged":                          whole + strings.Repeat(sample, 20000) + "{\n" + strings.Repeat(sample, 20000),
	} {
		if _, err := Read(t.Context(), strings.NewReader(recording), nil); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFailedReportLosesNothing(t *testing.T) {
	folder := t.TempDir()
	recording, page := filepath.Join(folder, "job.jsonl"), filepath.Join(folder, "job.html")
	files := map[string]string{recording: fixture(t) + "damage\n", page: "the earlier page"}
	for path, content := range files {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, options := range []Options{
		{recording, page, ""}, {recording, recording, ""}, {recording, page, "pdf"}, {folder, page, ""}, {page + "x", page, ""}, {recording, page + "/x", ""},
	} {
		if err := Write(t.Context(), options); exit.CodeOf(err, exit.Failed) != exit.Usage {
			t.Errorf("%v: got %v, want bad usage", options, err)
		}
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if content, _ := os.ReadFile(filepath.Join(folder, entry.Name())); string(content) != files[filepath.Join(folder, entry.Name())] {
			t.Errorf("%s now holds %q", entry.Name(), content)
		}
	}
}

func TestTheTimelineKeepsTotalsAndSpikes(t *testing.T) {
	header := strings.Join(strings.SplitAfter(fixture(t), "\n")[:2], "")
	rapid.Check(t, func(t *rapid.T) {
		recording, elapsed, cpuSeconds, peak := header, 0, 0, 0
		for range rapid.IntRange(1, 60).Draw(t, "samples") {
			window, cpus, memory := rapid.IntRange(1, 5000).Draw(t, "window"), rapid.IntRange(0, 8).Draw(t, "cpus"), rapid.IntRange(0, 9999).Draw(t, "memory")
			elapsed += window + rapid.IntRange(0, 100).Draw(t, "gap")
			cpuSeconds, peak = cpuSeconds+cpus*window, max(peak, memory)
			recording += fmt.Sprintf(`{"type":"sample","node":"n01","t":%d,"dt":%d,"cpus":%d,"mem":0,"mem_high":%d}`+"\n", elapsed, window, cpus, memory)
		}
		line := &timeline{width: 1}
		if _, err := Read(context.Background(), strings.NewReader(recording), line.add); err != nil {
			t.Fatal(err)
		}
		var total, top float64
		for i, cell := range line.nodes[0].CPUs.cells {
			total, top = total+float64(cell.value*cell.weight), max(top, float64(line.nodes[0].Memory.cells[i].value))
		}
		if math.Abs(total-float64(cpuSeconds)) > 1e-4*total || top != float64(peak) || line.buckets > mostBuckets {
			t.Fatalf("%v CPU seconds and a peak of %v in %d buckets; want %d and %d", total, top, line.buckets, cpuSeconds, peak)
		}
	})
}

// The length is the one at which the most buckets are in use.
func TestThePageOfALargeJobStaysUnderTenMegabytes(t *testing.T) {
	const nodes, samples = 256, 8
	recording := &strings.Builder{}
	recording.WriteString(strings.SplitAfter(fixture(t), "\n")[0])
	devices := strings.Repeat(`,{"uuid":"GPU-00000000-0000-0000-0000-000000000000","name":"NVIDIA H100 80GB HBM3","memory_total_bytes":85520809984}`, 8)[1:]
	for node := range nodes {
		fmt.Fprintf(recording, `{"type":"node","node":"g%d","cpus_allocated":64,"memory_limit_bytes":9999,"devices":[%s]}`+"\n", node, devices)
	}
	const window = mostPoints / (nodes * (3 + 2*8)) * 512 / samples
	for i := range nodes * samples {
		fmt.Fprintf(recording, `{"type":"sample","node":"g%d","t":%d,"dt":%d,"cpus":9,"mem":9,"cache":9,"gpu":%s,"gpu_mem":%[4]s}`+"\n",
			i%nodes, (i/nodes+1)*window, window, "[9,9,9,9,9,9,9,9]")
	}
	if size := len(render(t, HTML, recording.String())); size < 5e6 || size > 10e6 {
		t.Errorf("the page has %d bytes", size)
	}
}

func FuzzReports(f *testing.F) {
	f.Add(fixture(f))
	f.Fuzz(func(t *testing.T, recording string) {
		for name, format := range map[string]Format{"text": Text, "json": JSON, "csv": CSV, "html": HTML} {
			err := format(t.Context(), strings.NewReader(recording), io.Discard)
			if _, damage := errors.AsType[*Damage](err); err != nil && !damage {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestNoRecordingIsNamedSo(t *testing.T) {
	if _, err := Read(t.Context(), strings.NewReader(strings.Repeat("\x00", 2*maxLineBytes)), nil); err == nil || !strings.Contains(err.Error(), usage.ErrNotRecording.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestAnOutputNamedForAnotherFormatIsRefused(t *testing.T) {
	output := t.TempDir() + "/usage.PDF"
	err := Write(t.Context(), Options{Recording: "usage.jsonl", Output: output})
	if err == nil || !strings.Contains(err.Error(), `unknown format "PDF"`) {
		t.Fatalf("got %v", err)
	}
}
