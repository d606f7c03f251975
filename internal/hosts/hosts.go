// Package hosts reads the lists of machines that users give: on the command line, in a hostfile or in a Ray
// cluster file.
package hosts

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A Host is a machine to reach through its sshd. What is left empty comes from the SSH configuration.
type Host struct {
	// Name is a host name, an address, or an alias of the SSH configuration.
	Name string
	User string
	Port int
	// Keys are private key files, tried before all others.
	Keys []string
	// Container is the Docker container in which to work.
	Container string
	// ProxyCommand carries the connection, as OpenSSH's option of that name does.
	ProxyCommand string
	// Slots is the hostfile's count of processes for this host, or 0.
	Slots int
}

// String writes the host as [Parse] reads it.
func (h Host) String() string {
	text := h.Name
	if h.Port != 0 {
		text = net.JoinHostPort(h.Name, strconv.Itoa(h.Port))
	}
	if h.User != "" {
		return h.User + "@" + text
	}
	return text
}

// These reach ssh's command line and a ProxyCommand, so they hold nothing that ssh or a shell would act on.
var (
	hostName = regexp.MustCompile(`^[[:alnum:]_][[:alnum:]_.+-]*$`)
	userName = regexp.MustCompile(`^[[:alnum:]_][[:alnum:]_.@+-]*$`)
	zoneName = regexp.MustCompile(`^[[:alnum:]_.-]*$`)
)

const maxNameBytes = 253

var errTooMany = fmt.Errorf("more than %d hosts", hostlist.MaxHosts)

// CheckUser refuses what cannot be a login name.
func CheckUser(user string) error {
	if len(user) > maxNameBytes || !userName.MatchString(user) {
		return fmt.Errorf("%.80q is not a user name", user)
	}
	return nil
}

// Parse reads items of the form [USER@]HOST[:PORT]. HOST is a hostlist or an IPv6 address, which needs brackets
// before a port.
func Parse(list string) ([]Host, error) {
	var all []Host
	for _, item := range hostlist.Split(list) {
		found, err := parseItem(item)
		if _, quoted := errors.AsType[*hostlist.SyntaxError](err); quoted {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("bad host %.80q: %w", item, err)
		}
		if all = append(all, found...); len(all) > hostlist.MaxHosts {
			return nil, errTooMany
		}
	}
	return all, nil
}

func parseItem(item string) ([]Host, error) {
	var host Host
	if at := strings.LastIndexByte(item, '@'); at >= 0 {
		host.User, item = item[:at], item[at+1:]
		if err := CheckUser(host.User); err != nil {
			return nil, err
		}
	}
	if colon := strings.LastIndexByte(item, ':'); colon > strings.LastIndexByte(item, ']') && !isAddress(item) {
		port, err := strconv.ParseUint(item[colon+1:], 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("%.20q is not a port", item[colon+1:])
		}
		host.Port, item = int(port), item[:colon]
	}
	if host.Name = strings.TrimSuffix(strings.TrimPrefix(item, "["), "]"); isAddress(host.Name) {
		return []Host{host}, nil
	}
	names, err := hostlist.Expand(item)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, errors.New("the host's name is missing")
	}
	found := make([]Host, len(names))
	for i, name := range names {
		if len(name) > maxNameBytes || !hostName.MatchString(name) {
			return nil, errors.New("not a host name or address")
		}
		found[i], found[i].Name = host, name
	}
	return found, nil
}

func isAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && zoneName.MatchString(addr.Zone())
}

// Unique keeps the first mention of each host. Slots add up, as they do for MPI.
func Unique(all []Host) []Host {
	var unique []Host
	places := map[string]int{}
	for _, host := range all {
		key := Host{Name: strings.ToLower(host.Name), User: host.User, Port: host.Port}.String()
		if place, seen := places[key]; seen {
			unique[place].Slots = max(unique[place].Slots, 1) + max(host.Slots, 1)
			continue
		}
		places[key], unique = len(unique), append(unique, host)
	}
	return unique
}

// Labels names each host for output: by its name alone, unless that would not tell it from another.
func Labels(all []Host) []string {
	uses := map[string]int{}
	for _, host := range all {
		uses[host.Name]++
	}
	labels := make([]string, len(all))
	for i, host := range all {
		if labels[i] = host.Name; uses[host.Name] > 1 {
			labels[i] = host.String()
		}
	}
	return labels
}
