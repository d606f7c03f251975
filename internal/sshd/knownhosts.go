package sshd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/hosts"
	"github.com/berth-hpc/berth/internal/remote"
)

var plainKeyTypes = []string{
	ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
}

// knownHosts is several known_hosts files as one.
type knownHosts struct {
	*knownhosts.HostKeyDB
	// origins has the file of each line.
	origins []string
}

// soundLine matches no host. The library skips damaged lines only in a file that has a sound one.
const soundLine = "!* ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

// readKnownHosts skips missing files and damaged lines, as OpenSSH does. Lines of 64 KiB or more count as damaged.
func readKnownHosts(paths []string) (*knownHosts, error) {
	known := &knownHosts{}
	var lines strings.Builder
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		for line := range strings.Lines(string(content)) {
			if len(line) < bufio.MaxScanTokenSize-1 {
				lines.WriteString(strings.TrimSpace(line) + "\n")
				known.origins = append(known.origins, path)
			}
		}
	}
	fd, err := unix.MemfdCreate("known_hosts", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	merged := os.NewFile(uintptr(fd), fmt.Sprintf("/proc/self/fd/%d", fd))
	defer merged.Close()
	if _, err := merged.WriteString(lines.String() + soundLine); err != nil {
		return nil, err
	}
	if known.HostKeyDB, err = knownhosts.NewDB(merged.Name()); err != nil {
		return nil, fmt.Errorf("read %s: %w", strings.Join(slices.Compact(known.origins), " and "), err)
	}
	return known, nil
}

// A hostKeyCheck judges one host's key.
type hostKeyCheck struct {
	known *knownHosts
	// address is the host and port under which the key is recorded.
	address    string
	algorithms []string
	// pinned means that "berth-nodes authorize" has been there.
	pinned bool
	// recordIn receives an unknown key. If it is empty, one is refused.
	recordIn string
	hashed   bool
	// accepted has the keys that this command has recorded since it read the files.
	accepted *memo[string]
}

func (d *Dialer) hostKeyCheck(c config) (hostKeyCheck, error) {
	users := strings.Fields(c.get("userknownhostsfile"))
	for i, path := range users {
		users[i] = ExpandHome(path)
	}
	paths := slices.Concat(users, strings.Fields(c.get("globalknownhostsfile")), []string{d.OwnKnownHosts})
	known, err := d.databases.get(strings.Join(paths, "\n"), func() (*knownHosts, error) { return readKnownHosts(paths) })
	if err != nil {
		return hostKeyCheck{}, err
	}
	check := hostKeyCheck{known: known, address: c.knownAs(), hashed: c.get("hashknownhosts") == "yes", accepted: &d.accepted}
	// The recorded types come first. The others follow, so that a host without them is seen to have changed.
	check.algorithms = slices.Concat(known.HostKeyAlgorithms(check.address), plainKeyTypes)
	if recorded, ok := errors.AsType[*xknownhosts.KeyError](check.lookUp(noKey{})); ok {
		check.pinned = slices.ContainsFunc(recorded.Want, func(key xknownhosts.KnownKey) bool { return known.origins[key.Line-1] == d.OwnKnownHosts })
	}
	if d.AcceptNew || slices.Contains([]string{"accept-new", "false", "no"}, c.get("stricthostkeychecking")) {
		check.recordIn = append(users, os.DevNull)[0]
	}
	return check, nil
}

// noKey matches no recorded key, so that looking it up lists them all.
type noKey struct{ ssh.PublicKey }

func (noKey) Marshal() []byte { return nil }

func (h hostKeyCheck) lookUp(key ssh.PublicKey) error {
	return h.known.HostKeyCallback()(h.address, &net.TCPAddr{}, key)
}

func (h hostKeyCheck) verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	err := h.lookUp(key)
	mismatch, judged := errors.AsType[*xknownhosts.KeyError](err)
	switch {
	case err == nil:
		return nil
	case !judged:
		return refusal{fmt.Errorf("the host key is refused: %w", err)}
	case len(mismatch.Want) > 0:
		return h.changed(key, h.known.origins[mismatch.Want[0].Line-1])
	case h.recordIn == "":
		return refusal{exit.Hint(fmt.Errorf("unknown host key %s", ssh.FingerprintSHA256(key)),
			"if that is the host's key, accept it with --accept-new-host-keys; for a job's nodes, run 'berth-nodes authorize'")}
	}
	recorded, err := h.accepted.get(h.recordIn+"\n"+h.address, func() (string, error) {
		name := knownhosts.Normalize(h.address)
		if h.hashed {
			name = xknownhosts.HashHostname(name)
		}
		return ssh.FingerprintSHA256(key), appendLine(h.recordIn, name+" "+string(ssh.MarshalAuthorizedKey(key)))
	})
	if err != nil {
		return refusal{fmt.Errorf("record the host key: %w", err)}
	}
	if recorded != ssh.FingerprintSHA256(key) {
		return h.changed(key, h.recordIn)
	}
	return nil
}

func (h hostKeyCheck) changed(key ssh.PublicKey, file string) error {
	return refusal{exit.Hint(fmt.Errorf("the host key has changed, to %s", ssh.FingerprintSHA256(key)),
		"someone may be intercepting the connection; if the change is expected, forget the old key with: %s",
		shellescape.QuoteCommand([]string{"ssh-keygen", "-f", file, "-R", knownhosts.Normalize(h.address)}))}
}

// Pin returns the known_hosts line for a host. It asks the host's sshd from the host itself, through a connection
// that is already trusted, so that nothing on the network can answer in its place.
func (d *Dialer) Pin(ctx context.Context, host hosts.Host, trusted *ssh.Client, ownAddress string) (string, error) {
	c, err := d.resolve(ctx, host)
	if err != nil {
		return "", err
	}
	conn, err := remote.DialThrough(ctx, trusted, net.JoinHostPort(ownAddress, c.get("port")))
	if err != nil {
		return "", fmt.Errorf("no sshd answers on port %s", c.get("port"))
	}
	var line string
	_, err = remote.Handshake(ctx, conn, &ssh.ClientConfig{
		HostKeyAlgorithms: plainKeyTypes,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			line = knownhosts.Line([]string{c.knownAs()}, key) + "\n"
			return errSeen
		},
	})
	if !errors.Is(err, errSeen) {
		return "", fmt.Errorf("read sshd's host key: %w", err)
	}
	return line, nil
}

var errSeen = errors.New("the host key is all that was wanted")

// appendLine adds to a file of keys in one write, and begins a new line if the last one is open.
func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if content, _ := os.ReadFile(path); len(content) > 0 && content[len(content)-1] != '\n' {
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
