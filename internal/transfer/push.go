package transfer

import (
	"context"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

const isFolderService remote.Service[string, bool] = "berth-is-folder"

// A Push copies an archive into a folder on each node.
type Push struct {
	Archive *Archive
	Root    func(*fleet.Node) string
	// Progress is called, from many goroutines, as content reaches a node.
	Progress func(bytes int64)
}

// To does the copy. What the archive missed is left for the caller to report.
func (p Push) To(ctx context.Context, nodes []*fleet.Node) []fleet.Outcome[Totals] {
	if !slices.ContainsFunc(nodes, (*fleet.Node).ThroughSSHD) {
		relay := NewRelay(ctx, p.Archive, len(nodes), p.Progress)
		return fleet.Each(ctx, nodes, func(ctx context.Context, node *fleet.Node) (Totals, error) {
			return relay.Copy(ctx, node, p.Root(node))
		})
	}
	return eachInTurn(ctx, nodes, func(ctx context.Context, node *fleet.Node) (Totals, error) {
		return withSFTP(ctx, node, func(there host) (Totals, error) {
			return p.Archive.copyTo(ctx, &unpacker{to: there, root: p.Root(node), trusted: true, progress: p.Progress})
		})
	})
}

// copiesAtOnce bounds the memory and open files of copies that this process does itself, one for each node.
const copiesAtOnce = 32

func eachInTurn(ctx context.Context, nodes []*fleet.Node, work func(context.Context, *fleet.Node) (Totals, error)) []fleet.Outcome[Totals] {
	turns := semaphore.NewWeighted(copiesAtOnce)
	return fleet.Each(ctx, nodes, func(ctx context.Context, node *fleet.Node) (Totals, error) {
		// A node that does not answer takes nobody's turn.
		if _, err := node.Connect(ctx); err != nil {
			return Totals{}, err
		}
		if turns.Acquire(ctx, 1) != nil {
			return Totals{}, context.Cause(ctx)
		}
		defer turns.Release(1)
		return work(ctx, node)
	})
}

// copyTo joins both ends of a copy in this process.
func (a *Archive) copyTo(ctx context.Context, u *unpacker) (Totals, error) {
	in, out := io.Pipe()
	defer in.Close()
	defer context.AfterFunc(ctx, func() { out.CloseWithError(context.Cause(ctx)) })()
	go func() { out.CloseWithError(a.writeFrom(out, 0, filesAheadInTurn)) }()
	return u.unpack(ctx, in)
}

// Operands are the SRC and DEST of a command line, with the sources listed.
type Operands struct {
	Archive *Archive
	dir     string
	dest    string
	// only is the name of the source, if there is just one and DEST could be the name of its copy.
	only string
}

// ReadOperands lists the sources. Relative paths start from dir.
func ReadOperands(ctx context.Context, dir string, sources []string, dest string) (*Operands, error) {
	listed := make([]Source, len(sources))
	for i, source := range sources {
		listed[i] = sourceAt(dir, source)
	}
	archive, err := Scan(ctx, listed...)
	if err != nil {
		return nil, err
	}
	o := &Operands{Archive: archive, dir: dir, dest: dest}
	if _, last := path.Split(dest); len(listed) == 1 && listed[0].Name != "." && last != "" && last != "." && last != ".." {
		o.only = listed[0].Name
	}
	return o, archive.Missed()
}

// Plan decides whether DEST is a folder to copy into or the copy's own name. That is decided once for all nodes: on
// a shared filesystem a late node would otherwise find the copy of an early one, and copy into it.
func (o *Operands) Plan(ctx context.Context, nodes []*fleet.Node, progress func(int64)) Push {
	root := o.dest
	parent, name := path.Split(o.dest)
	if o.only != "" && (name == o.only && o.Archive.Entries[0].Mode.IsDir() || !o.isFolderOn(ctx, nodes)) {
		root = parent + "."
		for i, e := range o.Archive.Entries {
			o.Archive.Entries[i].Path = name + strings.TrimPrefix(e.Path, o.only)
		}
	}
	return Push{o.Archive, func(node *fleet.Node) string { return onNode(node, o.dir, root) }, progress}
}

// onNode starts a relative path from the caller's folder, or under sshd from the login's. A "~/" that the shell has
// left alone means the home there.
func onNode(node *fleet.Node, dir, operand string) string {
	below, atHome := strings.CutPrefix(operand+"/", "~/")
	if atHome {
		operand, dir = path.Join(".", below), os.Getenv("HOME")
	}
	if node.ThroughSSHD() {
		return operand
	}
	return within(dir, operand)
}

// isFolderOn reports whether DEST is a folder on all nodes that answer without much delay.
func (o *Operands) isFolderOn(ctx context.Context, nodes []*fleet.Node) bool {
	answers := make(chan fleet.Outcome[bool], len(nodes))
	for _, node := range nodes {
		go func() {
			is, err := askIsFolder(ctx, node, onNode(node, o.dir, o.dest))
			answers <- fleet.Outcome[bool]{Value: is, Err: err}
		}()
	}
	var quiet <-chan time.Time
	for range nodes {
		select {
		case answer := <-answers:
			if answer.Err == nil && !answer.Value {
				return false
			} else if answer.Err == nil {
				quiet = time.After(gatherTime)
			}
		case <-quiet:
			return true
		}
	}
	return quiet != nil
}

func askIsFolder(ctx context.Context, node *fleet.Node, path string) (bool, error) {
	if !node.ThroughSSHD() {
		return fleet.Call(ctx, node, isFolderService, path)
	}
	return withSFTP(ctx, node, func(there host) (bool, error) {
		info, err := there.Stat(path)
		return err == nil && info.IsDir(), nil
	})
}

func isFolder(_ *agent.Call, path string) (bool, error) {
	info, err := os.Stat(path)
	return err == nil && info.IsDir(), nil
}
