package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// packService replies with the files that it leaves out, and then sends the stream.
const packService remote.Service[packing, []string] = "berth-pack"

type packing struct {
	Sources []string
	// Into is left out: on a shared filesystem it may lie inside a source.
	Into string
}

// A Pull copies files from each node into a folder named after the node.
type Pull struct {
	// Sources may be patterns. Dir is the caller's folder.
	Sources []string
	Dir     string
	Into    string
	// Progress and Skipped are called from many goroutines.
	Progress func(bytes int64)
	Skipped  func(node *fleet.Node, special []string)
}

// From does the copy.
func (p Pull) From(ctx context.Context, nodes []*fleet.Node) []fleet.Outcome[Totals] {
	into := within(p.Dir, p.Into)
	resolved, _ := disk{}.RealPath(into)
	return eachInTurn(ctx, nodes, func(ctx context.Context, node *fleet.Node) (Totals, error) {
		request := packing{Into: resolved}
		for _, source := range p.Sources {
			request.Sources = append(request.Sources, onNode(node, p.Dir, source))
		}
		u := &unpacker{to: disk{}, root: within(into, folderFor(node.Name)), alone: true, progress: p.Progress}
		if !node.ThroughSSHD() {
			return p.fromAgent(ctx, node, request, u)
		}
		return withSFTP(ctx, node, func(there host) (Totals, error) {
			archive, err := request.scan(ctx, there)
			if err != nil {
				return Totals{}, err
			}
			p.Skipped(node, archive.Special)
			totals, err := archive.copyTo(ctx, u)
			return totals, errors.Join(err, archive.Missed())
		})
	})
}

// folderFor is a node's name as one part of a path.
func folderFor(name string) string {
	if strings.Trim(name, ".") == "" || strings.Contains(name, "/") {
		return "_" + url.PathEscape(name)
	}
	return name
}

func (p Pull) fromAgent(ctx context.Context, node *fleet.Node, request packing, u *unpacker) (Totals, error) {
	session, err := fleet.Start(ctx, node, packService, request, nil)
	if err != nil {
		return Totals{}, err
	}
	defer session.Close()
	special, err := session.Next()
	if err != nil {
		return Totals{}, err
	}
	p.Skipped(node, special)
	totals, err := u.unpack(ctx, session.In)
	if err != nil && !errors.Is(err, errCutShort) {
		return totals, err
	}
	_, _ = io.Copy(io.Discard, session.In)
	if failure := session.Wait(); failure != nil {
		err = failure
	}
	return totals, err
}

func pack(call *agent.Call, request packing) error {
	archive, err := request.scan(call, disk{})
	if err != nil {
		return err
	}
	if err := remote.Send(call.Stream, archive.Special); err != nil {
		return err
	}
	return errors.Join(archive.writeFrom(call.Out, 0, filesAhead), archive.Missed())
}

func (p packing) scan(ctx context.Context, from filesystem) (*Archive, error) {
	var sources []Source
	for _, pattern := range p.Sources {
		matches := []string{pattern}
		if _, err := from.Lstat(pattern); errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(pattern, "*?[") {
			if matches, _ = from.Glob(pattern); len(matches) == 0 {
				return nil, fmt.Errorf("nothing matches %q", pattern)
			}
		}
		for _, match := range matches {
			source := sourceAt("", match)
			source.Filter = func(e *Entry) bool { return e.Source != p.Into }
			sources = append(sources, source)
		}
	}
	return scan(ctx, from, sources)
}
