package slurm

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Launch runs one srun for each group of nodes that have the same component and number of GPUs.
func (Scheduler) Launch(_ context.Context, job scheduler.Job, task scheduler.Task) (scheduler.Step, error) {
	// The tasks need these two to know their run, and srun takes neither for an option.
	env := append(outsideAnyJob(), "SLURM_CLUSTER_NAME="+job.Cluster, wholeJobNodes+"="+hostlist.Fold(job.NodeNames()))
	// Where the site sets OOMKillStep, one process out of memory would end every node's task. This is a variable
	// because srun before 24.11 would refuse the option.
	env = append(env, "SLURM_OOM_KILL_STEP=0")
	env = withoutPrefixes(env, scheduler.GroupVariable+"=") // in srun, an inherited value beats the one in --export
	if job.Restart > 0 {
		env = append(env, "SLURM_RESTART_COUNT="+strconv.Itoa(job.Restart))
	}
	var sruns []*exec.Cmd
	for _, args := range srunArguments(job, task) {
		srun := exec.Command("srun", args...) //nolint:noctx // a step outlives its caller
		srun.Env, srun.Dir = env, "/"
		sruns = append(sruns, srun)
	}
	if len(sruns) == 0 {
		return nil, fmt.Errorf("%v has no nodes to run on", job.Run)
	}
	started, err := scheduler.StartStepAgainIf(notYet.MatchString, sruns...)
	if err != nil {
		return nil, err
	}
	return step{started}, nil
}

type step struct{ scheduler.Step }

var (
	// notYet is how srun fails while the controller restarts, and until the nodes have registered with it again.
	notYet = regexp.MustCompile(`Unable to (create step|confirm allocation) for job \d+: (Memory required by task is not available|Unable to contact)`)

	launchFailure = regexp.MustCompile(`Task launch for \S+ failed on node (\S+): (.*)`)
	taskFailure   = regexp.MustCompile(`error: (\S+): tasks? [0-9,-]+: Exited with exit code`)
)

func (s step) Refusals() map[string]string { return refusals(s.Messages()) }

// refusals does not blame the nodes whose tasks srun itself killed.
func refusals(messages string) map[string]string {
	reasons := map[string]string{}
	for _, match := range taskFailure.FindAllStringSubmatch(messages, -1) {
		names, _ := hostlist.Expand(match[1])
		for _, name := range names {
			reasons[name] = messages // only the task's own words say why
		}
	}
	for _, match := range launchFailure.FindAllStringSubmatch(messages, -1) {
		reasons[match[1]] = "Slurm could not launch it: " + match[2]
	}
	return reasons
}

type shape struct{ group, gpus int }

func srunArguments(job scheduler.Job, task scheduler.Task) [][]string {
	chosen := func(node scheduler.Node) bool { return len(task.Nodes) == 0 || slices.Contains(task.Nodes, node.Name) }
	var shapes []shape
	heterogeneous := false
	for _, node := range job.Nodes {
		heterogeneous = heterogeneous || node.Group > 0
		if s := (shape{node.Group, node.GPUs}); chosen(node) && !slices.Contains(shapes, s) {
			shapes = append(shapes, s)
		}
	}
	var commands [][]string
	for _, s := range shapes {
		var included, excluded []string
		for _, node := range job.Nodes {
			if node.Group == s.group && node.GPUs == s.gpus && chosen(node) {
				included = append(included, node.Name)
			} else if node.Group == s.group {
				excluded = append(excluded, node.Name)
			}
		}
		count := strconv.Itoa(len(included))
		args := []string{
			"--jobid=" + string(job.Job), "--job-name=berth", "--nodelist=" + hostlist.Fold(included),
			"--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
			// Share all that the job has, and take none of it from the user's own steps.
			"--overlap", "--mem=0", "--cpu-bind=none",
			// Undo site defaults, so that one node's end is not the others'.
			"--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--no-kill",
			fmt.Sprintf("--export=ALL,%s=%d", scheduler.GroupVariable, s.group),
			"--immediate=" + strconv.Itoa(max(int(task.StartWithin.Seconds()), 1)),
		}
		if heterogeneous {
			args = append(args, "--het-group="+strconv.Itoa(s.group))
		}
		if len(excluded) > 0 {
			// Without this, uneven GPU layouts fail with "Invalid generic resource".
			args = append(args, "--exclude="+hostlist.Fold(excluded))
		}
		if s.gpus > 0 {
			args = append(args, "--gpus-per-node="+strconv.Itoa(s.gpus))
		}
		commands = append(commands, slices.Concat(args, task.Options, task.Argv))
	}
	return commands
}
