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
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
)

// A config is what OpenSSH would use for one host, by lower-case option name.
type config map[string][]string

// resolving bounds the ssh processes that run at once, each of which takes several files.
var resolving = make(chan struct{}, min(8, 1+remote.OpenFileLimit()/64))

// resolve asks ssh itself, which alone reads every Match, Include and site default as the user expects.
func (d *Dialer) resolve(ctx context.Context, host hosts.Host) (config, error) {
	args := []string{"-G", "-T"}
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
	if err != nil {
		return nil, refusal{fmt.Errorf("read the SSH configuration: %s", cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))}
	}
	c := config{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		c[name] = append(c[name], value)
	}
	c["host"] = []string{host.Name} // ssh prints it only from 9.2 on
	return c, nil
}

// get returns "" for an option that is not set, or is "none".
func (c config) get(name string) string {
	if values := c[name]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

func (c config) address() string { return net.JoinHostPort(c.get("hostname"), c.get("port")) }

// knownAs is the host and port under which known_hosts has the key.
func (c config) knownAs() string {
	if alias := c.get("hostkeyalias"); alias != "" {
		return net.JoinHostPort(alias, "22")
	}
	return c.address()
}

// expand fills in the tokens that ssh leaves for later.
func (c config) expand(text string) string {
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

// identityFiles also fills in ${NAME}. To ssh, $NAME is plain text.
func (c config) identityFiles() []string {
	var paths []string
	for _, path := range c["identityfile"] {
		paths = append(paths, regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(c.expand(path), os.ExpandEnv))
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
