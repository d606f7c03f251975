package slurm

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func srunEnv(t *testing.T) []string {
	impersonate(t, map[string]string{"srun": "env"})
	job := scheduler.Job{Run: own("7"), Nodes: []scheduler.Node{{Name: "n1"}}}
	step, err := Scheduler{}.Launch(t.Context(), job, scheduler.Task{Argv: []string{"true"}})
	if err != nil {
		t.Fatal(err)
	}
	output, _ := io.ReadAll(step.Stdout())
	return strings.Split(string(output), "\n")
}

func TestAStepOutlivesAProcessThatRunsOutOfMemory(t *testing.T) {
	t.Setenv("SLURM_OOM_KILL_STEP", "1")
	if !slices.Contains(srunEnv(t), "SLURM_OOM_KILL_STEP=0") {
		t.Error("srun was left to OOMKillStep")
	}
}

func TestAnInheritedGroupDoesNotReachSrun(t *testing.T) {
	t.Setenv(scheduler.GroupVariable, "1")
	if slices.Contains(srunEnv(t), scheduler.GroupVariable+"=1") {
		t.Error("the caller's group would replace the one in --export")
	}
}
