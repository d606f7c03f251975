package main

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/testcluster"
)

// shape writes each node as CPUs/GPUs/MiB, with what berth sets aside for Ray added back.
func shape(nodes []resources.Resolved) string {
	var parts []string
	for i, node := range nodes {
		r, reserved := node.Resources, int64(250)
		if i == 0 {
			reserved = 450
		}
		parts = append(parts, fmt.Sprintf("%d/%d/%d", r["CPU"], r["GPU"], (r["memory"]+r["object_store_memory"])>>20+reserved))
	}
	return strings.Join(parts, " ")
}

func TestEveryJobShapeGetsItsOwnShare(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	const show = "berth-ray resources --no-dashboard --json >shape.json"
	check := func(name, want string) {
		t.Helper()
		if got := shape(decode[[]resources.Resolved](t, alice.Read("shape.json"))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		alice.Run("rm shape.json").OK()
	}
	for options, want := range map[string]string{
		"-N2 --exclusive":                       "4/2/4096 4/2/4096",
		"-N2 --mem=0":                           "1/0/4096 1/0/4096",
		"-N2 -c3 --mem-per-cpu=500M":            "3/0/1500 3/0/1500",
		"-N2 --gpus=3 --mem-per-gpu=1G":         "1/2/2048 1/1/1024",
		"-N2 -n5":                               "4/0/4096 1/0/1024",
		"-N1 --ntasks=2 --gpus-per-task=1":      "2/2/2048",
		"-N2 --array=3 --gres=gpu:1 --output=a": "1/1/1024 1/1/1024",
		"-N1 --mem=2G : -N2 -c2 --gres=gpu:1":   "1/0/2048 2/1/2048 2/1/2048",
	} {
		alice.Submit(options, show).Wait().OK()
		check(options, want)
	}
	alice.Run("salloc -N2 -c2 bash -c '" + show + "'").OK()
	check("salloc", "2/0/2048 2/0/2048")
	alice.Submit("-N1 --gpus=1 --ntasks-per-gpu=1 --mem-per-cpu=1G", `export SRUN_CPUS_PER_TASK=9 SLURM_CPU_BIND=mask_cpu:0x100
		sbatch --parsable -N2 --mem=1500M --wrap '`+show+`; touch finished'`).Wait().OK()
	cluster.Eventually("the inner job", func() bool { return alice.Run("test -e finished").Code == 0 })
	check("a job submitted from inside a job", "1/0/1500 1/0/1500")
}

func TestRayReportsWhatResourcesPrints(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Write("nodes.py", onNode+`
import json, numpy, glob, resource
nodes = sorted(ray.nodes(), key=lambda node: node["NodeName"])
for node in nodes:
    del node["Labels"]["ray.io/node-id"]
json.dump([{"node": n["NodeName"], "labels": n["Labels"], "resources": {k: int(v) for k, v in n["Resources"].items()}} for n in nodes], open("ray.json", "w"))
names = "VLLM_HOST_IP NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME FROM_SETUP SLURM_NTASKS SLURM_PROCID ROCR_VISIBLE_DEVICES".split()
print("worker", on("n02", lambda: [os.environ.get(name) for name in names]), "driver", os.environ["FROM_SETUP"], os.environ["no_proxy"])
print("soft is hard", on("n02", lambda: len(set(resource.getrlimit(resource.RLIMIT_NOFILE))) == 1))
print("gpus", ray.get(ray.remote(lambda: sorted(os.environ["CUDA_VISIBLE_DEVICES"].split(","))).options(num_gpus=2).remote()))
print("temp", on("n02", lambda: os.path.realpath(os.environ["RAY_TMPDIR"])).split("/")[-2])
def spill():
    kept = [ray.put(numpy.zeros(30_000_000, "uint8")) for _ in range(6)]
    return len(glob.glob("/var/tmp/berth-*-n02-spill/*/*")) > 0 and len(ray.get(kept[0]))
print("spilled", on("n02", spill))`)
	const temp = "a-folder-with-a-name-that-is-far-too-long-for-the-paths-of-sockets"
	alice.Submit("-w n01 --mem=1500M : -w n02,n03 -c2 --gres=gpu:2 --mem=1500M", `
		ulimit -Sn 1024
		export RAY_ADDRESS=127.0.0.1:9 RAY_AUTH_TOKEN=stale http_proxy=http://127.0.0.1:9 RAY_grpc_enable_http_proxy=1
		export RAY_OVERRIDE_RESOURCES='{"licence": 5}' RAY_OVERRIDE_LABELS='{"zone": "b"}' RAY_NODE_MARKET_TYPE=spot
		set -- --no-dashboard --head-num-cpus 0 --head-labels role=head --labels zone=a,role=worker --iface ib0 \
			--resources '{"licence": 2, "tape": 1}' --object-store-memory 100M --temp-dir /tmp/`+temp+` \
			--setup 'export FROM_SETUP=$SLURMD_NODENAME' --ray-arg=--include-log-monitor=false
		berth-ray resources --json "$@" >berth.json && berth-ray run "$@" -- python nodes.py`).Wait().OK().Says(
		"n[01-03]: RAY_OVERRIDE_RESOURCES sets licence to 5, over a flag", "RAY_OVERRIDE_LABELS sets zone to b",
		"worker ['10.78.1.3', '=ib0', 'ib0', 'n02', None, None, None] driver n01 10.78.1.2,10.78.1.3,", "soft is hard True",
		"gpus ['0', '1']", "temp "+temp, "spilled 30000000")
	printed, reported := decode[[]resources.Resolved](t, alice.Read("berth.json")), decode[[]resources.Resolved](t, alice.Read("ray.json"))
	for i := range printed {
		printed[i].Sources, printed[i].Warnings = nil, nil
	}
	if !reflect.DeepEqual(printed, reported) {
		t.Errorf("berth printed\n%v\nand Ray reports\n%v", printed, reported)
	}
	if head, worker := reported[0], reported[2]; head.Resources["CPU"] != 0 || head.Labels["role"] != "head" ||
		worker.Resources["GPU"] != 2 || worker.Resources["licence"] != 5 || worker.Labels["berth/het-group"] != "1" {
		t.Errorf("Ray reports %v", reported)
	}
	awaitClean(t, cluster, alice)
}

func TestCheckPassesOnASoundSiteAndNamesEachFault(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	job := sleeper(alice, "-w n01,n02,n03 --mem=2G")
	check := "berth-ray check --job " + job.ID
	alice.Run(check).OK().Says("Ray 2.54.0", "reaches the head").Omits("failed")

	cluster.On("n03", `nft -f - <<<'table inet check { chain in { type filter hook input priority 0; tcp dport 25008-29391 reject; }; }'`).OK()
	defer cluster.On("n03", "nft delete table inet check")
	alice.Write("other/ray", "#!/bin/sh\necho 'ray, version 2.52.1'")
	alice.Run(check+` --registry /tmp/not-shared --temp-dir /proc --setup '[ $SLURMD_NODENAME != n02 ] || PATH=$PWD/other:$PATH'`).Exits(1).Says(
		"Ray 2.52.1, but n01 has Ray 2.54.0", "fix: use one environment", "cannot reach n03", "fix: choose another network",
		"/tmp/not-shared is not the caller's folder here", "/proc is not writable")
	alice.Run("rmdir /tmp/not-shared").OK()
}
