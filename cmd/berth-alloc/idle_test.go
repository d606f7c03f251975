package main

import (
	"testing"

	"github.com/berth-hpc/berth/internal/gpu/standin"
)

const quiet = `#!/bin/sh
cd "$(dirname "$0")"; touch began-$1; until [ -e rest-$1 ]; do sleep 0.5; done`

// awaitIdleHead waits until the head has been idle for so many seconds.
func (u user) awaitIdleHead(seconds int) {
	u.t.Helper()
	u.cluster.Eventually("the head to be idle", func() bool {
		jobs := u.find().Jobs
		return len(jobs) > 0 && len(jobs[0].Nodes) > 0 && jobs[0].Nodes[0].Idle >= seconds
	})
}

func TestIdleNodesGoAndBusyOnesStay(t *testing.T) {
	alice := newUser(t)
	alice.Run("berth-alloc up dev --max-nodes 4").OK()
	jobs := alice.awaitNodes("n01", "n02", "n03", "n04").Jobs
	// A quiet command, a computation that no command waits for, and a step of the user's own.
	alice.Write("quiet", quiet)
	alice.Write("spin", "#!/bin/sh\ntouch began-spin; until [ -e rest-spin ]; do :; done")
	alice.Run(`exec >/dev/null 2>&1 </dev/null
		berth-nodes exec --job dev --nodes ` + jobs[1].Nodes[0].Name + ` -- ./quiet command &
		berth-nodes exec --job dev --nodes ` + jobs[2].Nodes[0].Name + ` -- sh -c 'setsid ./spin >/dev/null 2>&1 &'
		srun --jobid ` + jobs[3].RawID + ` --overlap ./quiet step &
		until [ -e began-command -a -e began-spin -a -e began-step ]; do sleep 0.1; done`).OK()
	alice.Run("berth-alloc up dev --idle-timeout 3").OK()
	alice.awaitIdleHead(7)
	if nodes := alice.find().Nodes; len(nodes) != 4 {
		t.Fatalf("only %v are left", nodes)
	}

	alice.Write("rest-spin", "")
	alice.Write("rest-step", "")
	alice.awaitNodes("n01", jobs[1].Nodes[0].Name)
	// The head is the last to go.
	alice.Run("berth-alloc up dev --max-nodes 2 --end-when-idle").OK()
	alice.awaitIdleHead(6)
	alice.Write("rest-command", "")
	alice.cluster.Eventually("the allocation to end", func() bool { return len(alice.queue()) == 0 })
	alice.Run("cat ~/.local/state/berth/allocations/*,dev/*.log").OK().Says("gave back")
	alice.down()
}

func TestSessionsAndGPULoadKeepNodes(t *testing.T) {
	alice := newUser(t)
	// The stand-in's first GPU rests, and its second works.
	standin.Build(t, alice.Path(""), false)
	alice.Run("LD_LIBRARY_PATH=$PWD berth-alloc up dev --max-nodes 3 -- --gpus-per-node=1 --mem=3G").OK()
	alice.awaitNodes("n01", "n02", "n03")
	alice.Run("berth-alloc up dev --max-nodes 4 -- --gpus-per-node=2").OK()
	alice.awaitNodes("n01", "n02", "n03", "n04")
	alice.Write("quiet", quiet)
	alice.Run(`berth-nodes authorize --job dev && exec >/dev/null 2>&1 </dev/null || exit
		berth-nodes exec --job dev --nodes n02 --via sshd -- $PWD/quiet ssh &
		berth-nodes exec --job dev --nodes n03 -- sh -c 'setsid script -qc "./quiet terminal" /dev/null >/dev/null 2>&1 &'
		until [ -e began-ssh -a -e began-terminal ]; do sleep 0.1; done`).OK()
	alice.Run("berth-alloc up dev --idle-timeout 2").OK()
	alice.awaitIdleHead(4)
	causes := map[string]string{}
	for _, job := range alice.find().Jobs {
		causes[job.Nodes[0].Name] = job.Nodes[0].Cause
	}
	if causes["n02"] != "session" || causes["n03"] != "session" || causes["n04"] != "GPU load" {
		t.Errorf("the nodes were last busy with %v", causes)
	}
	alice.Run("touch rest-ssh rest-terminal").OK()
	alice.awaitNodes("n01", "n04")
	alice.Run("berth-nodes revoke --job dev").OK()
	alice.down()
}

const actor = `
import ray
ray.init(namespace="test")
@ray.remote(num_cpus=0)
class Resting:
    def where(self):
        return ray.get_runtime_context().get_node_labels()["berth/node"]
print("an actor is on", ray.get(Resting.options(name="a", lifetime="detached", label_selector={"berth/node": "n02"}).remote().where.remote()))
`

func TestRayGetsTheNodesThatArriveAndKeepsThoseThatWork(t *testing.T) {
	alice := newUser(t)
	late := alice.fill("n[03-04]")
	alice.Run("berth-alloc up dev --max-nodes 3 -- --mem=2500M").OK()
	alice.awaitNodes("n01", "n02")
	alice.Run("berth-ray start --job dev --no-dashboard").OK().Says("2 nodes (head n01)")
	alice.cancel(late)
	alice.cluster.Eventually("the third node to join Ray", func() bool {
		return alice.Run("berth-ray status --job dev | grep -c '^n0.* up '").Stdout == "3\n"
	})
	alice.Write("actor.py", actor)
	alice.Run("berth-ray run --job dev --record used -- python actor.py").OK().Says("an actor is on n02", " on 3 nodes: ")
	alice.Run("berth-usage report used").OK().Says("\nn01 ", "\nn02 ", "\nn03 ")
	alice.Run("berth-ray env --job dev; berth-head release --job dev").OK().Says("RAY_ADDRESS=", "(head n01, instance 1): its owner released it")

	// Ray's own daemons are no load, and an actor is work even while it rests.
	alice.Run("berth-alloc up dev --idle-timeout 3").OK()
	alice.awaitNodes("n01", "n02")
	alice.awaitIdleHead(6)
	alice.Run("berth-ray status --job dev | grep -c '^n0.* up '").OK().Says("2\n")
	alice.down()
}
