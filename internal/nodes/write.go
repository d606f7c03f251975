package nodes

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// writeScript replaces a file in one step, so that nodes which share it, and its readers, never see a part.
const writeScript = `[ ! -e "$path" ] || [ -f "$path" ] || { echo "$path is not a file" >&2; exit 1; }
mkdir -p "${path%/*}/" || exit
trap 'rm -f "$draft"' EXIT
cat >"$draft" && [ "$(wc -c <"$draft")" -eq "$size" ] && mv -f "$draft" "$path"`

// writeOnEach adds its failures to the outcomes.
func writeOnEach(c *cli.Context, outcomes []fleet.Outcome[entry], path string, content []byte) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	var answering []*fleet.Node
	failures := map[*fleet.Node]*error{}
	for i, outcome := range outcomes {
		if outcome.Value.Answers {
			answering, failures[outcome.Node] = append(answering, outcome.Node), &outcomes[i].Err
		}
	}
	// A node that hung has used up the first time-out.
	ctx, cancel := fleet.WithTimeout(c)
	defer cancel()
	for _, written := range fleet.Each(ctx, answering, func(ctx context.Context, node *fleet.Node) (remote.None, error) {
		session, err := fleet.Shell(ctx, node, fmt.Sprintf("path=%s size=%d; draft=$path.%s\n%s",
			shellescape.Quote(path), len(content), rand.Text(), writeScript), nil)
		if err != nil {
			return false, err
		}
		_, _ = io.Copy(session.Out, bytes.NewReader(content)) // the script notices a short file
		_ = session.CloseWrite()
		return false, session.Wait()
	}) {
		if written.Err != nil {
			*failures[written.Node] = fmt.Errorf("write %s: %w", path, written.Err)
		}
	}
	return nil
}
