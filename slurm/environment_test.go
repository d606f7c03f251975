package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func fromEnv(variables string) (scheduler.Job, error) {
	return jobFromEnv(func(name string) string { return lookup(strings.Fields(variables), strings.TrimPrefix(name, "SLURM_")) })
}

func layout(job scheduler.Job) string {
	var nodes []string
	for _, node := range job.Nodes {
		nodes = append(nodes, fmt.Sprintf("%s:%d/%d", node.Name, node.CPUs, node.Group))
	}
	return strings.Join(nodes, " ")
}

func TestNodesFromTheEnvironment(t *testing.T) {
	const plain = " JOB_NODELIST=n[2,1] JOB_CPUS_PER_NODE=40,8"
	const components = " HET_SIZE=2 JOB_ID_HET_GROUP_0=7 JOB_NODELIST_HET_GROUP_0=a JOB_CPUS_PER_NODE_HET_GROUP_0=4" +
		" JOB_ID_HET_GROUP_1=8 JOB_NODELIST_HET_GROUP_1=b[1-2] JOB_CPUS_PER_NODE_HET_GROUP_1=2(x2)"
	for name, c := range map[string]struct{ variables, want string }{
		"uneven":                           {"JOB_ID=7" + plain, "n2:40/0 n1:8/0"},
		"heterogeneous":                    {"JOB_ID=7" + plain + components, "a:4/0 b1:2/1 b2:2/1"},
		"submitted by a heterogeneous job": {"JOB_ID=9" + plain + components, "n2:40/0 n1:8/0"},
		"adopted session":                  {"JOB_ID=7", ""},
		"step from a login node":           {"JOB_ID=7 JOB_NODELIST=n1", ""},
	} {
		if job, err := fromEnv(c.variables); err != nil || layout(job) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, layout(job), err, c.want)
		}
	}
}

func TestABadEnvironmentNamesTheVariable(t *testing.T) {
	if _, err := fromEnv(""); !errors.Is(err, scheduler.ErrNoJob) {
		t.Errorf("got %v", err)
	}
	for variables, want := range map[string]string{
		"JOB_ID=7;id":               "SLURM_JOB_ID",
		"JOB_ID=7 RESTART_COUNT=-1": "SLURM_RESTART_COUNT",
		"JOB_ID=7 JOB_NODELIST=n[1 JOB_CPUS_PER_NODE=1":    "SLURM_JOB_NODELIST",
		"JOB_ID=7 JOB_NODELIST=a,b JOB_CPUS_PER_NODE=1":    "SLURM_JOB_CPUS_PER_NODE",
		"JOB_ID=7 JOB_NODELIST=a JOB_CPUS_PER_NODE=1(x2)":  "SLURM_JOB_CPUS_PER_NODE",
		"JOB_ID=7 JOB_NODELIST=a JOB_CPUS_PER_NODE=eleven": "SLURM_JOB_CPUS_PER_NODE",
	} {
		if _, err := fromEnv(variables); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", variables, err)
		}
	}
}

func TestTheOwnerIsWhoSlurmSaysItIs(t *testing.T) {
	for name, value := range map[string]string{"JOB_ID": "7", "CLUSTER_NAME": "lab", "RESTART_COUNT": "2", "JOB_UID": "4321"} {
		t.Setenv("SLURM_"+name, value)
	}
	if job, err := (Scheduler{}).Current(); err != nil || job.Run != (scheduler.Run{Cluster: "lab", Job: "7", Restart: 2, UID: 4321}) {
		t.Errorf("got %#v, %v", job.Run, err)
	}
}

func TestNodeEnv(t *testing.T) {
	task := strings.Fields("SLURM_JOB_ID=7 SLURMD_NODENAME=n2 CUDA_VISIBLE_DEVICES=1 SLURM_PROCID=1 SLURM_NTASKS=2 SECRET=task")
	for caller, want := range map[string]string{
		"A=1 SLURM_JOB_ID=7 SLURM_MEM_PER_NODE=9 SLURM_NTASKS=8 PMIX_RANK=0 SLURMD_NODENAME=n1 ROCR_VISIBLE_DEVICES=0": "SLURM_MEM_PER_NODE=9",
		"A=1 SLURM_JOB_ID=9 SLURM_MEM_PER_NODE=9 TMPDIR=/of/job/9":                                                     "",
		"A=1": "",
	} {
		got := slices.Sorted(slices.Values(Scheduler{}.NodeEnv(strings.Fields(caller), task)))
		if want := strings.Fields("A=1 CUDA_VISIBLE_DEVICES=1 SLURMD_NODENAME=n2 SLURM_JOB_ID=7 " + want); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", caller, got, want)
		}
	}
}

func FuzzExpandCounts(f *testing.F) {
	f.Add("72(x2),36", 3)
	f.Fuzz(func(t *testing.T, list string, nodes int) {
		if counts, ok := expandCounts(list, nodes%100); ok && (len(counts) != nodes%100 || slices.Min(counts) < 0) {
			t.Errorf("%q gave %v", list, counts)
		}
	})
}
