package main

import (
	"slices"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// A task on each node, and an actor's method, hold still while the driver looks at them.
const rayDriver = `
import os, subprocess, time
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

def hold(mark):
    open(mark, "w").close()
    while not os.path.exists("release"):
        time.sleep(0.05)

@ray.remote(num_cpus=0)
def simulate(mark):
    if os.fork() == 0:  # as a data loader does
        hold("forked")
        os._exit(0)
    hold(mark)

@ray.remote(num_cpus=0)
class Trainer:
    def step(self):
        hold("actor")

ray.init()
on = {node["NodeManagerHostname"]: NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes()}
trainer = Trainer.options(scheduling_strategy=on["n02"]).remote()
work = [trainer.step.remote(), simulate.options(scheduling_strategy=on["n01"]).remote("first"),
        simulate.options(scheduling_strategy=on["n02"], name="=<b>\x1b[31m").remote("second")]
while not all(map(os.path.exists, ["first", "second", "actor"])):
    time.sleep(0.05)
subprocess.run("berth-usage show --interval 0.2 --json >show.json; berth-usage show --interval 0.2", shell=True)
open("release", "w").close()
ray.get(work)
raise SystemExit(7)
`

func TestRayRunEndsWithASummaryAndNamesItsTasks(t *testing.T) {
	alice := testcluster.Use(t).User("alice")
	alice.Write("driver.py", rayDriver)
	alice.Submit("-w n01,n02 --exclusive --mem=0", "berth-ray run --no-dashboard --record ray.jsonl -- python driver.py").Wait().Exits(7).
		Says("berth-ray: used in", "on 2 nodes", "of 8 CPUs", `=<b>\x1b[31m, Trainer.step`).Omits("\x1b[31m")

	nodes := snapshots(t, alice.Read("show.json"))
	for i, want := range [][]string{{"simulate"}, {"=<b>\x1b[31m", "Trainer.step"}} {
		if got := nodes[i].RunningTasks; !slices.Equal(got, want) {
			t.Errorf("%s runs %q, want %q", nodes[i].Node, got, want)
		}
	}
	alice.Run("berth-usage report ray.jsonl").OK().Says("2 nodes", "exit code 7", "#SBATCH --mem=", "n01", "n02").Omits("cut off", "Lost")
}
