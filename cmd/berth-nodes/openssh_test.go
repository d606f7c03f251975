package main

import (
	"strings"
	"testing"
)

func TestSSHConfig(t *testing.T) {
	s := newSite(t, "-N2 -w n01,n02")
	s.run(`export BERTH_STATE_DIR="$PWD/state 100%"; nodes ssh-config --iface ib0 >config && nodes ssh-config --iface ib0 | cmp - config`).OK()
	s.prints(`ssh -F config n02 'hostname; echo $SLURM_JOB_ID $PWD; exit 4'; echo $?`, "n02", s.job+" /home/alice", "4")
	s.prints(`ssh -F config 10.78.1.3 hostname; LC_TEST=sent ssh -F config -o SendEnv=LC_TEST n01 printenv LC_TEST`, "n02", "sent")
	// As mpirun's daemons do, one node reaches the next.
	s.prints(`ssh -F config n01 ssh -F $PWD/config n02 hostname`, "n02")
	s.prints(`PDSH_SSH_ARGS_APPEND="-F $PWD/config" pdsh -S -R ssh -w n0[1-2] hostname`, "n01: n01", "n02: n02")
	s.run(`printf 'tty; shopt -q login_shell && echo "$TERM" "$((6 * 7))"; exit 3\n' | TERM=vt100 ssh -F config -tt n01`).
		Exits(3).Says("/dev/pts/", "vt100 42")

	s.prints(`mkdir -p tree/sub && head -c 2000000 /dev/urandom >tree/sub/blob && echo a >tree/run && chmod 750 tree/run
		set -e
		scp -F config -rp tree n02:/tmp/by-scp
		scp -F config -O -r tree n02:/tmp/by-old-scp
		rsync -a -e 'ssh -F config' tree/ n02:/tmp/by-rsync
		sftp -F config -b - n02 <<<'put -r tree /tmp/by-sftp' >/dev/null
		for way in scp old-scp rsync sftp; do scp -F config -r n02:/tmp/by-$way $way; diff -r tree $way; done
		ssh -F config n02 'stat -c %a /tmp/by-{scp,rsync}/run; rm -r /tmp/by-*'`, "750", "750")

	s.alice.Write("page", "served\n")
	s.prints(`get() { echo "until python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:$1/page\").read().decode(), end=\"\")' 2>/dev/null; do sleep 0.1; done"; }
		ssh -F config -L 18080:127.0.0.1:18081 -R 18082:127.0.0.1:18080 n02 "cd $PWD; exec python3 -m http.server -b 127.0.0.1 18081" &>/dev/null &
		bash -c "$(get 18080)"
		ssh -F config n02 "$(get 18082)"
		kill $!`, "served", "served")

	s.run(`BERTH_STATE_DIR="$PWD/state 100%" nodes down`).OK()
	s.awaitNoSteps()
	s.prints(`ls state*/jobs | wc -l`, "0")
	s.run("ssh -F config n01 true").Exits(255).Says("no agents up")
}

func TestMPI(t *testing.T) {
	s := newSite(t, "")
	s.alice.Write("sum.py", `import os
from ctypes import *
mpi = CDLL("libmpi.so.40", RTLD_GLOBAL)
one, total = c_int(1), c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Allreduce(byref(one), byref(total), 1, mpi.ompi_mpi_int, mpi.ompi_mpi_op_sum, mpi.ompi_mpi_comm_world)
open("sums", "a").write(f"{os.uname().nodename} {total.value}\n")
mpi.MPI_Finalize()
`)
	s.alice.Submit("-N2 -c2 -w n01,n02", `set -e
		berth-nodes ssh-config --iface ib0 >job.conf
		berth-nodes list --format mpi --iface ib0 >hosts
		mpirun --hostfile hosts --mca ras ^slurm --mca plm rsh --mca plm_rsh_args "-F $PWD/job.conf" /usr/bin/python3 sum.py
		berth-nodes down`).Wait().OK()
	sameLines(t, "the ranks", s.alice.Read("sums"), "n01 4", "n01 4", "n02 4", "n02 4")
}

func TestHosts(t *testing.T) {
	s := newSite(t, "")
	s.freshSSHFolder()
	s.run(`ssh-keygen -qt ed25519 -N '' -f key; cp key.pub ~/.ssh/authorized_keys`).OK()

	s.run("berth-nodes exec --hosts n01 --ssh-key key touch ran").Exits(125).Says("unknown host key SHA256:", "--accept-new-host-keys")
	s.run("berth-nodes exec --hosts 'n[01-04]' --accept-new-host-keys touch ran").Exits(125).Says("n[01-04]: sshd accepted no key for alice")
	s.run(`ssh-keygen -qt rsa -b 2048 -N '' -f other; printf 'Host n03\nUserKnownHostsFile %s/changed\nStrictHostKeyChecking no\n' $PWD >config
		{ echo damaged line; echo n03 $(<other.pub); } >changed
		berth-nodes exec --hosts n03 --ssh-config config --ssh-key key --accept-new-host-keys touch ran`).
		Exits(125).Says("the host key has changed", "changed -R n03")
	s.run("test ! -e ran").OK()

	checkExec(s, "berth-nodes exec --hosts 'alice@n[01-02]:22' --ssh-key key")
	s.run("test ! -e ~/.cache/berth").OK()

	// A client that is killed takes its commands along, once each has a guard: a child of its sshd that waits in "/".
	const guarded = `until pgrep -P $PPID | xargs -I@ readlink /proc/@/cwd | grep -qx /; do sleep 0.1; done; `
	s.run(`rm -f started.*; berth-nodes exec --hosts n02 --ssh-key key ` + strings.Replace(trees, "touch", guarded+"touch", 1) + ` &>/dev/null &
		until [ -e started.n02 ]; do sleep 0.1; done; kill -KILL $!`).OK()
	s.Eventually("the commands to end", func() bool { return s.On("n02", "pgrep -xf 'sleep 7001'").Code == 1 })
	// The guard spares what a finished command has left in the background.
	s.run(`berth-nodes exec --hosts n02 --ssh-key key --shell 'sleep 7002 &>/dev/null & ` + guarded + `'`).OK()
	s.Eventually("the sessions to end", func() bool { return s.On("n02", "pgrep -u alice -x 'sh|sshd'").Code == 1 })
	s.On("n02", "pkill -xf 'sleep 7002'").OK()

	s.prints(`ssh-agent bash -c 'ssh-add -q key; berth-nodes exec --hosts n02 hostname'`, "n02: n02")
	s.run("cp key ~/.ssh/id_ed25519").OK()
	s.run("berth-nodes exec --hosts n01,n02:2 hostname").Exits(125).Says("n01: n01", "n02: cannot connect: connection refused")
	s.alice.Write("hostfile", "\ufeff# mine\r\n\r\nn01 slots=3\r\nn02 # second\r\n")
	s.prints("berth-nodes list --hostfile hostfile --format mpi --iface ib0 --nodes n01", "10.78.1.2 slots=3")

	s.prints("berth-nodes exec --hosts '[::1]:22' --accept-new-host-keys hostname", "::1: login")
	s.prints(`ulimit -n 40; berth-nodes exec --accept-new-host-keys --group --hosts "$(echo {,alice@}{'n[01-04]'{,-ib},'10.[77-78].1.[2-5]'})" echo ok |
		grep -o '([0-9]*)'`, "(32)")

	s.run(`printf 'Host n01\nProxyJump n02\nHost n02\nProxyJump n01\n' >loop; berth-nodes exec --hosts n01 --ssh-config loop true`).
		Exits(125).Says("more than 8 hosts")

	// A connection that fails is made again, and the command still runs once.
	s.prints(`printf 'Host n01\nProxyCommand sh -c "mkdir tried || exec ssh -W n01:22 n04" 2>/dev/null\n' >flaky
		berth-nodes exec --hosts n01 --ssh-config flaky --shell 'echo once >>runs'; cat runs; ls -d tried`, "once", "tried")
	s.run(`ssh-keygen -qp -N passphrase -f other; echo 'IdentityFile none' >bare; berth-nodes exec --hosts n01 --ssh-config bare --ssh-key other true`).
		Exits(125).Says("other was not tried", "ssh-add")

	// Only from n03, by way of n04, is this the address of n03.
	s.prints(`printf 'Host inner\nHostName ::1\nHostKeyAlias n03\nProxyJump n04,alice@n03\nHost piped\nHostName n02\nProxyCommand ssh -W %%h:%%p n04\n' >~/.ssh/config
		berth-nodes exec --hosts inner,piped hostname`, "inner: n03", "piped: n02")

	s.prints(`printf 'Host n02\nProxyJump %%r@%%h-ib\n' >tokens
		berth-nodes exec --hosts n02 --ssh-config tokens hostname`, "n02: n02")

	// A profile that prints does not reach the output, and a secret does not reach ps.
	s.run(`cp ~/.bashrc bashrc; echo 'echo welcome' >~/.bashrc; export TOKEN=hunter2; berth-nodes exec --hosts n01 ps -eww -o args
		mv bashrc ~/.bashrc || rm ~/.bashrc`).Says("n01: ps").Omits("welcome", "hunter2")

	// The agent is uploaded once, for alice alone, and old builds make way.
	s.prints(`cd ~/.cache/berth; before=$(stat -c %i agent-*); berth-nodes list --hosts n02 --iface ib0 --format addresses
		[ "$before" = "$(stat -c %i agent-*)" ] && stat -c %a . agent-*
		rm agent-*; touch -d yesterday agent-{1..5}; berth-nodes list --hosts n02 --iface ib0 >/dev/null; ls | wc -l`, "10.78.1.3", "700", "700", "3")

	// The stand-in for Docker runs the command with another home and a /tmp that the host's SFTP server cannot see.
	s.alice.Write("bin/docker", `#!/bin/bash
[[ "${*:1:4}" == "exec -i -- ray_box" ]] || { echo "No such container: $4" >&2; exit 1; }
mkdir -p /var/tmp/box/box; export HOME=/tmp/box INSIDE=$4
exec unshare -rm sh -c 'mount --bind /var/tmp/box /tmp && exec "$@"' - "${@:5}"`)
	s.On("n01", "mount --bind "+s.alice.Dir+"/bin /usr/local/bin").OK()
	defer s.On("n01", "umount /usr/local/bin; rm -rf /var/tmp/box")
	s.alice.Write("ray.yaml", "provider: {type: local, head_ip: n01, worker_ips: []}\n"+
		"auth: {ssh_user: alice, ssh_private_key: ~/.ssh/id_ed25519}\ndocker: {container_name: ray_box}\n")
	s.prints(`berth-nodes list --ray-config ray.yaml --iface ib0 --format addresses
		PYTHONPATH=/here berth-nodes exec --ray-config ray.yaml --shell 'echo "$INSIDE [$PYTHONPATH] $(ls ~/.cache/berth | wc -l)"'`,
		"10.78.1.2", "n01: ray_box [] 1")
	s.run(`berth-nodes push --ray-config ray.yaml bin /tmp/box/ && berth-nodes pull --ray-config ray.yaml /tmp/box/bin back &&
		diff -r bin back/n01/bin && test -x back/n01/bin/docker`).OK()
	s.On("n01", "test -x /var/tmp/box/box/bin/docker -a ! -e /tmp/box").OK()
	s.run("berth-nodes exec --ray-config ray.yaml --docker gone true").Exits(125).Says("No such container: gone", "did not start")
}

func TestAuthorize(t *testing.T) {
	s := newSite(t, "-N3 -w n01,n02,n03")
	s.freshSSHFolder()
	second := s.alice.Submit("-N2 -w n02,n03", "echo ready; sleep 3000").Await("ready").ID
	// n03 has a home of its own.
	s.On("n03", "mount -t tmpfs -o uid=alice,mode=700 tmpfs /home/alice/.ssh").OK()
	defer s.On("n03", "umount /home/alice/.ssh")
	s.run(`printf '# mine\r\n\nssh-rsa AAAA \xff no newline' >original; cp original ~/.ssh/authorized_keys; nodes up`).OK()

	s.run("nodes exec --via sshd true").Exits(125).Says("berth-nodes authorize")
	s.prints(`set -e; for job in $JOB $JOB `+second+`; do JOB=$job nodes authorize & pids+=($!); done; for pid in ${pids[@]}; do wait $pid; done
		nodes authorize; nodes exec grep -c '^expiry-time=.* berth-job:lab:' ~/.ssh/authorized_keys`, "n01: 2", "n02: 2", "n03: 2")
	s.prints(`nodes exec --via sshd --shell 'echo $(ps -o comm= $PPID | cut -c-4) $BERTH_NODE_RANK'`, "n01: sshd 0", "n02: sshd 1", "n03: sshd 2")

	s.prints("nodes revoke && nodes revoke && JOB="+second+" nodes exec --via sshd hostname", "n02: n02", "n03: n03")
	s.run("JOB=" + second + " nodes revoke && cmp original ~/.ssh/authorized_keys && test $(ls -A ~/.ssh) = authorized_keys").OK()
	s.run("nodes exec --via sshd true").Exits(125).Says("n[01-03]: sshd accepted no key")

	s.run("chmod o+w ~/.ssh; nodes authorize; code=$?; chmod o-w ~/.ssh; exit $code").Exits(3).Says("others can write to /home/alice/.ssh")
	s.run("nodes authorize --expires 3 && sleep 4 && nodes exec --via sshd true").Exits(125).Says("accepted no key")
	s.run("nodes authorize && berth-nodes revoke --all && cmp original ~/.ssh/authorized_keys").OK()
}
