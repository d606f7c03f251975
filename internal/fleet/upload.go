package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"
)

// installScript prints the agent's path, after "send" if it needs the file on stdin. Hosts may share the folder,
// so the file appears by a rename, and only once it is whole and has been seen to run. The three builds that were
// last used stay.
const installScript = `umask 077
dir=${XDG_CACHE_HOME:-$HOME/.cache}/berth
mkdir -p "$dir" 2>/dev/null && [ -w "$dir" ] || { dir=/tmp/berth-cache-$(id -u); mkdir -p "$dir"; }
[ -O "$dir" ] && chmod 700 "$dir" && cd "$dir" || { echo "$dir is not this user's own folder" >&2; exit 1; }
if [ ! -x "$name" ]; then
	draft=$(mktemp draft-XXXXXXXX) || exit
	trap 'rm -f "$draft"' EXIT
	echo send
	cat >"$draft" && [ "$(wc -c <"$draft")" -eq "$size" ] && chmod 700 "$draft" || exit
	./"$draft" --version >/dev/null || { echo "this build does not run on $(uname -sm) in $dir" >&2; exit 1; }
	[ -x "$name" ] || mv -f "$draft" "$name" || exit
	ls -t agent-* | tail -n +4 | xargs rm -f
	find . -name 'draft-*' -mmin +60 -exec rm -f {} + 2>/dev/null
fi
touch -c "$name"
echo "$PWD/$name"`

// A build is berth-agent, named for its content.
type build struct {
	name    string
	content []byte
}

// agentImage is read once, however many nodes receive it.
var agentImage = sync.OnceValues(func() (image build, err error) {
	path, err := AgentPath()
	if err != nil {
		return image, err
	}
	banner, err := exec.CommandContext(context.Background(), path, "--version").Output()
	if err != nil {
		return image, fmt.Errorf("run %s: %w", path, err)
	}
	if err := checkVersion(strings.TrimSpace(strings.TrimPrefix(string(banner), "berth-agent version"))); err != nil {
		return image, err
	}
	image.content, err = os.ReadFile(path)
	image.name = fmt.Sprintf("agent-%.12x", sha256.Sum256(image.content))
	return image, err
})

// callUploaded starts a service on a node that is reached through sshd.
func callUploaded[Reply any](ctx context.Context, node *Node, service string, stderr io.Writer) (*Session[Reply], error) {
	if _, err := node.Connect(ctx); err != nil {
		return nil, err
	}
	path, err := node.uploadedAgent(ctx)
	if err != nil {
		return nil, fmt.Errorf("upload berth-agent: %w", err)
	}
	return shell[Reply](ctx, node, "exec "+shellescape.QuoteCommand([]string{path, "call", service}), stderr)
}

func (n *Node) uploadedAgent(ctx context.Context) (string, error) {
	n.uploading.Lock()
	defer n.uploading.Unlock()
	if n.uploaded != "" {
		return n.uploaded, nil
	}
	image, err := agentImage()
	if err != nil {
		return "", err
	}
	s, err := Shell(ctx, n, fmt.Sprintf("name=%s size=%d\n%s", image.name, len(image.content), installScript), nil)
	if err != nil {
		return "", err
	}
	// If the transfer fails the session ends, and Wait tells why.
	answer, _ := s.In.ReadString('\n')
	if answer == "send\n" {
		_, _ = s.Out.Write(image.content)
		_ = s.CloseWrite()
		answer, _ = s.In.ReadString('\n')
	}
	if err := s.Wait(); err != nil {
		return "", err
	}
	n.uploaded = strings.TrimSuffix(answer, "\n")
	return n.uploaded, nil
}
