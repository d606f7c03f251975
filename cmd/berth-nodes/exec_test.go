package main

import (
	"encoding/json"
	"strings"
	"testing"
)

// checkExec holds for every way to reach n01 and n02. The command is "berth-nodes exec" with its selection.
func checkExec(s *site, command string) {
	t := s.t
	t.Helper()
	x := func(script string) string { return "x() { " + command + ` "$@"; }; ` + script }

	s.prints(x(`x --nodes n02 -- printf '[%s]\n' 'a  b' '' '$HOME' "it's" '*' 'back\nslash' $'two\nlines' --json $'\xff'`),
		"n02: [a  b]", "n02: []", "n02: [$HOME]", "n02: [it's]", "n02: [*]", `n02: [back\nslash]`, "n02: [two", "n02: lines]",
		"n02: [--json]", "n02: [\xff]")
	s.prints(x(`SECRET=$'a "b\\' x --env MORE=1 --shell 'printf %s "$BERTH_NODE $BERTH_NODE_RANK/$BERTH_NODE_COUNT $BERTH_HEAD_ADDR $SECRET $MORE $PWD"'`),
		`n01: n01 0/2 10.77.1.2 a "b\ 1 `+s.alice.Dir, `n02: n02 1/2 10.77.1.2 a "b\ 1 `+s.alice.Dir)
	s.prints(x(`echo kept | { x cat; cat; }`), "kept")
	s.prints(x(`head -c 9000000 /dev/urandom >blob; x --stdin cmp - blob <blob && x --head --no-prefix cat blob | cmp - blob && echo same`), "same")
	s.prints(x(`x --shell 'head -c 3000000 /dev/zero | tr "\0" $BERTH_NODE_RANK; echo; echo end' >out; awk '{ print $1, length($2) }' out; tr -s 01 <out`),
		"n01: 3000000", "n02: 3000000", "n01: 3", "n02: 3", "n01: 0", "n02: 1", "n01: end", "n02: end")

	s.run(x(`x --out-dir logs --shell 'echo out; echo err >&2; exit $((BERTH_NODE_RANK * 7))'`)).Exits(7).
		Says("n02: exited with code 7", "logs/n02.log", "n01: err").Omits("logs/n01.log")
	sameLines(t, "the log", s.alice.Read("logs/n02.log"), "out", "err")
	s.run(x(`x no-such-program`)).Exits(127).Says("no-such-program")
	s.run(x(`x /etc/passwd`)).Exits(126)
	s.run(x(`x --dir /nowhere true`)).Exits(125).Says("cannot work in /nowhere")
	s.run(x(`x --shell 'kill -KILL $$'`)).Exits(137)
	s.run(x(`x yes | head -n 1`)).Exits(141)
	s.noProcess("yes")
	s.run(x(`x echo a >/dev/full`)).Exits(125).Says("no space")

	s.run(x(`x --timeout 2 ` + trees)).Exits(124).Says("n[01-02]: timed out")
	s.noProcess("sleep 7001")
	s.run(`rm -f started.*; set -m; ` + command + " " + trees + ` &
		until [ -e started.n01 -a -e started.n02 ]; do sleep 0.1; done; kill -INT %1; wait %1`).Exits(130)
	s.noProcess("sleep 7001")
	s.run(x(`x --fail-fast --shell 'if ((BERTH_NODE_RANK)); then exit 9; fi; sleep 7001'`)).Exits(9).Says("n02: exited with code 9")
	s.noProcess("sleep 7001")
}

func TestExecThroughAgents(t *testing.T) {
	s := newSite(t, "-N2 -w n01,n02")
	s.run("nodes up").OK()
	checkExec(s, "berth-nodes exec --job $JOB")

	if got, want := s.run(`nodes exec --group echo same && nodes exec --group --shell 'printf $BERTH_NODE'`).OK().Stdout,
		"--- n[01-02] (2) ---\nsame\n--- n01 (1) ---\nn01\n--- n02 (1) ---\nn02\n"; got != want {
		t.Errorf("--group printed %q, want %q", got, want)
	}
	var results []struct {
		Node, Stdout, Stderr string
		Exact                []byte `json:"stdout_base64"`
		Code                 int    `json:"exit_code"`
	}
	output := s.run(`nodes exec --json --shell 'printf "\"\0\xff"; echo e >&2; exit $BERTH_NODE_RANK'`).Exits(1).Stdout
	if err := json.Unmarshal([]byte(output), &results); err != nil || len(results) != 2 ||
		results[1].Node != "n02" || results[1].Code != 1 || results[1].Stderr != "e\n" || string(results[1].Exact) != "\"\x00\xff" {
		t.Errorf("--json printed %s (%v)", output, err)
	}

	// The ranks meet as torchrun's do.
	s.alice.Write("meet.py", `import os, socket, time
place = os.environ["BERTH_HEAD_ADDR"], int(os.environ["BERTH_HEAD_PORT"])
if os.environ["BERTH_NODE_RANK"] == "0":
    print(socket.create_server(place).accept()[1][0])
else:
    while socket.socket().connect_ex(place):
        time.sleep(0.05)
`)
	s.prints("nodes exec --iface ib0 --fail-fast python3 meet.py", "n01: 10.78.1.3")
	s.run("nodes exec --iface ib9 touch ran").Exits(2).Says("the head n01 has no address on ib9")

	// Memory does not grow with the output, even if it has no line breaks.
	s.prints(`/usr/bin/time -f %M -o peak berth-nodes exec --job $JOB head -c 100M /dev/zero | wc -c; echo $(($(<peak) < 80000))`,
		"209715212", "1")

	// A client that is killed takes its commands along.
	s.run(`rm -f started.*; berth-nodes exec --job $JOB ` + trees + ` &
		until [ -e started.n01 -a -e started.n02 ]; do sleep 0.1; done; kill -KILL $!`).OK()
	s.Eventually("the commands to end", func() bool { return s.On("n02", "pgrep -xf 'sleep 7001'").Code == 1 })
}

func TestUpAndDown(t *testing.T) {
	s := newSite(t, "")
	log := s.alice.Submit("-N3 --gpus-per-node=1", `
		agents() { berth-nodes exec --shell 'echo $PPID' | sort | md5sum; }
		berth-nodes exec --shell 'echo "gpu=$CUDA_VISIBLE_DEVICES task=$SLURM_PROCID"'
		[[ $(agents) != "$(agents)" ]] && echo private
		berth-nodes up & berth-nodes up & wait
		# With agents up, nothing needs Slurm's commands.
		[[ $(agents) == "$(SLURM_CONF=/dev/null agents)" ]] && echo kept
		berth-nodes exec --shell 'touch running.$BERTH_NODE_RANK; until [ -e down ]; do sleep 0.1; done; echo survived' &
		until [ -e running.2 ]; do sleep 0.1; done
		berth-nodes down && berth-nodes down && touch down
		wait
		while squeue -hs -o %j | grep -q berth; do sleep 0.1; done
		berth-nodes down`).Wait().OK().Says("n03: gpu=0 task=\n", "private", "kept", "no agents up").Stdout
	if strings.Count(log, "survived") != 3 {
		t.Errorf("down broke a running command:\n%s", log)
	}
	if left := s.Leftovers(); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

// An srun that the script's end kills keeps the job's nodes for seconds more.
func TestCommandsWaitForTheirLauncher(t *testing.T) {
	s := newSite(t, "")
	// On a loaded machine, the wait may run out first.
	s.alice.Submit("-N2", `launchers() { pgrep -f "^srun --jobid=$SLURM_JOB_ID" >/dev/null; }
		waits() { local start=${EPOCHREALTIME/.}; berth-nodes "$@" && { ! launchers || ((${EPOCHREALTIME/.} - start > 1000000)); }; }
		waits exec true && berth-nodes up && launchers && waits down`).Wait().OK()
}

func TestList(t *testing.T) {
	s := newSite(t, "-N3 -c2 --gpus-per-node=1 -w n01,n02,n03")

	// From outside the job, the head is the first node that hosts none.
	s.alice.Submit("-N1 -w n01", "berth-head claim --registry registry && echo claimed; sleep 3000").Await("claimed")
	s.prints("nodes list --registry registry --format names --head", "n02")
	s.prints("touch broken; nodes list --registry broken --format names --head", "n01")

	s.run("nodes up").OK()
	s.run("nodes list | tr -s ' '").OK().Says("NODE ROLE CPUS GPUS ADDRESS ANSWERS\nn01 head 2 1 10.77.1.2 yes\nn02 worker")
	s.prints("nodes list --format hostlist", "n[01-03]")
	s.prints("nodes list --format addresses --iface 10.78.0.0/16", "10.78.1.2", "10.78.1.3", "10.78.1.4")
	s.prints("nodes list --format deepspeed --nodes n02", "n02 slots=1")
	s.run("nodes list --json --head | tr -d ' \n'").OK().
		Says(`[{"node":"n01","head":true,"cpus":2,"gpus":1,"address":"10.77.1.2","answers":true,"error":null}]`)
	for _, path := range []string{"/tmp/list-test/hosts", "shared-hosts"} {
		s.prints("nodes list --format mpi --iface ib0 --nodes n0[1-2] --write "+path+" >/dev/null; nodes exec --nodes n02 cat "+path,
			"n02: 10.78.1.2 slots=2", "n02: 10.78.1.3 slots=2")
	}
	s.run("nodes exec rm -rf /tmp/list-test; nodes list --write /etc/hostfile").Exits(1).Says("write /etc/hostfile")

	s.On("n02", "ip link set ib0 down").OK()
	defer s.On("n02", "ip link set ib0 up")
	result := s.run("nodes list --format addresses --iface ib0").Exits(3).Says("n02: no address on ib0")
	sameLines(t, "the other nodes", result.Stdout, "10.78.1.2", "10.78.1.4")
}
