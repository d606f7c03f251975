package report

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// openPage shows the report of a recording in a Chromium that can reach no host.
func openPage(t *testing.T) func(recording string) *rod.Page {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("the page is tested in Chromium, and there is none")
	} else if err != nil {
		t.Fatal(err)
	}
	process := launcher.New().Bin(path).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-component-update").Set("disable-quic").Set("host-resolver-rules", "MAP * ~NOTFOUND")
	browser := rod.New().ControlURL(process.MustLaunch()).MustConnect().Timeout(3 * time.Minute)
	t.Cleanup(func() {
		process.Kill()
		process.Cleanup()
	})
	return func(recording string) *rod.Page {
		file := filepath.Join(t.TempDir(), "report.html")
		if err := os.WriteFile(file, []byte(render(t, HTML, recording)), 0o644); err != nil {
			t.Fatal(err)
		}
		page := browser.MustPage()
		page.MustEvalOnNewDocument(`window.faults = [];
			for (const kind of ["error", "securitypolicyviolation"]) addEventListener(kind, (e) => faults.push(e.message ?? e.blockedURI), true)`)
		t.Cleanup(func() {
			if faults := page.MustEval(`() => faults.join()`).Str(); faults != "" {
				t.Errorf("the page met faults: %s", faults)
			}
		})
		return page.MustNavigate("file://" + file).MustWaitLoad()
	}
}

func TestThePageInChromium(t *testing.T) {
	open := openPage(t)
	page := open(fixture(t))
	shows := func(selector string, parts ...string) {
		t.Helper()
		got := strings.Join(strings.Fields(page.MustElement(selector).MustText()), "")
		for _, part := range parts {
			if !strings.Contains(got, strings.ReplaceAll(part, " ", "")) {
				t.Errorf("%s lacks %q: %s", selector, part, got)
			}
		}
	}
	// at moves the mouse to a share of an element's width and height.
	at := func(selector string, x, y float64) *rod.Mouse {
		box := page.MustElement(selector).MustScrollIntoView().MustShape().Box()
		return page.Mouse.MustMoveTo(box.X+x*box.Width, box.Y+y*box.Height)
	}
	settled := func() {
		page.MustEval(`() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))`)
	}

	shows("body", "Idle nodes: n02.", "#SBATCH --gpus-per-node=2", "</script><script>document.title='ran'</script>", "<img src=x onerror")
	if title, charts := page.MustInfo().Title, len(page.MustElements(".uplot")); title != "Job 7 · berth-usage" || charts != 8 {
		t.Errorf("the page is called %q and has %d charts", title, charts)
	}

	at("#overview .u-over", 0.12, 0.5)
	settled()
	shows("#overview .u-legend", "n01 25%", "n02 0%")
	at("#overview .u-over", 0.6, 0.5)
	settled()
	shows("#overview .u-legend", "n01 75%", "n02 n/a")
	shows("#detail > :nth-child(3)", "GPU 0 100%", "GPU 1 n/a")

	// Zooming to the second half applies to every chart, and to the map.
	at("#overview .u-over", 0.5, 0.5).MustDown(proto.InputMouseButtonLeft)
	at("#overview .u-over", 0.99, 0.5).MustUp(proto.InputMouseButtonLeft)
	settled()
	at("#detail .u-over", 0.02, 0.5)
	settled()
	shows("#detail .u-legend", "Time 21s", "Used 6")
	at("#map-cells", 0.02, 0.2)
	shows("#pointed", "n01 at 21s: 75%")
	if err := at("#overview .u-over", 0.5, 0.5).Click(proto.InputMouseButtonLeft, 2); err != nil {
		t.Fatal(err)
	}
	at("#map-cells", 0.01, 0.8).MustClick(proto.InputMouseButtonLeft)
	shows("#pointed", "n02 at 1s: 0%")
	shows("#devices", "lost: the connection was lost")

	page.MustElement("#metric").MustSelect("GPU use")
	shows("#map-names", "n01 GPU 0", "n01 GPU 1")
	page.MustElement("#nodes th:nth-child(2)").MustClick()
	shows("#nodes tbody tr", "n02")

	page = open(strings.SplitAfter(fixture(t), "\n")[0])
	shows("body", "The recording holds no figures.", "cut off")
}
