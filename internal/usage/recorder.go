package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
)

// Options say how to record.
type Options struct {
	// Path is the recording's file. Without it only the summary is kept, in memory that does not grow with time.
	Path string
	// Interval is the time between samples. With 0 it grows from a second to a minute.
	Interval time.Duration
	// Linger bounds Stop's wait for the nodes' last samples. With 0 it is 50 ms.
	Linger time.Duration
	// Ray says that the work runs on Ray, which the advice must leave room for.
	Ray bool
	// Logf tells the user where an earlier file of the same name has gone.
	Logf func(format string, args ...any)
	// Terminated, if set, is called when a node has had the scheduler's SIGTERM. It must not block.
	Terminated func()
}

const (
	defaultLinger = 50 * time.Millisecond
	// filePatience bounds Stop's wait for a filesystem that hangs.
	filePatience = 10 * time.Second
	// flushPause is how much a kill can cost, and lets one write carry all nodes' samples.
	flushPause = 200 * time.Millisecond
)

// A Recorder samples nodes in the background.
type Recorder struct {
	options Options
	start   time.Time
	file    *file
	nodes   []recorded
	summary Summary
	// unheard counts the nodes that have neither answered nor failed.
	unheard int

	stopSampling      context.CancelFunc
	ready, over, done chan struct{}
	stops             chan Figure
	fileErr           error
}

type recorded struct {
	name         string
	heard        bool
	facts        Line
	earlierKills Figure
}

// Start begins to record, and waits for no node. It fails only if the file cannot be made. Call Stop in any case,
// also after ctx has ended the sampling.
func Start(ctx context.Context, nodes []*fleet.Node, options Options) (*Recorder, error) {
	r := &Recorder{
		options: options, start: time.Now(), unheard: len(nodes),
		ready: make(chan struct{}), over: make(chan struct{}), done: make(chan struct{}), stops: make(chan Figure, 1),
	}
	if options.Path != "" {
		var moved string
		var err error
		if r.file, moved, err = create(options.Path); moved != "" {
			options.Logf("the earlier %s is now %s", options.Path, moved)
		}
		if err != nil {
			return nil, exit.Usage.Errorf("cannot record: %w", err)
		}
	}
	run := nodes[0].Run
	r.add(Line{Kind: Header, Version: Version, Start: new(r.start.Round(time.Millisecond)), Cluster: run.Cluster, Job: run.Job, Ray: options.Ray})
	seen := map[string]int{}
	for _, node := range nodes {
		name := node.Name
		if seen[name]++; seen[name] > 1 { // two parts of a job can share a node
			name = fmt.Sprintf("%s#%d", name, seen[name])
		}
		r.nodes = append(r.nodes, recorded{name: name, facts: facts(name, Missing(node, errSilent))})
		r.add(r.nodes[len(r.nodes)-1].facts)
	}
	if err := r.file.flush(); err != nil {
		return nil, fmt.Errorf("cannot record: %w", errors.Join(err, r.file.file.Close()))
	}
	ctx, r.stopSampling = context.WithCancel(ctx)
	go r.run(Follow(ctx, nodes, Request{Interval: options.Interval}))
	return r, nil
}

var errSilent = errors.New("it never answered")

// Ready is closed once every node is sampling or has failed.
func (r *Recorder) Ready() <-chan struct{} { return r.ready }

// Over is closed once no node is left to sample.
func (r *Recorder) Over() <-chan struct{} { return r.over }

// Stop ends the recording, with the exit code of the recorded program if it is known. The error is the file's.
func (r *Recorder) Stop(exitCode Figure) (*Summary, error) {
	r.stopSampling()
	r.stops <- exitCode
	select {
	case <-r.done:
		if r.fileErr != nil {
			return &r.summary, fmt.Errorf("the recording is incomplete: %w", r.fileErr)
		}
		return &r.summary, nil
	case <-time.After(r.options.Linger + filePatience):
		return &Summary{}, fmt.Errorf("the recording is incomplete: %s took no data for %v", r.options.Path, filePatience)
	}
}

func (r *Recorder) run(all <-chan Event) {
	var flush, lingered <-chan time.Time
	end := Line{Kind: End}
	for events := all; events != nil || lingered == nil; {
		select {
		case event, open := <-events:
			if !open {
				events = nil
				close(r.over)
				continue
			}
			r.take(event)
			if flush == nil && r.file != nil {
				flush = time.After(flushPause)
			}
		case <-flush:
			flush, _ = nil, r.file.flush() // close repeats the error
		case end.ExitCode = <-r.stops:
			end.Time, lingered = Known(time.Since(r.start).Seconds()), time.After(cmp.Or(r.options.Linger, defaultLinger))
		case <-lingered:
			events = nil
		}
	}
	for _, node := range r.nodes {
		if !node.heard && end.Time.Value >= startPatience.Seconds() {
			r.add(Line{Kind: Lost, Node: node.name, Time: end.Time, Error: errSilent.Error()})
		}
	}
	r.add(end)
	r.fileErr = r.file.close()
	close(r.done)
	for range all { // the late nodes' sessions end by themselves
	}
}

func (r *Recorder) take(event Event) {
	node := &r.nodes[event.Index]
	first := !node.heard
	if first {
		node.heard, node.earlierKills = true, event.OOMKills
		if r.unheard--; r.unheard == 0 {
			close(r.ready)
		}
	}
	if event.Terminated && r.options.Terminated != nil {
		r.options.Terminated()
	}
	switch {
	case event.Err != nil:
		r.add(Line{Kind: Lost, Node: node.name, Time: Known(event.Elapsed.Seconds()), Error: event.Error})
	case !first:
		if now := facts(node.name, event.Snapshot); !reflect.DeepEqual(now, node.facts) {
			node.facts = now
			r.add(now)
		}
		r.add(sample(node.name, event.Update, node.earlierKills))
	}
}

func (r *Recorder) add(line Line) {
	_ = r.summary.Add(&line) // it refuses only what a damaged file can hold
	r.file.write(&line)
}
