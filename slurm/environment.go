package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Current reads the surrounding job from Slurm's variables.
func (s Scheduler) Current() (scheduler.Job, error) {
	job, err := jobFromEnv(os.Getenv)
	// The count alone would not do: it is inherited by "srun --pty" shells, and by jobs that a task submits.
	if os.Getenv("SLURM_TASK_PID") == strconv.Itoa(os.Getpid()) {
		job.Copies, _ = strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS"))
	}
	if err == nil && job.Cluster == "" {
		job.Cluster, err = s.Cluster(context.Background())
	}
	// In a container's user namespace this process has a uid that Slurm does not know.
	uid, uidErr := strconv.Atoi(os.Getenv("SLURM_JOB_UID"))
	if job.UID = uid; uidErr != nil {
		job.UID = os.Getuid()
	}
	return job, err
}

func jobFromEnv(getenv func(string) string) (scheduler.Job, error) {
	id := getenv("SLURM_JOB_ID")
	if id == "" {
		return scheduler.Job{}, scheduler.ErrNoJob
	}
	if !rawJobID.MatchString(id) {
		return scheduler.Job{}, fmt.Errorf("%w: SLURM_JOB_ID is %q", scheduler.ErrUnknownJob, id)
	}
	restart, err := strconv.Atoi(cmp.Or(getenv("SLURM_RESTART_COUNT"), "0"))
	if err != nil || restart < 0 {
		return scheduler.Job{}, fmt.Errorf("SLURM_RESTART_COUNT is %q, which is not a count", getenv("SLURM_RESTART_COUNT"))
	}
	job := scheduler.Job{
		Run:   scheduler.Run{Cluster: getenv("SLURM_CLUSTER_NAME"), Job: scheduler.JobID(id), Restart: restart},
		Name:  getenv("SLURM_JOB_NAME"),
		Phase: scheduler.Running,
		State: "RUNNING",
	}
	for group, suffix := range groupSuffixes(getenv, id) {
		nodes, err := nodesFromEnv(getenv, suffix)
		if err != nil {
			return scheduler.Job{}, err
		}
		for _, node := range nodes {
			node.Group = group
			job.Nodes = append(job.Nodes, node)
		}
	}
	job.NodeCount = len(job.Nodes)
	return job, nil
}

// groupSuffixes ignores the variables of a heterogeneous job that merely submitted this one.
func groupSuffixes(getenv func(string) string, id string) []string {
	if getenv("SLURM_JOB_ID_HET_GROUP_0") != id {
		return []string{""}
	}
	size, _ := strconv.Atoi(getenv("SLURM_HET_SIZE"))
	var suffixes []string
	for group := 0; group < max(size, 1) && getenv("SLURM_JOB_ID_HET_GROUP_"+strconv.Itoa(group)) != ""; group++ {
		suffixes = append(suffixes, "_HET_GROUP_"+strconv.Itoa(group))
	}
	return suffixes
}

// nodesFromEnv finds no nodes in a session that pam_slurm_adopt put into the job, which has only the id.
func nodesFromEnv(getenv func(string) string, suffix string) ([]scheduler.Node, error) {
	nodeVariable, cpuVariable := "SLURM_JOB_NODELIST"+suffix, "SLURM_JOB_CPUS_PER_NODE"+suffix
	if getenv(cpuVariable) == "" {
		return nil, nil
	}
	names, err := hostlist.Expand(getenv(nodeVariable))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", nodeVariable, err)
	}
	cpus, ok := expandCounts(getenv(cpuVariable), len(names))
	if !ok {
		return nil, fmt.Errorf("%s is %q, which does not fit the %d nodes of %s",
			cpuVariable, getenv(cpuVariable), len(names), nodeVariable)
	}
	nodes := make([]scheduler.Node, len(names))
	for i, name := range names {
		nodes[i] = scheduler.Node{Name: name, CPUs: cpus[i], Partition: getenv("SLURM_JOB_PARTITION" + suffix)}
	}
	return nodes, nil
}

var repeatedCount = regexp.MustCompile(`^([0-9]{1,6})(?:\(x([0-9]{1,6})\))?$`)

// expandCounts turns "72(x2),36" into 72, 72, 36.
func expandCounts(list string, want int) ([]int, bool) {
	var counts []int
	for item := range strings.SplitSeq(list, ",") {
		match := repeatedCount.FindStringSubmatch(item)
		if match == nil || len(counts) >= want {
			return nil, false
		}
		count, _ := strconv.Atoi(match[1])
		times, _ := strconv.Atoi(cmp.Or(match[2], "1"))
		counts = append(counts, slices.Repeat([]int{count}, times)...)
	}
	return counts, len(counts) == want
}

var (
	// deviceVariables differ from node to node.
	deviceVariables = []string{
		"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=", "GPU_DEVICE_ORDINAL=",
		"ZE_AFFINITY_MASK=",
	}
	nodeVariables = append([]string{
		"SLURMD_NODENAME=", "HOSTNAME=", "SLURM_CPUS_ON_NODE=", "SLURM_GPUS_ON_NODE=", "SLURM_TOPOLOGY_ADDR",
		"SLURM_TMPDIR=",
	}, deviceVariables...)

	// taskVariables make Lightning, MPI and others take a process for one rank of a parallel step.
	taskVariables = []string{
		"SLURM_NTASKS", "SLURM_NPROCS=", "SLURM_PROCID=", "SLURM_LOCALID=", "SLURM_NODEID=", "SLURM_GTIDS=",
		"SLURM_TASK_PID=", "SLURM_STEP", "SLURM_SRUN_", "SLURM_LAUNCH_NODE_IPADDR=", "SLURM_CPU_BIND",
		"SLURM_DISTRIBUTION=", "SLURM_JOB_GPUS=", "SLURM_PMI", "PMI_", "PMIX_",
	}

	// jobVariables are what a step's task knows truly about the whole job.
	jobVariables = []string{
		"SLURM_JOB_ID=", "SLURM_JOBID=", "SLURM_JOB_NAME=", "SLURM_JOB_PARTITION=",
		"SLURM_JOB_USER=", "SLURM_JOB_UID=", "SLURM_JOB_ACCOUNT=", "SLURM_RESTART_COUNT=", "SLURM_CLUSTER_NAME=",
		"SLURM_CONF=", "TMPDIR=",
	}
)

// wholeJobNodes is set by Launch, because srun narrows SLURM_JOB_NODELIST to its step's nodes.
const wholeJobNodes = "BERTH_JOB_NODELIST"

// NodeEnv keeps the caller's Slurm variables only if the caller is in the task's job.
func (Scheduler) NodeEnv(caller, task []string) []string {
	env := withoutPrefixes(caller, slices.Concat(nodeVariables, taskVariables)...)
	wanted := nodeVariables
	if lookup(caller, "SLURM_JOB_ID") != lookup(task, "SLURM_JOB_ID") {
		env, wanted = withoutPrefixes(env, "SLURM_", "TMPDIR="), slices.Concat(nodeVariables, jobVariables)
		if nodes := lookup(task, wholeJobNodes); nodes != "" {
			env = append(env, "SLURM_JOB_NODELIST="+nodes)
		}
	}
	for _, variable := range task {
		if hasPrefix(variable, wanted) {
			env = append(env, variable)
		}
	}
	return env
}

func lookup(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// outsideAnyJob is this process's environment without the variables that srun and sbatch would take for options,
// or hand down to a job that they do not describe.
func outsideAnyJob() []string {
	env := withoutPrefixes(os.Environ(), slices.Concat([]string{"SLURM_", "SRUN_"}, nodeVariables, taskVariables)...)
	for _, name := range []string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
