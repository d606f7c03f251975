package slurm

import (
	"maps"
	"slices"
	"testing"
)

func TestRefusals(t *testing.T) {
	got := refusals(`srun: error: n[05-06]: tasks 4-5: Exited with exit code 2
srun: error: Task launch for StepId=2.0 failed on node n03: Communication connection failure
slurmstepd-n01: error: *** STEP 2.0 ON n01 CANCELLED AT 2027-01-02T13:14:41 ***
srun: error: n02: task 1: Killed`)
	if !slices.Equal(slices.Sorted(maps.Keys(got)), []string{"n03", "n05", "n06"}) ||
		got["n03"] != "Slurm could not launch it: Communication connection failure" {
		t.Errorf("got %q", got)
	}
}
