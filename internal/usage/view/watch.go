package view

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/gdamore/tcell/v2"
	"golang.org/x/term"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/usage"
	"github.com/berth-hpc/berth/scheduler"
)

// Options say how to watch.
type Options struct {
	Interval time.Duration
	// Count ends the watch after so many frames. With 0 it has no end.
	Count int
	// JSON prints a line with an array for each frame.
	JSON      bool
	Scheduler scheduler.Scheduler
}

// lateWindows is how many windows a node may miss before its last figures are no longer shown.
const lateWindows = 3

var (
	errNotYet = errors.New("no sample yet")
	errLate   = errors.New("no recent sample")
)

// Watch follows the nodes until the user leaves, the job ends or all nodes are lost. On a terminal it takes over the
// screen; elsewhere it prints one frame after another.
func Watch(ctx context.Context, nodes []*fleet.Node, options Options) error {
	b := &board{title: "berth-usage", order: gauges}
	if job := nodes[0].Run.Job; job != "" {
		b.title = "job " + string(job)
	}
	outcomes := make([]fleet.Outcome[time.Time], len(nodes))
	for i, node := range nodes {
		b.nodes, outcomes[i].Node = append(b.nodes, &track{Snapshot: usage.Missing(node, errNotYet)}), node
	}
	show, keys, leave, err := openOutput(b, options)
	if err != nil {
		return err
	}
	defer leave()
	sampling, stop := context.WithCancel(ctx)
	defer stop()
	events := usage.Follow(sampling, nodes, usage.Request{Interval: options.Interval, Detail: true})
	jobEnded, checkJob := usage.JobEnd(ctx, options.Scheduler, nodes[0].Run)

	// A frame is due when every node has a new sample, or half a window after the first has.
	var due <-chan time.Time
	fresh, live := map[int]bool{}, len(nodes)
	for frames := 0; live > 0 && (options.Count == 0 || frames < options.Count); {
		select {
		case <-ctx.Done():
			if cause := context.Cause(ctx); exit.CodeOf(cause, exit.OK) == exit.Timeout {
				return cause
			}
			return nil
		case <-jobEnded:
			return nil
		case key := <-keys:
			if !b.press(key) {
				return nil
			}
			_ = show() // the screen has no errors
		case event, open := <-events:
			switch {
			case !open:
				live = 0
			case event.Err != nil:
				live, outcomes[event.Index].Err = live-1, event.Err
				b.nodes[event.Index].take(event.Snapshot)
				delete(fresh, event.Index)
			case event.Terminated:
				checkJob()
			case event.Seconds.Known:
				fresh[event.Index], outcomes[event.Index].Value = true, time.Now()
				b.nodes[event.Index].take(event.Snapshot)
			}
			if len(fresh) > 0 && len(fresh) == live {
				due = time.After(0)
			} else if len(fresh) > 0 && due == nil {
				due = time.After(options.Interval / 2)
			}
		case <-due:
			due, fresh, frames = nil, map[int]bool{}, frames+1
			for i, outcome := range outcomes {
				if b.nodes[i].Error == "" && time.Since(outcome.Value) > lateWindows*options.Interval {
					b.nodes[i].take(usage.Missing(outcome.Node, errLate))
				}
			}
			b.sum()
			if err := show(); err != nil {
				return err
			}
		}
	}
	return fleet.Failures(outcomes)
}

// openOutput returns the function that shows the board, the user's input if there is a screen, and the way out.
func openOutput(b *board, options Options) (show func() error, keys chan tcell.Event, leave func(), err error) {
	if options.JSON {
		return func() error { return json.NewEncoder(os.Stdout).Encode(b.snapshots()) }, nil, func() {}, nil
	}
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return func() error {
			fmt.Printf("== %s at %s\n", b.title, time.Now().Format(time.TimeOnly))
			return Tables(os.Stdout, b.snapshots())
		}, nil, func() {}, nil
	}
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return nil, nil, nil, exit.Hint(fmt.Errorf("cannot use this terminal: %w", err), "for plain tables, pipe the output through cat")
	}
	keys = make(chan tcell.Event)
	go screen.ChannelEvents(keys, nil)
	show = func() error {
		screen.Clear()
		for y, line := range b.render(screen.Size()) {
			line.draw(screen, y)
		}
		screen.Show()
		return nil
	}
	return show, keys, screen.Fini, show()
}

// press acts on a key, and reports whether to go on.
func (b *board) press(event tcell.Event) bool {
	key, ok := event.(*tcell.EventKey)
	if !ok {
		_, failed := event.(*tcell.EventError)
		return event != nil && !failed
	}
	const page = 20
	switch name := cmp.Or(tcell.KeyNames[key.Key()], string(key.Rune())); name {
	case "q", "Esc", "Ctrl-C":
		return false
	case "s":
		b.order, b.scroll = (b.order+1)%(gauges+1), 0
	case "r":
		b.reversed, b.scroll = !b.reversed, 0
	case "d", "Enter":
		b.flipped, b.scroll = !b.flipped, 0
	default:
		b.scroll += map[string]int{
			"Down": 1, "j": 1, "Up": -1, "k": -1, "PgDn": page, " ": page, "PgUp": -page, "End": math.MaxInt16, "Home": -b.scroll,
		}[name]
	}
	return true
}
