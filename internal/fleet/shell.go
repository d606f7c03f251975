package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/pkg/sftp"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
)

// bootstrap means the same to every login shell, csh and fish included. The script comes as the first line of
// stdin, so that nothing in it shows in ps or in sshd's log.
const bootstrap = `sh -c 'IFS= read -r s && eval "$(printf %b "$s")"'`

// startMark parts the script's output from what the user's shell profile prints.
const startMark = "berth-shell-started\n"

var oneLine = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

// Shell runs a POSIX shell script on any node, in the node's container if it has one, and returns once it has
// started. The session's In and Out are the script's stdout and stdin. The script has the login's environment and
// folder, not the caller's. Under sshd, hanging up closes its streams but does not end it.
func Shell(ctx context.Context, node *Node, script string, stderr io.Writer) (*Session[remote.None], error) {
	return shell[remote.None](ctx, node, script, stderr)
}

func shell[Reply any](ctx context.Context, node *Node, script string, stderr io.Writer) (*Session[Reply], error) {
	command := "exec " + bootstrap
	if container := node.Container(); container != "" {
		command = "exec docker exec -i -- " + shellescape.Quote(container) + " " + bootstrap
	}
	s, err := open[Reply](ctx, node, "exec", command, stderr)
	if err != nil {
		return nil, err
	}
	// If this fails the session has ended, and Wait tells why.
	_, _ = io.WriteString(s.Out, oneLine.Replace("unset s; echo "+startMark+script)+"\n")
	var before []byte
	for !bytes.HasSuffix(before, []byte(startMark)) {
		next, err := s.In.ReadByte()
		if err != nil {
			return nil, notStarted(s.Wait(), before)
		}
		if before = append(before, next); len(before) > maxMessageBytes {
			before = before[maxMessageBytes/2:]
		}
	}
	return s, nil
}

func notStarted(end error, output []byte) error {
	if errors.Is(end, ErrLost) || exit.CodeOf(end, exit.Failed) == exit.Timeout || errors.Is(end, context.Canceled) {
		return end
	}
	reason := string(output)
	if end != nil {
		reason += end.Error() // as text, because the login's exit code is not the script's
	}
	return errors.New("the shell did not start: " + strings.TrimSpace(reason))
}

// Output runs a script with no input, and returns what it prints, which may be up to 64 KiB.
func Output(ctx context.Context, node *Node, script string) (string, error) {
	s, err := Shell(ctx, node, script, nil)
	if err != nil {
		return "", err
	}
	_ = s.CloseWrite()
	output, _ := io.ReadAll(io.LimitReader(s.In, maxMessageBytes+1))
	if len(output) > maxMessageBytes {
		s.Close()
		return "", fmt.Errorf("the node's answer is longer than %d bytes", maxMessageBytes)
	}
	return string(output), s.Wait()
}

// OpenSFTP starts an SFTP session on any node, in its container if it has one. Relative paths start at the login's
// folder. Closing the client or cancelling ctx ends the session.
func OpenSFTP(ctx context.Context, node *Node, options ...sftp.ClientOption) (*sftp.Client, error) {
	var s *Session[remote.None]
	var err error
	if node.Container() != "" { // the host's SFTP server cannot see into it
		s, err = callUploaded[remote.None](ctx, node, remote.SFTP, nil)
	} else {
		s, err = open[remote.None](ctx, node, "subsystem", remote.SFTP, nil)
	}
	if err != nil {
		return nil, err
	}
	client, err := sftp.NewClientPipe(s.In, sftpInput{s.Out, s}, options...)
	if err != nil {
		s.Close()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("start SFTP: %w", err)
	}
	return client, nil
}

type sftpInput struct {
	io.Writer
	io.Closer
}
