package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// copyTree makes a tree with all that a copy must keep, and "state DIR", which prints that.
const copyTree = `set -e
mkdir -p tree/{empty,locked,'a b'}
head -c 3000000 /dev/urandom >tree/big
for i in $(seq 50); do echo $i >"tree/a b/$i"; done
echo secret >tree/locked/$'odd\xff\nname'; chmod 400 tree/locked/*
ln -s big tree/link; ln -s /nowhere tree/dangling
touch -d 2001-02-03 tree/big tree/locked; chmod 751 tree/big; chmod 555 tree/locked
cat >state <<'END'
#!/bin/bash
cd "$1" && find . -type l -printf '%p %l\n' -o -printf '%p %M %Ts\n' | sort && find . -type f -exec md5sum {} + | sort
END
chmod +x state`

type copyBench struct {
	*testcluster.Cluster
	alice *testcluster.User
	job   string
	state string
}

// newCopyBench gives alice a tree, a job over all nodes, and on each of them a login and /tmp/copy.
func newCopyBench(t *testing.T) copyBench {
	c := testcluster.Use(t)
	b := copyBench{Cluster: c, alice: c.User("alice")}
	b.alice.Run(copyTree).OK()
	b.state = b.alice.Run("./state tree").OK().Stdout
	b.alice.Run(`ssh-keygen -q -t ed25519 -N '' -f key && mkdir -p ~/.ssh && cp -a ~/.ssh ssh.before &&
		cat key.pub >>~/.ssh/authorized_keys && chmod go-w ~/.ssh ~/.ssh/* && ssh-keyscan n0{1,2,3,4} >>~/.ssh/known_hosts`).OK()
	t.Cleanup(func() { b.alice.Run("rm -r ~/.ssh && mv ssh.before ~/.ssh").OK() })
	b.job = b.alice.Submit("-N4", "srun mkdir /tmp/copy; echo ready; sleep 600").Await("ready").ID
	t.Cleanup(func() {
		for _, node := range testcluster.Nodes {
			c.On(node, "rm -rf /tmp/copy").OK()
		}
	})
	return b
}

// ways has the flags for each way to reach the nodes.
func (b copyBench) ways() map[string]string {
	return map[string]string{"agents": "--job " + b.job, "sshd": "--hosts 'n[01-04]' --ssh-key key"}
}

func (b copyBench) wantTree(t *testing.T, path string, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		if got := b.On(node, "cd "+b.alice.Dir+" && ./state "+path); got.Stdout != b.state {
			t.Errorf("%s on %s is not the tree: %s%s", path, node, got.Stderr, cmp.Diff(b.state, got.Stdout))
		}
	}
}

func TestCopies(t *testing.T) {
	b := newCopyBench(t)
	b.alice.Run("berth-nodes up --job " + b.job).OK()

	for way, flags := range b.ways() {
		dest := "/tmp/copy/" + way
		run := func(format string) testcluster.Result {
			t.Helper()
			return b.alice.Run(fmt.Sprintf("D=%s W=%s; push() { berth-nodes push %[3]s \"$@\"; }; pull() { berth-nodes pull %[3]s \"$@\"; }\n%s", dest, way, flags, format))
		}

		// A new name, the same name again, and into a folder.
		run("push tree $D/tree && push tree $D/tree && push tree $D/other && push tree/ $D/other").OK().Says("pushed 54 files (2.9 MiB) to n[01-04]")
		b.wantTree(t, dest+"/tree", testcluster.Nodes...)
		b.wantTree(t, dest+"/other/tree", "n03")
		run("push tree/link $D/renamed && push tree/big state $D/two && push tree/. $D/content").OK()
		b.On("n02", "cd "+dest+" && test ! -L renamed && cmp renamed two/big && test -x two/state && test -L content/link && test ! -e tree/tree").OK()

		run("pull $D/tree $W && pull $D/tree \"$D/tw*\" $W").OK().Says("pulled 54 files (2.9 MiB) from n[01-04]")
		for _, node := range testcluster.Nodes {
			b.wantTree(t, way+"/"+node+"/tree", "login")
		}
		run("cmp tree/big $W/n04/two/big").OK()

		// Shared destinations: all nodes write one new folder, and none touches the source.
		run("push tree $PWD/shared-$W && push tree /scratch/$(basename $PWD)-$W").OK()
		b.wantTree(t, "shared-"+way, "login")
		b.wantTree(t, "/scratch/$(basename $PWD)-"+way, "login")
		run(`inodes() { find $1 -printf '%p %i %C@\n'; }
			for tree in $PWD/tree /scratch/$(basename $PWD)-$W; do
				before=$(inodes $tree); push $tree $tree && push $tree $(dirname $tree) && [[ $before == "$(inodes $tree)" ]] || exit 1
			done; chmod -R u+w $tree; rm -r $tree`).OK().Says("the destination is the source").Omits("pushed")

		// One node fails, and keeps what it had.
		b.On("n02", "cd "+dest+" && rm renamed && mkdir -p renamed/keep && rm -r two").OK()
		run("cp state renamed; push renamed $D/").Exits(3).Says("to n[01,03-04]", `n02: write "`+dest+`/renamed": it exists and is a folder`)
		var results []struct {
			Node, Error string
			OK          bool
			Files       int
		}
		output := run("pull --json $D/two $W-partial").Exits(3).Says("n02: ").Stdout
		if err := json.Unmarshal([]byte(output), &results); err != nil || len(results) != 4 || results[1].OK ||
			!strings.Contains(results[1].Error, dest+"/two") || !results[3].OK || results[3].Files != 2 {
			t.Errorf("%s: %v: %s", way, err, output)
		}
		run("ls $W-partial").OK().Says("n04").Omits("n02")

		// What cannot be read is named, and the rest arrives.
		b.On("n01", "cd "+dest+"/two && mkfifo pipe && install -m 600 state roots").OK()
		run("pull --nodes n01 $D/two $W-unreadable").Exits(1).Says(`roots" was not copied: permission denied`, "left out", "pipe")
		run("ls -A $W-unreadable/n01/two").OK().Says("big", "state").Omits("roots", ".part")
	}

	// The progress bar is for terminals, and a pull leaves out its own folder.
	b.alice.Run("script -qec 'berth-nodes push --job "+b.job+" tree/big /tmp/copy/' /dev/null").OK().Says("%", "pushed 1 file")
	b.alice.Run("mkdir own && cd own && touch file && berth-nodes pull -q --job "+b.job+" . out && ls -A out/n04").OK().Says("file").Omits("out", "pulled")
	b.alice.Run("berth-nodes push --job " + b.job + " tree missing /tmp/copy/none").Exits(2).Says(`missing": no such file`)
	b.alice.Run("berth-nodes push --job " + b.job + " tree n04:/tmp/copy").Exits(2).Says("--nodes n04")
	b.alice.Run("berth-nodes pull --job " + b.job + " n04:/tmp/copy scp").Exits(2).Says("--nodes n04")
	b.alice.Run("HOME=$PWD BERTH_STATE_DIR=${BERTH_STATE_DIR:-/home/alice/.local/state/berth} berth-nodes pull --job " + b.job + " /etc/hosts '~/quoted' && ls quoted/n04").OK().Says("hosts")
	b.alice.Run("test ! -e n04: && test ! -e scp").OK()
	b.alice.Run("berth-nodes push tree").Exits(2).Says("SRC... DEST")
	b.On("n01", "test ! -e /tmp/copy/none && ! find /tmp/copy "+b.alice.Dir+" -name '.berth-*' | grep .").OK()
}

func (b copyBench) startPush(flags, name string) {
	b.alice.Run(fmt.Sprintf(`rm -f %[2]s.log; (berth-nodes push %[1]s large /tmp/copy/%[2]s & echo $! >pid; wait $!; echo "exit $?") >%[2]s.log 2>&1 </dev/null &`,
		flags, name)).OK()
}

// slowPush starts a push over a slow link, and returns once all nodes are in the middle of it.
func (b copyBench) slowPush(flags, name string) {
	b.On("login", "tc qdisc replace dev eth0 root tbf rate 20mbit burst 64k latency 50ms").OK()
	b.startPush(flags, name)
	for _, node := range testcluster.Nodes {
		b.Eventually("data on "+node, func() bool { return b.On(node, "find /tmp/copy -name '*.part' -size +0").Stdout != "" })
	}
}

func (b copyBench) awaitEnd(name string) string {
	b.Eventually("the push to end", func() bool { return strings.Contains(b.alice.Read(name+".log"), "exit") })
	return b.alice.Read(name + ".log")
}

func (b copyBench) hasLarge(node, name string) bool {
	return b.On(node, "cmp "+b.alice.Dir+"/large /tmp/copy/"+name).Code == 0
}

func TestCopyFaults(t *testing.T) {
	b := newCopyBench(t)
	b.alice.Run("head -c 24M /dev/urandom >large").OK()
	unshape := func() { b.On("login", "tc qdisc del dev eth0 root") }
	t.Cleanup(unshape)

	// An interrupted push keeps the old file.
	b.alice.Run("berth-nodes push --job " + b.job + " state /tmp/copy/old").OK()
	for _, flags := range b.ways() {
		b.slowPush(flags, "old")
		b.alice.Run("kill $(cat pid)").OK()
		unshape()
		b.awaitEnd("old")
		for _, node := range testcluster.Nodes {
			b.Eventually("the part to go", func() bool { return b.On(node, "ls -A /tmp/copy").Stdout == "old\n" })
			b.On(node, "cmp /tmp/copy/old "+b.alice.Dir+"/state").OK()
		}
	}

	// So does a full disk, here that of the first relay.
	b.On("n01", "mkdir /tmp/copy/full && mount -t tmpfs -o size=4m tmpfs /tmp/copy/full && echo old >/tmp/copy/full/large").OK()
	t.Cleanup(func() { b.On("n01", "umount -l /tmp/copy/full").OK() })
	b.alice.Run("berth-nodes push --job "+b.job+" large /tmp/copy/full/").Exits(3).Says("to n[02-04]", "n01: ", "no space left")
	if b.On("n01", "cd /tmp/copy/full; ls -A; cat large").Stdout != "large\nold\n" || !b.hasLarge("n03", "full/large") {
		t.Error("n01 must be as it was, and n03 have the file")
	}

	// The first relay dies and another node hangs. The others finish meanwhile, and it catches up.
	b.slowPush("--job "+b.job, "new")
	b.On("n02", "pkill -STOP -u alice -x berth-agent").OK()
	b.On("n01", "pkill -KILL -u alice -x berth-agent").OK()
	unshape()
	b.Eventually("n03 and n04 to have the file", func() bool { return b.hasLarge("n03", "new") && b.hasLarge("n04", "new") })
	b.On("n02", "test ! -e /tmp/copy/new && pkill -CONT -u alice -x berth-agent").OK()
	if log := b.awaitEnd("new"); !strings.Contains(log, "to n[02-04]\n") || !strings.Contains(log, "n01: ") || !strings.Contains(log, "exit 3") {
		t.Errorf("got %s", log)
	}
	if !b.hasLarge("n02", "new") || b.On("n01", "test -e /tmp/copy/new").Code == 0 {
		t.Error("n02 must have the file, and n01 no part of it under its name")
	}

	// The client sends the data once, whatever the count of nodes.
	sent := func() (bytes int) {
		_, _ = fmt.Sscan(b.On("login", "cat /sys/class/net/eth0/statistics/tx_bytes").OK().Stdout, &bytes)
		return bytes
	}
	b.alice.Run("berth-nodes up --job " + b.job).OK()
	before := sent()
	b.alice.Run("berth-nodes push --job " + b.job + " large /tmp/copy/once").OK()
	if times := float64(sent()-before) / (24 << 20); times < 1 || times > 3 || !b.hasLarge("n04", "once") {
		t.Errorf("the client sent the file %.1f times", times)
	}

	// A node that hangs from the start holds nobody up.
	b.On("n02", "pkill -STOP -u alice -x berth-agent").OK()
	b.startPush("--job "+b.job, "late")
	b.Eventually("n04 to have the file", func() bool { return b.hasLarge("n04", "late") })
	b.On("n02", "pkill -CONT -u alice -x berth-agent").OK()
	if log := b.awaitEnd("late"); !strings.Contains(log, "to n[01-04]\nexit 0") {
		t.Errorf("got %s", log)
	}

	// A node that no other node can reach still gets it.
	b.On("n04", `nft 'add table ip copy; add chain ip copy in { type filter hook input priority 0; };
		add rule ip copy in ip saddr != 10.77.0.1 tcp flags == syn reject with tcp reset'`).OK()
	t.Cleanup(func() { b.On("n04", "nft delete table ip copy").OK() })
	b.alice.Run("berth-nodes push --job " + b.job + " tree /tmp/copy/").OK()
	b.wantTree(t, "/tmp/copy/tree", testcluster.Nodes...)
}
