package headnodes_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/scheduler"
)

// running stands in for a scheduler, such as slurm.Scheduler{}, that runs these jobs and no others.
type running map[scheduler.JobID]bool

func (r running) Status(_ context.Context, runs []scheduler.Run) (map[scheduler.Run]scheduler.Status, error) {
	statuses := map[scheduler.Run]scheduler.Status{}
	for _, run := range runs {
		statuses[run] = scheduler.Status{Liveness: scheduler.Over, Detail: "completed"}
		if r[run.Job] {
			statuses[run] = scheduler.Status{Liveness: scheduler.Alive, Detail: "running"}
		}
	}
	return statuses, nil
}

func ExampleRegistry_Claim() {
	dir, _ := os.MkdirTemp("", "registry")
	defer os.RemoveAll(dir)
	registry := headnodes.Open(dir, running{"7": true, "8": true, "9": true})

	for _, job := range []scheduler.JobID{"7", "8", "9"} {
		result, err := registry.Claim(context.Background(), headnodes.Request{
			Owner: scheduler.Run{Cluster: "lab", Job: job},
			Nodes: []string{"n01", "n02"},
		})
		switch {
		case errors.Is(err, headnodes.ErrNoFreeNode):
			fmt.Println("job", job, "must run elsewhere")
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Println("job", job, "has head", result.Head, "and instance", result.Instance, result.Nodes)
		}
	}
	// Output:
	// job 7 has head n01 and instance 1 [n01 n02]
	// job 8 has head n02 and instance 2 [n02 n01]
	// job 9 must run elsewhere
}

func ExampleRegistry_Prune() {
	dir, _ := os.MkdirTemp("", "registry")
	jobs := running{"7": true}
	registry := headnodes.Open(dir, jobs)
	request := headnodes.Request{Owner: scheduler.Run{Cluster: "lab", Job: "7"}, Nodes: []string{"n01"}}
	if _, err := registry.Claim(context.Background(), request); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	delete(jobs, "7")
	garbage, err := registry.Prune(context.Background())
	fmt.Println(garbage.Dead[0].Owner, garbage.Dead[0].Detail, err)
	// Output: job 7 completed <nil>
}
