package report

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/internal/usage"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
	//go:embed uplot/uPlot.min.css
	chartStyle string
	//go:embed uplot/uPlot.iife.min.js
	chartScript string
	//go:embed uplot/LICENSE
	chartLicence string
)

// chartData is what page.js draws.
type chartData struct {
	Width   float64              `json:"width"`
	Buckets int                  `json:"buckets"`
	Seconds float64              `json:"seconds"`
	Nodes   []*usage.NodeSummary `json:"nodes"`
	Series  []*nodeSeries        `json:"series"`
}

// HTML writes one page that needs no other file, and may load none.
func HTML(ctx context.Context, recording io.Reader, out io.Writer) error {
	series := &timeline{width: 1, nodes: []*nodeSeries{}}
	summary, err := Read(ctx, recording, series.add)
	if err != nil {
		return err
	}
	for _, node := range summary.Nodes {
		series.node(node)
	}
	series.reach(summary.Seconds)
	// Marshal escapes "<", so no name can end the element that holds the data.
	data, err := json.Marshal(chartData{series.width, series.buckets, summary.Seconds, summary.Nodes, series.nodes})
	if err != nil {
		return err
	}
	page, err := template.New("").Funcs(template.FuncMap{"line": text.Line}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	script := "/*\n" + chartLicence + "\n*/\n" + chartScript + "\n" + pageScript
	digest := sha256.Sum256([]byte(script))
	return page.Execute(out, struct {
		overview
		Style        template.CSS
		Script, Data template.JS
		ScriptDigest string
	}{
		overviewOf(summary), template.CSS(chartStyle + pageStyle), template.JS(script), template.JS(data),
		base64.StdEncoding.EncodeToString(digest[:]),
	})
}
