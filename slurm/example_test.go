package slurm_test

import (
	"fmt"
	"os"

	"github.com/berth-hpc/berth/slurm"
)

func ExampleScheduler_Current() {
	// Slurm sets these in a batch script.
	for name, value := range map[string]string{
		"SLURM_CLUSTER_NAME": "lab", "SLURM_JOB_ID": "4711",
		"SLURM_JOB_NODELIST": "n[09-11]", "SLURM_JOB_CPUS_PER_NODE": "72(x2),36",
	} {
		os.Setenv(name, value)
		defer os.Unsetenv(name)
	}

	job, err := slurm.Scheduler{}.Current()
	fmt.Println(job.Run, err)
	for _, node := range job.Nodes {
		fmt.Println(node.Name, node.CPUs)
	}
	// Output:
	// job 4711 <nil>
	// n09 72
	// n10 72
	// n11 36
}
