package agent

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
)

// A login is what a plain SSH client has asked for before its command. It works as under sshd, in the home folder
// and through the user's shell, but with the environment of the job.
type login struct {
	variables []string
	terminal  *remote.WindowSize
}

func (l *login) setVariable(payload []byte) bool {
	var variable struct{ Name, Value string }
	if ssh.Unmarshal(payload, &variable) != nil {
		return false
	}
	l.variables = append(l.variables, variable.Name+"="+variable.Value)
	return true
}

func (l *login) setTerminal(payload []byte) bool {
	var terminal struct {
		Kind                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	if ssh.Unmarshal(payload, &terminal) != nil {
		return false
	}
	l.variables = append(l.variables, "TERM="+terminal.Kind)
	l.terminal = &remote.WindowSize{Columns: terminal.Columns, Rows: terminal.Rows}
	return true
}

// command returns the service that runs a command line, or a login shell if it is empty.
func (l login) command(line string) func(*Call) error {
	return func(call *Call) error {
		argv := []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", line}
		if line == "" {
			argv = []string{argv[0], "-l"}
		}
		env := call.Env(remote.Caller{Env: slices.Concat(os.Environ(), l.variables)})
		return supervise(call, proc.Spec{Argv: argv, Env: env, Dir: homeFolder()}, l.terminal)
	}
}

// homeFolder is the root where the node has no home for the user, as under sshd.
func homeFolder() string {
	home, _ := os.UserHomeDir()
	if _, err := os.Stat(home); err != nil {
		return "/"
	}
	return home
}

func serveSFTP(call *Call) error {
	server, err := sftp.NewServer(callStreams{call.In, call.Out}, sftp.WithServerWorkingDirectory(homeFolder()))
	if err != nil {
		return err
	}
	if err := server.Serve(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// callStreams leaves closing to the session, which has an exit status to send first.
type callStreams struct {
	io.Reader
	io.Writer
}

func (callStreams) Close() error { return nil }
