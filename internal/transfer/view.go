package transfer

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A View tells the user how a copy goes. It reads the flags --json and --quiet.
type View struct {
	c                 *cli.Context
	verb, preposition string
	bar               *progressbar.ProgressBar
}

// NewView shows a progress bar on a terminal. A total of 0 bytes is unknown.
func NewView(c *cli.Context, verb, preposition string, total int64) *View {
	v := &View{c: c, verb: verb, preposition: preposition}
	if term.IsTerminal(int(os.Stderr.Fd())) && !c.Flags.Bool("quiet") {
		v.bar = progressbar.NewOptions64(cmp.Or(total, -1), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(reportInterval/2), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(time.Duration(0)))
	}
	return v
}

// Progress moves the bar.
func (v *View) Progress(bytes int64) {
	if v.bar != nil {
		_ = v.bar.Add64(bytes) // files that have grown overshoot the total
	}
}

// Skipped names the special files that were left out, on a node or with nil on this machine.
func (v *View) Skipped(node *fleet.Node, special []string) {
	if len(special) == 0 || v.c.Flags.Bool("quiet") {
		return
	}
	where, more := "", ""
	if node != nil {
		where = node.Name + ": "
	}
	if len(special) > 1 {
		more = fmt.Sprintf(" and %d more", len(special)-1)
	}
	v.c.Logf("%sleft out %q%s: sockets, pipes and devices are not copied", where, special[0], more)
}

type result struct {
	Node  string `json:"node"`
	OK    bool   `json:"ok"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
	Error string `json:"error"`
}

// Finish lists the nodes that succeeded, and returns the others as an error. If the sender missed something, no
// node has a complete copy.
func (v *View) Finish(outcomes []fleet.Outcome[Totals], missed error) error {
	if v.bar != nil {
		_ = v.bar.Finish()
	}
	results := make([]result, len(outcomes))
	var kinds []Totals
	succeeded := map[Totals][]string{}
	for i := range outcomes {
		o := &outcomes[i]
		if o.Err = cmp.Or(o.Err, missed); o.Err != nil {
			results[i] = result{Node: o.Node.Name, Error: o.Err.Error()}
			continue
		}
		results[i] = result{Node: o.Node.Name, OK: true, Files: o.Value.Files, Bytes: o.Value.Bytes}
		if succeeded[o.Value] == nil {
			kinds = append(kinds, o.Value)
		}
		succeeded[o.Value] = append(succeeded[o.Value], o.Node.Name)
	}
	if v.c.Flags.Bool("json") {
		return cmp.Or(cli.PrintJSON(results), fleet.Failures(outcomes))
	}
	for _, kind := range kinds {
		names := text.Line(hostlist.Fold(succeeded[kind]))
		switch {
		case v.c.Flags.Bool("quiet"):
		case kind.Untouched:
			fmt.Printf("nothing to copy %s %s: the destination is the source\n", v.preposition, names)
		default:
			fmt.Printf("%s %s (%s) %s %s\n", v.verb, text.Count(kind.Files, "file"), humanize.IBytes(uint64(kind.Bytes)), v.preposition, names)
		}
	}
	return fleet.Failures(outcomes)
}
