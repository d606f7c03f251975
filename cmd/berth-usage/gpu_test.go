package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/gpu/standin"
	"github.com/berth-hpc/berth/internal/testcluster"
)

func TestGPUsThroughAStandInDriver(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	standin.Build(t, alice.Path(""), false)
	// The neighbour has the node's first GPU, so the job's GPU 0 is the driver's GPU 1.
	cluster.User("bob").Submit("-w n01 --gpus=1", "echo ready; sleep infinity").Await("ready")
	const show = "berth-usage show --interval 0.2 --json"
	job := alice.Submit("-w n01 --gpus=1", show+` >none.json
		sleep infinity &
		export LD_LIBRARY_PATH=$PWD STANDIN_PID=$!
		`+show+` >good.json
		berth-usage show --interval 0.2
		berth-usage record -o good.jsonl --duration 1.2
		for fault in mig mismatch crash hang; do STANDIN_FAULT=$fault `+show+` >$fault.json; done
		STANDIN_FAULT=hang-at-start berth-usage record -o hang.jsonl --interval 0.2 --duration 1
		sleep 0.5; pgrep -u alice -a berth-agent; kill $!`)
	job.Wait().OK().Says("NVIDIA Stand-in", "sleep (pid", "512 MiB").Omits("berth-agent gpu")

	for name, want := range map[string]string{
		"good":     "GPU-10aaaaaa-0000 30% 2.0 GiB 78 GiB [sleep] ",
		"mig":      "MIG-11aaaaaa-0000 n/a 2.0 GiB 7.5 GiB [sleep] NVML does not measure the use of a MIG instance",
		"none":     " n/a n/a n/a [] no NVIDIA driver: libnvidia-ml.so.1 was not found",
		"mismatch": " n/a n/a n/a [] NVML did not start: Driver/library version mismatch",
		"crash":    " n/a n/a n/a [] NVML crashed: SIGABRT: abort",
		"hang":     " n/a n/a n/a [] NVML has not answered",
	} {
		node := snapshots(t, alice.Read(name+".json"))[0]
		gpu := node.GPUs[0]
		var names []string
		for _, process := range gpu.Processes {
			names = append(names, process.Name)
		}
		got := fmt.Sprintln(gpu.UUID, gpu.Percent.Percent(), gpu.MemoryUsed.Bytes(), gpu.MemoryFree.Bytes(), names, gpu.Unavailable["utilization_percent"])
		if got != want+"\n" || !node.CPUsUsed.Known || !node.MemoryUsed.Known {
			t.Errorf("%s: got %q, want %q, in %+v", name, got, want, node)
		}
	}
	alice.Run("berth-usage report good.jsonl").OK().Says("1 GPU with use 30%")
	alice.Run("berth-usage report hang.jsonl").OK().Says("NVML has not answered").Omits("Idle GPUs")
	if samples := strings.Count(alice.Read("hang.jsonl"), `"cpus":`); samples < 2 {
		t.Errorf("a hanging driver left %d samples", samples)
	}
	// A job with no GPUs sees none, even where the devices are open to all.
	alice.Submit("-w n01", "LD_LIBRARY_PATH=$PWD "+show).Wait().OK().Says(`"gpus": []`)
}
