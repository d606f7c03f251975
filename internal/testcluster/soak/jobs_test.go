package soak

import "math/rand/v2"

// A kind is a sort of job. If its work exits 0, its proof must too. Both are bash, run in a folder of their own.
type kind struct {
	name    string
	weight  int
	options string
	work    string
	proof   string
}

const (
	touchAll  = `berth-nodes exec -- sh -c 'sleep 2; touch done-$(hostname)'`
	allDone   = `[ $(ls done-* | wc -l) = $(cat nodes) ]`
	rayRun    = `berth-ray run --no-dashboard -- python ../../squares.py`
	rayResult = `[ "$(cat result)" = 2470 ]`
)

const squares = `
import ray, time
ray.init()
@ray.remote(scheduling_strategy="SPREAD")
def square(n):
    time.sleep(0.3)
    return n * n
total = sum(ray.get([square.remote(n) for n in range(20)]))
open("result", "w").write(str(total))
`

// Ray's jobs are few because each costs about 10 s of CPU.
var kinds = []kind{
	{"exec", 20, "-N1-3", touchAll, allDone},
	{"standing agents", 12, "-N2", "berth-nodes up && sleep 1 && " + touchAll, allDone},
	{
		"copy", 14, "-N2",
		`head -c 2M /dev/urandom >data && berth-nodes push data /tmp/soak-$run/ && sleep 1 &&
		berth-nodes pull /tmp/soak-$run/data back && berth-nodes exec -- rm -r /tmp/soak-$run`,
		`[ $(ls back/*/data | wc -l) = $(cat nodes) ] && for copy in back/*/data; do cmp data $copy || exit; done`,
	},
	{
		"claim", 14, "-N2",
		`export BERTH_REGISTRY=` + sharedRegistry + `; berth-head claim && sleep 2 && berth-head release`,
		`[ $(wc -w <temp_sorted_nodes.txt) -ge 1 ] && [ $(cat temp_instance_num.txt) -ge 1 ]`,
	},
	{
		"usage", 14, "-N1-2", `berth-usage record -o usage.jsonl -- sh -c 'sleep 2; touch done'`,
		`[ -e done ] && berth-usage report usage.jsonl`,
	},
	{
		"dump", 8, "-N2", `sleep 1; berth-dump cluster --no-pip -o dump.tar.gz`,
		`[ $(tar -tzf dump.tar.gz | grep -o '\bn0[1-4]\b' | sort -u | wc -l) = $(cat nodes) ]`,
	},
	{
		"allocation", 8, "-N1",
		`name=soak-$run; berth-alloc up $name --max-nodes 2 --idle-timeout 4 --end-when-idle --timeout 30 -- --mem=200M --time=5 &&
		berth-nodes exec --job $name -- sh -c 'sleep 1; touch done' && { ((SLURM_JOB_ID % 2)) || berth-alloc down $name; }`,
		`[ -e done ]`,
	},
	{"ray run", 5, "-N1-2 --mem=1500M --no-kill", rayRun, rayResult},
	{"ray start", 3, "-N1 --mem=1500M", "berth-ray start --no-dashboard && " + rayRun, rayResult},
	{
		"ray join", 2, "-N1 --mem=1500M",
		`sbatch --mem=1G --time=5 --wrap "berth-ray join --wait 60 $SLURM_JOB_ID" && ` + rayRun, rayResult,
	},
}

const sharedRegistry = "/scratch/registry"

// weighted draws one item.
func weighted[T any](random *rand.Rand, items []T, weight func(T) int) T {
	var lots []T
	for _, item := range items {
		for range weight(item) {
			lots = append(lots, item)
		}
	}
	return lots[random.IntN(len(lots))]
}

// script gives each run of a requeued job its own folder.
func (k kind) script() string {
	return `run=$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}; mkdir -p runs/$run && cd runs/$run || exit
echo $SLURM_JOB_NUM_NODES >nodes
( ` + k.work + ` ) && touch exited-0`
}
