package sshd

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berth-hpc/berth/internal/hosts"
)

// firstTime bounds the other hosts' wait for the first one's configuration, whose "Match exec" may hang.
const firstTime = 250 * time.Millisecond

// resolve gives what ssh would use for a host. An ssh process costs a quarter as much as a login, so hosts that
// the configuration cannot tell apart share one. The first host's shows which files there are.
func (d *Dialer) resolve(ctx context.Context, host hosts.Host) (config, error) {
	first := false
	d.beginning.Do(func() { first, d.surveyed = true, make(chan struct{}) })
	if first {
		defer close(d.surveyed)
		c, files, err := d.ask(ctx, host)
		d.patterns = readPatterns(files)
		if kind, known := d.patterns.kindOf(host); known && err == nil {
			_, _ = d.kinds.get(kind, func() (config, error) { return c, nil })
		}
		return c, err
	}
	select {
	case <-d.surveyed:
		if c := d.borrow(ctx, host); c != nil {
			return c, nil
		}
	case <-time.After(firstTime):
	}
	c, _, err := d.ask(ctx, host)
	return c, err
}

// borrow adapts the configuration of the first host of the same kind, or returns nil.
func (d *Dialer) borrow(ctx context.Context, host hosts.Host) config {
	kind, known := d.patterns.kindOf(host)
	if !known {
		return nil
	}
	lent, err := d.kinds.get(kind, func() (config, error) {
		c, _, err := d.ask(ctx, host)
		return c, err
	})
	if err != nil {
		return nil
	}
	c := maps.Clone(lent)
	if c["host"] = []string{host.Name}; lent.get("hostname") == lent.get("host") {
		c["hostname"] = c["host"]
	}
	return c
}

// patterns are all the words by which a configuration may single out a host. They are nil if it has other means.
type patterns []string

// lateTokens are the options whose tokens "ssh -G" leaves alone, or that berth does not use.
var lateTokens = []string{
	"identityfile", "proxycommand", "proxyjump", "certificatefile", "controlpath", "localcommand", "remotecommand", "setenv",
}

// readPatterns need not understand the files: a word too many only splits a kind in two.
func readPatterns(files []string) patterns {
	if len(files) == 0 {
		return nil
	}
	found := patterns{}
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() && file != os.DevNull {
			return nil
		}
		content, err := os.ReadFile(file)
		if err != nil || !found.add(string(content)) {
			return nil
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// add reports false for a file in which more than a host's name can matter, or in which the name is filled in.
func (p *patterns) add(content string) bool {
	unquote := strings.NewReplacer(`"`, "", `'`, "")
	for line := range strings.Lines(content) {
		words := strings.FieldsFunc(unquote.Replace(line), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("=,!", r) })
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		option, value := strings.ToLower(words[0]), strings.ToLower(strings.Join(words[1:], " "))
		switch {
		case strings.Contains(value, "%") && !slices.Contains(lateTokens, option),
			option == "canonicalizehostname" && value != "no",
			option == "match" && slices.Contains(strings.Fields(value), "exec"):
			return false
		case option == "host" || option == "match" || option == "hostname":
			if strings.Contains(value, `\`) {
				return false
			}
			*p = append(append(*p, words[1:]...), strings.Fields(value)...)
		}
	}
	return true
}

// plainName is a name that ssh uses as it is. It rewrites upper case, and other spellings of an address.
var plainName = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)

// kindOf is the same for two hosts only if ssh must treat them alike.
func (p patterns) kindOf(host hosts.Host) (kind string, known bool) {
	address, _ := netip.ParseAddr(host.Name)
	if p == nil || !plainName.MatchString(host.Name) && !address.Is4() {
		return "", false
	}
	// A bracket is plain text to ssh, and no name has one.
	matching := slices.DeleteFunc(slices.Clone(p), func(pattern string) bool {
		matches, _ := path.Match(pattern, host.Name)
		return !matches || strings.Contains(pattern, "[")
	})
	return fmt.Sprintf("%q %d %q %q", host.User, host.Port, host.ProxyCommand, matching), true
}
