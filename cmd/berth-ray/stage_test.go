package main

import (
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

const stagedProgram = `
import os, socket, sys
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

def where():
    import editable, installed
    staged = all("/berth-env-" in path for path in (sys.prefix, ray.__file__, os.__file__, installed.__file__, os.environ["VIRTUAL_ENV"]))
    return f"{socket.gethostname()} staged={staged} editable={editable.VALUE} installed={installed.VALUE}"

ray.init()
print("driver", where())
for node in ray.nodes():
    print("task", ray.get(ray.remote(where).options(scheduling_strategy=On(node["NodeID"], False)).remote()))
`

// stagedVenv makes a venv on the Python that has Ray, with one package installed and one editable.
const stagedVenv = `set -e
python -m venv --without-pip $VENV_OPTIONS venv
packages=$(echo venv/lib/python3.??/site-packages)
mkdir code; echo $PWD/code >$packages/editable.pth; echo 'VALUE = "old"' | tee code/editable.py >$packages/installed.py
`

func forgetCopies(t *testing.T, c *testcluster.Cluster) {
	t.Cleanup(func() {
		c.On("login", "scancel --quiet --user=alice").OK()
		c.Eventually("the queue to empty", func() bool { return c.On("login", "squeue -ah").Stdout == "" })
		for _, node := range testcluster.Nodes {
			c.On(node, "rm -rf /tmp/berth-env-*").OK()
		}
	})
}

func TestStagedEnvironmentRunsRay(t *testing.T) {
	c := testcluster.Use(t)
	alice := c.User("alice")
	forgetCopies(t, c)
	t.Cleanup(func() { alice.Run("rm -rf disk") })
	alice.Write("where.py", stagedProgram)
	alice.Run("VENV_OPTIONS=--system-site-packages\n" + stagedVenv + "mkdir disk").OK()
	alice.Submit("-N2 -w n01,n02 -c2 --mem=3G", `source venv/bin/activate
		berth-ray start --stage-env --no-dashboard --temp-dir disk || exit
		echo 'VALUE = "edited"' >code/editable.py
		berth-ray run -- venv/bin/python where.py || exit
		echo 'VALUE = "new"' >>$(echo venv/lib/python3.??/site-packages)/installed.py
		berth-ray run -- python where.py; echo "after a change: $?"
		berth-ray stop`).Wait().OK().Says(
		"/venv (", "is copied to "+alice.Dir+"/disk/berth-env-",
		"driver n01 staged=True editable=edited installed=old",
		"task n01 staged=True editable=edited installed=old",
		"task n02 staged=True editable=edited installed=old",
		"/venv has changed since it was staged", "after a change: 125")
}

// The venv's "ray" reports what it sees and fails, which spares starting Ray.
func TestStagedCopiesFollowTheEnvironment(t *testing.T) {
	c := testcluster.Use(t)
	alice := c.User("alice")
	forgetCopies(t, c)
	// This Ray fails only at its start, by which time every node has finished its copy.
	alice.Run("VENV_OPTIONS=--copies\n" + stagedVenv + `mkdir disk
		printf '#!%s\nimport installed, os, sys\nprint(*["ray, version 2.54.0"] if "--version" in sys.argv else ["sees", installed.VALUE, os.__file__])' $PWD/venv/bin/python >venv/bin/ray
		chmod +x venv/bin/ray`).OK()
	job := alice.Submit("-N2 -w n01,n02 --mem=3G", "echo ready; sleep 600").Await("ready").ID
	start := func(flags string) testcluster.Result {
		t.Helper()
		return alice.Run("source venv/bin/activate; berth-ray start --job " + job + " --stage-env " + flags)
	}
	awaitCopies := func(count string) {
		t.Helper()
		c.Eventually(count+" copies", func() bool { return alice.Run("ls disk | grep -c berth-env-").Stdout == count+"\n" })
	}

	start("--temp-dir disk").Says("is copied to", "sees old "+alice.Dir+"/disk/berth-env-", "/base/lib/python3")
	start("--temp-dir disk").Says("is unchanged since", "sees old")
	for _, value := range []string{"new", "3rd"} { // of the same size and time
		alice.Run(`cd venv/lib/python3.??/site-packages; cp -p installed.py was; echo 'VALUE = "` + value + `"' >installed.py; touch -r was installed.py; rm was`).OK()
		start("--temp-dir disk").Says("is copied to", "sees "+value).Omits("sees old")
	}
	awaitCopies("4") // two for each node

	// With no disk the copy goes to memory, which it gives back.
	alice.Run("rm -r disk/*").OK()
	for _, node := range []string{"n01", "n02"} {
		c.On(node, "mount -o remount,bind,ro /var/tmp").OK()
		t.Cleanup(func() { c.On(node, "mount -o remount,bind,rw /var/tmp").OK() })
	}
	start("").Says("sees 3rd /tmp/berth-env-")
	for _, node := range []string{"n01", "n02"} {
		c.Eventually("the memory to be free", func() bool { return c.On(node, "ls /tmp | grep berth-env-").Stdout == "" })
	}
	alice.Run("truncate -s 1G venv/lib/large").OK()
	start("").Exits(125).Says("found no place", "/tmp: in memory, of which the job has 3.0 GiB", "/var/tmp: read-only", "--temp-dir")
	alice.Run("rm venv/lib/large").OK()

	alice.Run("berth-ray start --job " + job + " --stage-env --wrap env").Exits(2).Says("cannot go with --wrap")
	alice.Run("mkdir -p bare/bin; ln -s $(which python) bare/bin/; PATH=$PWD/bare/bin:$PATH berth-ray start --stage-env --job "+job).
		Exits(2).Says("bare/bin/python belongs to no conda environment or venv", "hint:")
	alice.Run(`printf '#!/bin/sh\nexec %s "$@"' $(which python) >wrapper; install wrapper venv/bin/python`).OK()
	start("--temp-dir disk").Exits(2).Says("/venv cannot be moved", "it runs from /")
	awaitCopies("0")
}
