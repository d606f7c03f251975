package sshd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
)

// A config is what OpenSSH would use for one host, by lower-case option name.
type config map[string][]string

// resolving bounds the ssh processes that run at once, each of which takes several files.
var resolving = make(chan struct{}, min(8, 1+remote.OpenFileLimit()/64))

// ask runs ssh itself, which alone reads every Match, Include and site default as the user expects. It also returns
// the files that ssh read, among which are those of an Include that does not apply to this host.
func (d *Dialer) ask(ctx context.Context, host hosts.Host) (c config, files []string, err error) {
	args := []string{"-G", "-T", "-v"}
	if d.ConfigFile != "" {
		args = append(args, "-F", d.ConfigFile)
	}
	if host.User != "" {
		args = append(args, "-l", host.User)
	}
	if host.Port != 0 {
		args = append(args, "-p", strconv.Itoa(host.Port))
	}
	if host.ProxyCommand != "" {
		args = append(args, "-o", "ProxyCommand="+host.ProxyCommand)
	}
	resolving <- struct{}{}
	defer func() { <-resolving }()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "ssh", append(args, "--", host.Name)...)
	command.Stderr, command.WaitDelay = &stderr, time.Second
	output, err := command.Output()
	var complaints []string
	for line := range strings.Lines(stderr.String()) {
		line = strings.TrimRight(line, "\r\n")
		if file, ok := strings.CutPrefix(line, "debug1: Reading configuration data "); ok {
			files = append(files, file)
		} else if !strings.HasPrefix(line, "debug") && !strings.HasPrefix(line, "OpenSSH_") {
			complaints = append(complaints, line)
		}
	}
	if err != nil {
		return nil, nil, refusal{fmt.Errorf("read the SSH configuration: %s", cmp.Or(strings.Join(complaints, "\n"), err.Error()))}
	}
	c = config{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		c[name] = append(c[name], value)
	}
	c["host"] = []string{host.Name} // ssh prints it only from 9.2 on
	return c, files, nil
}

// get returns "" for an option that is not set, or is "none".
func (c config) get(name string) string {
	if values := c[name]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

func (c config) address() string { return net.JoinHostPort(c.get("hostname"), c.get("port")) }

// keyExchanges are those that both the configuration and berth allow. After the one that resists quantum computers
// comes P-256, on which sshd spends less time than on Curve25519.
func (c config) keyExchanges() []string {
	allowed := strings.Split(c.get("kexalgorithms"), ",")
	preferred := slices.Concat([]string{ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeECDHP256}, allowed)
	return slices.DeleteFunc(preferred, func(name string) bool { return !slices.Contains(allowed, name) })
}

// knownAs is the host and port under which known_hosts has the key.
func (c config) knownAs() string {
	if alias := c.get("hostkeyalias"); alias != "" {
		return net.JoinHostPort(alias, "22")
	}
	return c.address()
}

// expand fills in the tokens that ssh leaves for later.
func (c config) expand(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	home, _ := os.UserHomeDir()
	local := ""
	if account, err := user.Current(); err == nil {
		local = account.Username
	}
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	return strings.NewReplacer("%%", "%", "%d", home, "%u", local, "%i", strconv.Itoa(os.Getuid()), "%l", machine, "%L", short,
		"%k", cmp.Or(c.get("hostkeyalias"), c.get("host")),
		"%h", c.get("hostname"), "%n", c.get("host"), "%p", c.get("port"), "%r", c.get("user")).Replace(text)
}

var bracedVariable = regexp.MustCompile(`\$\{\w+\}`)

// identityFiles also fills in ${NAME}. To ssh, $NAME is plain text.
func (c config) identityFiles() []string {
	var paths []string
	for _, path := range c["identityfile"] {
		paths = append(paths, bracedVariable.ReplaceAllStringFunc(c.expand(path), os.ExpandEnv))
	}
	return paths
}

// ExpandHome replaces a leading "~/".
func ExpandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}
