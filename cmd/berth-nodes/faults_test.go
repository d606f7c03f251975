package main

import (
	"strings"
	"testing"
)

func TestCrashedNode(t *testing.T) {
	s := newSite(t, "")
	// The first job has no agents up, and runs a command of its own once Slurm has noticed.
	without := s.alice.Submit("-N3 -w n01,n02,n03 --no-kill",
		"echo ready; until [ -e noticed ]; do sleep 0.1; done; berth-nodes exec hostname").Await("ready")
	with := s.alice.Submit("-N3 -w n01,n02,n03 --no-kill", "berth-nodes up; sleep 3000").Await("agents are up")
	s.Crash("n02")

	s.job = with.ID
	result := s.run("nodes exec hostname").Exits(125).Says("n02: cannot connect")
	sameLines(t, "with agents up", result.Stdout, "n01: n01", "n03: n03")

	// The command outlasts the moment at which srun gives up on n02 and kills its step.
	s.job = without.ID
	result = s.run("nodes exec --shell 'echo once >>ran.$BERTH_NODE; sleep 10; cat ran.$BERTH_NODE'").Exits(125).Says("n02: the agent did not start")
	sameLines(t, "with no agents up", result.Stdout, "n01: once", "n03: once")

	s.On("login", "scontrol update NodeName=n02 State=DOWN Reason=crashed").OK()
	s.run("nodes list --format hostlist").OK().Says("has lost or given up nodes since it began; it now has n[01,03]")
	s.run("touch noticed").OK()
	without.Wait().Exits(125).Says("n01: n01", "n03: n03", "n02: the node has failed")
	s.job = with.ID
	s.run("nodes list | tr -s ' '").Exits(3).Says("n02 worker 1 0 - no", "n03 worker 1 0 10.77.1.4 yes")
}

func TestHangingHead(t *testing.T) {
	s := newSite(t, "-N2 -w n01,n02")
	s.run("nodes up").OK()
	s.On("n01", "pkill -STOP -x berth-agent").OK()
	defer s.On("n01", "pkill -CONT -x berth-agent")
	result := s.run("nodes exec --timeout 5 hostname").Exits(124).Says("n01: timed out")
	sameLines(t, "the other node", result.Stdout, "n02: n02")
}

func TestLostNodeIsNotRunAgain(t *testing.T) {
	s := newSite(t, "-N2 -w n01,n02")
	s.run(`nodes exec --shell 'echo once >>ran.$BERTH_NODE; if ((BERTH_NODE_RANK)); then kill -KILL $PPID; sleep 9; fi'`).
		Exits(125).Says("n02: the connection was lost; the command may have run")
	s.prints("cat ran.*", "once", "once")
}

func TestFirewall(t *testing.T) {
	s := newSite(t, "-N3 -w n01,n02,n03")
	lift := s.firewall("reject with tcp reset")
	s.prints("nodes exec hostname", "n01: n01", "n02: n02", "n03: n03")
	const copies = `head -c 3000000 /dev/urandom >blob && nodes push -q blob /tmp/walled && nodes pull -q /tmp/walled back &&
		nodes exec rm /tmp/walled && for node in n01 n02 n03; do cmp blob back/$node/walled || exit; done; rm -r back`
	s.run(copies).OK()
	lift()
	lift = s.firewall("drop")
	s.prints(`nodes ssh-config >config && head -c 3000000 /dev/urandom >blob && scp -F config blob n03:$PWD/copy &&
		ssh -F config n02 cat $PWD/copy | cmp - blob && echo same`, "same")
	s.run(copies).OK()
	lift()
	// With no firewall, no step is started.
	s.prints(`next() { srun --jobid $JOB --overlap -N1 -n1 printenv SLURM_STEP_ID; }
		before=$(next); nodes exec true; echo $(($(next) - before))`, "1")
	s.run("nodes down").OK()
	s.awaitNoSteps()
}

func TestOtherVersion(t *testing.T) {
	s := newSite(t, "-N1")
	s.alice.Write("other/berth-agent", `#!/bin/bash
berth-agent "$@" | sed -u 's/"version":"[^"]*"/"version":"v0.0.1"/'`)
	s.run(`cp "$(command -v berth-nodes)" other/; other/berth-nodes exec --job $JOB touch ran`).Exits(125).Says("the agent is berth v0.0.1")
	s.run(`nodes up && sed -i 's/"version":"[^"]*"/"version":"v0.0.2"/' ~/.local/state/berth/jobs/*,$JOB,*agents*; nodes exec touch ran`).
		Exits(125).Says("the agent is berth v0.0.2")
	s.run("test ! -e ran").OK()
}

func TestSecondUser(t *testing.T) {
	s := newSite(t, "-N1 -w n01")
	bob := s.User("bob")
	const shared = "export BERTH_STATE_DIR=/home/project/nodes-test; umask 0; "
	t.Cleanup(func() { s.On("login", "rm -rf /home/project/nodes-test") })
	s.run(shared + "mkdir -p $BERTH_STATE_DIR/jobs; nodes ssh-config >config").OK()
	secrets := strings.Fields(s.run(shared + `sed -E 's/.*"key":"([^"]*)".*/\1\n/' $BERTH_STATE_DIR/jobs/*agents*; sed -n 4p $BERTH_STATE_DIR/jobs/*ssh-key*`).OK().Stdout)
	port := strings.TrimSpace(s.run(shared + `grep -oP '"address":"[0-9.]*:\K[0-9]+' $BERTH_STATE_DIR/jobs/*agents*`).OK().Stdout)

	bob.Run(shared + "ls $BERTH_STATE_DIR/jobs").Exits(2).Says("Permission denied")
	bob.Run(shared + "berth-nodes exec --job " + s.job + " true").Exits(2).Says("belongs to another user")
	bob.Run("ssh-keygen -qt ed25519 -N '' -f key; ssh -F /dev/null -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p " +
		port + " alice@n01 true").Exits(255).Says("Permission denied")

	s.run(shared + `TOKEN=hunter2; export TOKEN; ssh -F config n01 true && nodes exec --shell 'ps -eww -o args; cat /proc/$PPID/environ' && ps -eww -o args >login.ps`).
		OK().Says("berth-agent serve").Omits(append(secrets, "hunter2")...)
}

func TestFewOpenFiles(t *testing.T) {
	s := newSite(t, "-N2")
	// The roster is made to list each agent under 60 names.
	s.alice.Write("multiply.py", `import json, sys
roster = json.load(open(sys.argv[1]))
roster["members"] = [dict(member, name=f"v{i}") for i, member in enumerate(roster["members"] * 60)]
json.dump(roster, open(sys.argv[1], "w"))
`)
	// All of them run at once, because each waits for the last.
	s.prints(`nodes up && python3 multiply.py ~/.local/state/berth/jobs/*,$JOB,*agents* && mkdir here || exit
		{ until [ $(ls here | wc -l) = 120 ]; do sleep 0.1; done; touch open; } &
		ulimit -n 48
		nodes exec --out-dir logs --group --shell 'touch here/$BERTH_NODE; until [ -e open ]; do sleep 1; done; echo ok'; cat logs/* | wc -l`,
		"--- v[0-119] (120) ---", "ok", "120")
}
