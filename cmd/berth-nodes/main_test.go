package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// A site is alice on the login node, with a job that waits for her commands.
type site struct {
	t *testing.T
	*testcluster.Cluster
	alice *testcluster.User
	job   string
}

func newSite(t *testing.T, sbatchOptions string) *site {
	t.Helper()
	c := testcluster.Use(t)
	s := &site{t: t, Cluster: c, alice: c.User("alice")}
	if sbatchOptions != "" {
		s.job = s.alice.Submit(sbatchOptions, "echo ready; sleep 3000").Await("ready").ID
	}
	return s
}

// run runs a script in which "nodes VERB" is berth-nodes for the job, whose id is $JOB.
func (s *site) run(script string) testcluster.Result {
	s.t.Helper()
	return s.alice.Run("set -o pipefail; export JOB=" + s.job + `; nodes() { berth-nodes "$1" --job "$JOB" "${@:2}"; }` + "\n" + script)
}

// prints checks that a script succeeds with these lines, in any order.
func (s *site) prints(script string, want ...string) {
	s.t.Helper()
	sameLines(s.t, script, s.run(script).OK().Stdout, want...)
}

func sameLines(t *testing.T, what, output string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s\nprinted %q\n   want %q", what, got, want)
	}
}

// noProcess checks that no node runs a program with this command line.
func (s *site) noProcess(commandLine string) {
	s.t.Helper()
	for _, node := range testcluster.Nodes {
		if found := s.On(node, "pgrep -axf '"+commandLine+"'").Stdout; found != "" {
			s.t.Errorf("%s still runs %s", node, found)
		}
	}
}

func (s *site) awaitNoSteps() {
	s.t.Helper()
	s.Eventually("the agents to end", func() bool { return !strings.Contains(s.run("squeue -hs -o %j").OK().Stdout, "berth") })
}

// freshSSHFolder gives alice an empty ~/.ssh until the test ends.
func (s *site) freshSSHFolder() {
	s.t.Helper()
	s.run(`if [ -e ~/.ssh ]; then mv ~/.ssh ~/.ssh.saved; fi; mkdir -m 700 ~/.ssh`).OK()
	s.t.Cleanup(func() {
		s.run(`rm -rf ~/.ssh ~/.local/state/berth/ssh ~/.cache/berth; if [ -e ~/.ssh.saved ]; then mv ~/.ssh.saved ~/.ssh; fi`).OK()
	})
}

// firewall keeps the login node from every port of the nodes but Slurm's, until the test ends or lift is called.
func (s *site) firewall(verdict string) (lift func()) {
	s.t.Helper()
	s.On("login", `nft 'add table inet berth; add chain inet berth out { type filter hook output priority 0; }
		add rule inet berth out ip daddr != { 10.77.0.1, 127.0.0.1 } tcp dport != 6818 tcp flags & (syn | ack) == syn `+verdict+`'`).OK()
	lift = func() { s.On("login", "nft delete table inet berth") }
	s.t.Cleanup(lift)
	return lift
}

// trees starts three processes on each node, of which one leaves the session, and one ignores SIGTERM and has no
// environment.
const trees = `--shell 'setsid sleep 7001 & (trap "" TERM; exec env -i sleep 7001) & touch started.$BERTH_NODE; sleep 7001'`

func TestBadUsage(t *testing.T) {
	s := newSite(t, "-N2")
	s.alice.Write("hosts", "n01\nn02 slots=many\n")
	s.alice.Write("cloud.yaml", "provider: {type: aws}\n")
	for script, message := range map[string]string{
		"nodes exec --nodes n01,n77 true":                  `unknown node "n77"`,
		"nodes exec --nodes 'n[3-1]' true":                 `"n[3-1]"`,
		"nodes exec":                                       "no command",
		"nodes exec --shell echo a":                        "one string",
		"nodes exec --json --group true":                   "choose one",
		"nodes exec --env 1=2 true":                        `"1=2"`,
		"nodes exec --hosts n01 true":                      "cannot go with --job",
		"nodes exec --via telnet true":                     `"telnet"`,
		"nodes list --format xml":                          `"xml"`,
		"nodes list --iface 10.0.0.0/99":                   `"10.0.0.0/99"`,
		"berth-nodes exec true":                            "--job",
		"berth-nodes exec --hosts 'n[01' true":             `"n[01"`,
		"berth-nodes exec --hosts n01:ssh true":            `"n01:ssh"`,
		"berth-nodes exec --hostfile hosts true":           `line 2: "slots=many"`,
		"berth-nodes exec --ray-config cloud.yaml true":    "head_ip",
		"berth-nodes exec --hosts n01 --ssh-key none true": "none",
	} {
		s.run(script).Exits(2).Says(message)
	}
}
