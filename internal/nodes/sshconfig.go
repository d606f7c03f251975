package nodes

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// SSHConfig keeps the agents up, and prints a configuration with which OpenSSH reaches them.
func SSHConfig(c *cli.Context) error {
	network, err := Interface(c)
	if err != nil {
		return err
	}
	folder, err := state.JobsFolder()
	if err != nil {
		return err
	}
	f, err := fleet.OpenSelected(c, fleet.Shared)
	if err != nil {
		return err
	}
	defer f.Close()
	standing := fleet.CallAll(c, f.Nodes, remote.Stand, true)
	aliases := map[string]string{}
	if network != "" {
		for i, outcome := range fleet.CallAll(c, f.Nodes, remote.Address, network) {
			if standing[i].Err = cmp.Or(standing[i].Err, outcome.Err); outcome.Err == nil {
				aliases[outcome.Node.Name] = " " + outcome.Value.String()
			}
		}
	}
	var config strings.Builder
	for _, roster := range f.Rosters {
		key, knownHosts, err := writeSecrets(folder, roster)
		if err != nil {
			return err
		}
		proxy, err := proxyCommand(c, folder, roster.Run)
		if err != nil {
			return err
		}
		fmt.Fprintf(&config, "# The nodes of %v. This works until the job ends or 'berth-nodes down'.\n", roster.Run)
		for _, member := range roster.Members {
			if member.Failure == "" {
				fmt.Fprintf(&config, hostBlock, member.Name, member.Address.Addr(), aliases[member.Name],
					quoteOption(key), quoteOption(knownHosts), escapeTokens(proxy+" "+shellescape.Quote(member.Name)))
			}
		}
	}
	if _, err := os.Stdout.WriteString(config.String()); err != nil {
		return err
	}
	return fleet.Failures(standing)
}

// hostBlock shares no connection, so that one to the node's sshd, or to another job's agent, is never reused.
const hostBlock = `Host %[1]s %[2]s%[3]s
  HostKeyAlias %[1]s
  IdentityFile %[4]s
  IdentitiesOnly yes
  UserKnownHostsFile %[5]s
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  CheckHostIP no
  ControlPath none
  ProxyCommand %[6]s
`

func escapeTokens(value string) string { return strings.ReplaceAll(value, "%", "%%") }

func quoteOption(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(escapeTokens(path)) + `"`
}

// writeSecrets names the files for their keys, so that those of a job's earlier agents are never mistaken for them.
func writeSecrets(folder state.Jobs, roster remote.Roster) (key, knownHosts string, err error) {
	private, err := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(roster.Key), roster.Run.String())
	if err != nil {
		return "", "", err
	}
	var pins []byte
	for _, member := range roster.Members {
		if hostKey, err := ssh.ParsePublicKey(member.HostKey); err == nil {
			pins = fmt.Appendln(pins, knownhosts.Line([]string{strings.ToLower(member.Name)}, hostKey))
		}
	}
	write := func(kind string, content []byte) string {
		file := state.File{Run: roster.Run, Name: fmt.Sprintf("%s-%.6x", kind, sha256.Sum256(slices.Concat(roster.Key, pins)))}
		if failure := folder.Create(file, content); !errors.Is(failure, fs.ErrExist) {
			err = cmp.Or(err, failure)
		}
		return folder.Path(file)
	}
	key, knownHosts = write("ssh-key", pem.EncodeToMemory(private)), write("known-hosts", pins)
	return key, knownHosts, err
}

// proxyCommand works in any environment, because editors and launchers run ssh in their own.
func proxyCommand(c *cli.Context, folder state.Jobs, run scheduler.Run) (string, error) {
	self, err := os.Executable()
	words := []string{
		"env", "BERTH_STATE_DIR=" + filepath.Dir(string(folder)), self, "proxy", "--scheduler", c.Scheduler.Name(), "--job", string(run.Job),
	}
	for _, option := range c.Flags.StringSlice("srun-arg") {
		words = append(words, "--srun-arg="+option)
	}
	return shellescape.QuoteCommand(words), err
}

// Proxy joins stdin and stdout to the port of one node's agent.
func Proxy(c *cli.Context) error {
	if len(c.Operands) != 1 {
		return c.Usagef("name one node")
	}
	selection, err := fleet.Select(c)
	if err != nil {
		return err
	}
	selection.Nodes = c.Operands
	f, err := fleet.Open(c, selection, fleet.Existing)
	if err != nil {
		return err
	}
	defer f.Close()
	conn, err := f.Nodes[0].DialAgent(c)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Nodes[0].Name, err)
	}
	defer conn.Close()
	// SSH has its own farewell, so the end of either direction is the end of both.
	ended := make(chan struct{}, 2)
	for from, to := range map[io.Reader]io.Writer{os.Stdin: conn, conn: os.Stdout} {
		go func() {
			_, _ = io.Copy(to, from)
			ended <- struct{}{}
		}()
	}
	select {
	case <-ended:
	case <-c.Done():
	}
	return nil
}
