// Package dump gathers the diagnostics of many nodes into one archive.
package dump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	// DefaultMaxFileBytes is the size above which a file keeps only its start and end.
	DefaultMaxFileBytes = 64 << 20
	// silenceTime is how long a node may send nothing, as when a filesystem hangs under it.
	silenceTime = 30 * time.Second
	// headShare is how many workers' room the head gets, because it runs most of Ray's daemons.
	headShare = 4
)

// The files beside the nodes' folders.
const (
	summaryFile  = "summary.txt"
	manifestFile = "manifest.json"
	jobFile      = "job.txt"
)

// A Dump says what to collect.
type Dump struct {
	// Contents' MaxBytes is for all nodes together.
	collect.Contents
	Nodes []*fleet.Node
	// Local, if it is one of the nodes, stands for this machine and has no agent running.
	Local *fleet.Node
	// Lost holds the nodes that are known to be gone, which are not waited for.
	Lost      map[*fleet.Node]error
	Scheduler scheduler.Scheduler
	Caller    remote.Caller
	// Occasion says why the dump is made, if it was not asked for. JobLog is then the job's output.
	Occasion, JobLog string
}

// A Result is a whole archive.
type Result struct {
	Summary string
	// Missing names the nodes that gave nothing, or not everything.
	Missing error
}

// Write makes an archive of what has arrived when all nodes are done, or ctx is. All of it is below the folder top.
func (d Dump) Write(ctx context.Context, out io.Writer, top, spoolDir string) (Result, error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	writer := archive.NewWriter(out, spoolDir)
	described := sync.OnceValue(func() jobs { return d.describeJobs(ctx) })
	go described()
	folders := folderNames(d.Nodes)
	outcomes := fleet.Each(ctx, d.Nodes, func(ctx context.Context, node *fleet.Node) (*account, error) {
		taken := &account{Name: node.Name, Job: node.Run.Job, Head: node.Head, Folder: folders[node]}
		request := d.request(node, described)
		request.Folder = path.Join(top, taken.Folder)
		err := d.fetch(ctx, node, request, writer, taken)
		if writer.Err() != nil {
			giveUp()
		}
		return taken, err
	})
	jobs := described()
	secrets := collect.KnownSecrets(d.Caller.Env)
	m := newManifest(d, jobs, outcomes, secrets)
	result := Result{Summary: m.summary(), Missing: fleet.Failures(outcomes)}
	if record := jobs.record(); record != "" && d.Has(collect.JobRecord) {
		_ = writer.Add(top, jobFile, []byte(secrets.Text(record))) // Close repeats a failure
	}
	return result, cmp.Or(writer.Add(top, summaryFile, []byte(result.Summary)), writer.Add(top, manifestFile, m.encode()), writer.Close())
}

// folderNames gives each node a name that is one element of a path, and no other's.
func folderNames(nodes []*fleet.Node) map[*fleet.Node]string {
	folders, taken := map[*fleet.Node]string{}, map[string]bool{summaryFile: true, manifestFile: true, jobFile: true}
	for _, node := range nodes {
		base := folderName(node.Name)
		if node.Head {
			base += "-head"
		}
		name := base
		for i := 2; taken[name]; i++ {
			name = fmt.Sprintf("%s.%d", base, i)
		}
		folders[node], taken[name] = name, true
	}
	return folders
}

func folderName(name string) string {
	return cmp.Or(strings.TrimLeft(archive.SafeName(strings.NewReplacer("/", "_", ":", "_").Replace(name)), ".-"), "_")
}

func (d Dump) request(node *fleet.Node, described func() jobs) collect.Request {
	request := collect.Request{Contents: d.Contents, Nodes: len(d.Nodes)}
	shares := int64(len(d.Nodes))
	if slices.ContainsFunc(d.Nodes, func(other *fleet.Node) bool { return other.Head }) {
		shares += headShare - 1
	}
	if request.MaxBytes = (d.MaxBytes + shares - 1) / shares; node.Head {
		request.MaxBytes *= headShare
	}
	if node.Run.Job == "" {
		return request
	}
	request.Caller, request.Run, request.OnlyRun = d.Caller, node.Run, d.Scheduler != (scheduler.Local{})
	request.InJob, request.JobLog = node == d.Local && request.OnlyRun, d.JobLog
	// A dump that nobody asked for may have only seconds, and does not spend them on a slow scheduler.
	if d.Occasion == "" {
		job := described()[node.Run]
		request.JobStart, request.JobLog = job.Start, job.Log
	} else {
		request.JobStart = time.Now()
	}
	if node != d.Nodes[0] {
		request.JobLog = ""
	}
	return request
}

// A feed is a running call of [collect.Service].
type feed struct {
	next   func() (collect.Message, error)
	answer io.Writer
}

func (d Dump) open(ctx context.Context, node *fleet.Node, request collect.Request) (feed, error) {
	if err := d.Lost[node]; err != nil {
		return feed{}, err
	}
	if node == d.Local {
		return openLocal(ctx, request)
	}
	session, err := fleet.Start(ctx, node, collect.Service, request, nil)
	if err != nil {
		return feed{}, err
	}
	return feed{session.Next, session.Out}, nil
}

func (d Dump) fetch(ctx context.Context, node *fleet.Node, request collect.Request, writer *archive.Writer, taken *account) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	messages, err := d.open(ctx, node, request)
	if err != nil {
		return err
	}
	inlet := writer.Inlet(request.Folder)
	defer inlet.Close()
	for {
		silence := time.AfterFunc(silenceTime, func() { hangUp(fmt.Errorf("it sent nothing for %v", silenceTime)) })
		message, err := messages.next()
		silence.Stop()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if err := inlet.Take(message.Chunk); err != nil {
			return err
		}
		taken.add(message)
		_, _ = messages.answer.Write([]byte{0}) // next reports a session that has ended
	}
}
