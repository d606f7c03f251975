package access

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// editKeys changes a node's authorized_keys. Its reply is a warning, or "".
const editKeys remote.Service[grant, string] = "berth-authorize"

// A grant is one job's line of authorized_keys. Each job has its own, so that revoking one leaves the others.
type grant struct {
	// Owner is the job. With no Key, its line is taken out; with neither, all of berth's are.
	Owner   string
	Key     string
	Expires time.Time
	// File is absolute, or below the home folder. It is empty for sshd's default.
	File string
}

func ownerOf(run scheduler.Run) string {
	return url.QueryEscape(run.Cluster) + ":" + url.QueryEscape(string(run.Job))
}

// expiryLayout is sshd's local time. The suffix for UTC would make sshd before 9.1 ignore the whole line.
const expiryLayout = "20060102150405"

var grantLine = regexp.MustCompile(`^expiry-time="([0-9]{14})" ssh-ed25519 \S+ berth-job:(\S+)\r?\n?$`)

// apply also drops berth's lines that have expired. A new line goes first, so that the end of the file stays as it
// is, with or without a final newline.
func (g grant) apply(content []byte, now time.Time) []byte {
	var own []byte
	if g.Key != "" {
		own = fmt.Appendf(nil, "expiry-time=%q %s berth-job:%s\n", g.Expires.In(now.Location()).Format(expiryLayout), g.Key, g.Owner)
	}
	var kept []byte
	for line := range bytes.Lines(content) {
		match := grantLine.FindSubmatch(line)
		if bytes.Equal(line, own) {
			own = nil
		} else if match != nil && (g.Owner == "" || g.Owner == string(match[2]) || string(match[1]) < now.Format(expiryLayout)) {
			continue
		}
		kept = append(kept, line...)
	}
	return append(own, kept...)
}

// Routes are the agent's half of this package.
func Routes() []agent.Route {
	return []agent.Route{agent.Answer(editKeys, func(call *agent.Call, g grant) (string, error) { return g.write(call) })}
}

func (g grant) write(ctx context.Context) (warning string, err error) {
	home, err := os.UserHomeDir()
	if account, lookup := user.Current(); lookup == nil { // sshd does not go by HOME
		home, err = account.HomeDir, nil
	}
	if err != nil {
		return "", err
	}
	path := cmp.Or(g.File, ".ssh/authorized_keys")
	if !filepath.IsAbs(path) {
		path = filepath.Join(home, path)
	}
	now := time.Now().In(systemZone())
	if err := edit(ctx, path, func(content []byte) []byte { return g.apply(content, now) }); err != nil {
		return "", err
	}
	for _, place := range []string{path, filepath.Dir(path), home} {
		if info, err := os.Stat(place); err == nil && info.Mode()&0o022 != 0 {
			return fmt.Sprintf("sshd ignores your keys while others can write to %s", place), nil
		}
	}
	return "", nil
}

// systemZone is sshd's time zone, which the user's TZ does not change.
func systemZone() *time.Location {
	data, _ := os.ReadFile("/etc/localtime")
	if zone, err := time.LoadLocationFromTZData("Local", data); err == nil {
		return zone
	}
	return time.UTC
}
