package view

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/gdamore/tcell/v2"
	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/usage"
)

// boardOf has nodes whose CPU use rises with their number. The first runs a task with a hostile name.
func boardOf(nodes, gpus int) *board {
	b := &board{title: "job 7", order: gauges}
	for i := range nodes {
		s := usage.Snapshot{
			Node: fmt.Sprintf("n%03d", i+1), CPUsUsed: usage.Known(32 * float64(i+1) / float64(nodes)), CPUsAllocated: usage.Known(32),
			MemoryUsed: usage.Known(16 << 30), MemoryLimit: usage.Known(64 << 30), RunningTasks: []string{"train", "train"},
		}
		if i == 0 {
			s.RunningTasks = []string{"\x1b[2J\n"}
		}
		for range gpus {
			s.GPUs = append(s.GPUs, usage.GPU{Percent: usage.Known(80)})
		}
		b.nodes = append(b.nodes, &track{})
		b.nodes[i].take(s)
	}
	b.sum()
	return b
}

func screenOf(t rapid.TB, b *board, width, height int) string {
	screen := tcell.NewSimulationScreen("UTF-8")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	defer screen.Fini()
	screen.SetSize(width, height)
	for y, line := range b.render(width, height) {
		line.draw(screen, y)
	}
	var shown strings.Builder
	for y := range height {
		for x := range width {
			cell, _, _ := screen.Get(x, y)
			shown.WriteString(cell)
		}
		shown.WriteByte('\n')
	}
	return shown.String()
}

func expect(t *testing.T, shown string, parts ...string) {
	t.Helper()
	t.Log("\n" + shown)
	for _, part := range parts {
		if !strings.Contains(shown, part) {
			t.Errorf("the screen lacks %q", part)
		}
	}
}

func key(r rune) tcell.Event { return tcell.NewEventKey(tcell.KeyRune, r, 0) }

func TestTwoNodesAreShownInDetail(t *testing.T) {
	expect(t, screenOf(t, boardOf(2, 2), 80, 24), "48.0 / 64", "n002", "16 GiB / 64 GiB", "GPU 1", "train x2", `\x1b[2J\n`, "█")
}

func TestFiveHundredNodesHaveAMapAndAList(t *testing.T) {
	b := boardOf(500, 4)
	b.nodes[2].take(usage.Snapshot{Node: "n003", Error: "the connection was lost"})
	expect(t, screenOf(t, b, 80, 24), "500 nodes, 1 without figures", "▁▁?▁", "n491", "n003 the connection was lost", "of 500")
	b.press(key('s'))
	expect(t, screenOf(t, b, 120, 40), "sorted by CPU", "n500 ██")
	b.press(tcell.NewEventKey(tcell.KeyEnd, 0, 0))
	expect(t, screenOf(t, b, 120, 40), "-500 of 500", "n001 ··")
	if b.press(key('q')) || b.press(tcell.NewEventKey(tcell.KeyCtrlC, 0, tcell.ModCtrl)) {
		t.Error("q and Ctrl-C must end the watch")
	}
}

func TestAnyScreenCanBeDrawn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := boardOf(rapid.IntRange(1, 120).Draw(t, "nodes"), rapid.IntRange(0, 8).Draw(t, "gpus"))
		width, height := rapid.IntRange(0, 160).Draw(t, "width"), rapid.IntRange(0, 50).Draw(t, "height")
		for _, r := range rapid.SliceOfN(rapid.RuneFrom([]rune("srdjk ")), 0, 6).Draw(t, "keys") {
			b.press(key(r))
		}
		if shown := screenOf(t, b, width, height); width >= 40 && height >= 10 && !strings.Contains(shown, "q quit") {
			t.Fatalf("the last line is missing:\n%s", shown)
		}
	})
}

func TestTablesKeepNamesAsText(t *testing.T) {
	const hostile = "a\x1b]0;x\a\tb\r\u202e"
	s := usage.Snapshot{
		Node: hostile, RunningTasks: []string{hostile}, Processes: []usage.Process{{Name: hostile, CPUsUsed: usage.Known(1)}},
		GPUs: []usage.GPU{{Processes: []usage.GPUProcess{{Name: hostile}}}}, Unavailable: usage.Reasons{"cpus_used": hostile},
	}
	var out strings.Builder
	if err := Tables(&out, []usage.Snapshot{s}); err != nil {
		t.Fatal(err)
	}
	expect(t, out.String(), "n/a / n/a", `CPUs used unavailable (a\x1b]0;x\a\tb\r\u202e)`)
	if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Error("a control character got through")
	}
}
