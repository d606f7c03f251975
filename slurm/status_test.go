package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// impersonate puts scripts in place of Slurm's commands, for answers that the test cluster cannot be made to give.
// It returns a function that tells the calls so far.
func impersonate(t *testing.T, scripts map[string]string) (calls func() string) {
	dir := t.TempDir()
	for name, script := range scripts {
		content := fmt.Sprintf("#!/bin/sh\necho %s \"$@\" >>%s/calls\n%s\n", name, dir, script)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("SLURM_CLUSTER_NAME", "lab")
	t.Setenv("SLURM_JOB_ID", "")
	return func() string {
		log, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return string(log)
	}
}

func own(id scheduler.JobID) scheduler.Run {
	return scheduler.Run{Cluster: "lab", Job: id, UID: os.Getuid()}
}

func TestVerdictsByState(t *testing.T) {
	const alive, over, unknown = scheduler.Alive, scheduler.Over, scheduler.Unknown
	for _, c := range []struct {
		states                string
		sameRun, afterRequeue scheduler.Liveness
	}{
		{"RUNNING SUSPENDED STOPPED CONFIGURING SIGNALING RESIZING", alive, over},
		{"COMPLETING REQUEUED STAGE_OUT EXPEDITING", alive, alive},
		{"PENDING REQUEUE_HOLD REQUEUE_FED SPECIAL_EXIT RESV_DEL_HOLD", over, over},
		{"COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY", over, over},
		{"REVOKED ? SOMETHING_NEW", unknown, unknown},
	} {
		for state := range strings.FieldsSeq(c.states) {
			for restart, want := range []scheduler.Liveness{c.sameRun, c.afterRequeue} {
				if got := (row{state, 5, restart}).judge(scheduler.Run{UID: 5}); got.Liveness != want {
					t.Errorf("%s after %d restarts: got %v, want %v", state, restart, got, want)
				}
			}
		}
	}
	if got := (row{"RUNNING", 6, 0}).judge(scheduler.Run{UID: 5}); got.Liveness != over {
		t.Errorf("an id that another user has now: got %v", got)
	}
}

func TestNoBadAnswerEndsARun(t *testing.T) {
	for name, c := range map[string]struct{ script, surroundingJob string }{
		"failure":             {script: "echo 'slurm_load_jobs error: Socket timed out' >&2; exit 1"},
		"failure with exit 0": {script: "echo 'slurm_load_jobs error: Socket timed out' >&2"},
		"a heading alone":     {script: "echo 'CLUSTER: lab'"},
		"fused columns":       {script: "echo '8|COMPLETININVALID'"},
		"a crash":             {script: "kill -9 $$"},
		"own job left out":    {script: "true", surroundingJob: "9"},
		"no answer in time":   {script: "exec sleep 100"},
		"an array's spelling": {script: "echo '7_[1]|RUNNING|0|0|'"},
	} {
		t.Run(name, func(t *testing.T) {
			impersonate(t, map[string]string{"squeue": c.script})
			t.Setenv("SLURM_JOB_ID", c.surroundingJob)
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			got, err := Scheduler{}.Status(ctx, []scheduler.Run{own("7")})
			if status, ok := got[own("7")]; !ok || status.Liveness != scheduler.Unknown || !errors.Is(err, scheduler.ErrUnavailable) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestOneCallJudgesAnyNumberOfRuns(t *testing.T) {
	for name, c := range map[string]struct {
		first, count int
		listed       bool
	}{"one": {7, 1, true}, "many": {7, 1000, true}, "too many to list": {7, 20000, false}, "federated": {1<<32 - 9, 2, false}} {
		t.Run(name, func(t *testing.T) {
			calls := impersonate(t, map[string]string{"squeue": fmt.Sprintf("echo '%d|RUNNING|%d|0|'", c.first, os.Getuid())})
			runs := []scheduler.Run{{Cluster: "far", Job: "1"}, own("0"), own("--help")}
			want := []scheduler.Liveness{scheduler.Unknown, scheduler.Unknown, scheduler.Unknown, scheduler.Alive}
			for i := range c.count {
				runs, want = append(runs, own(scheduler.JobID(fmt.Sprint(c.first+i)))), append(want, scheduler.Over)
			}
			got, err := Scheduler{}.Status(t.Context(), runs)
			for i, run := range runs {
				if err != nil || got[run].Liveness != want[i] {
					t.Fatalf("%v: got %v, %v; want %v", run, got[run], err, want[i])
				}
			}
			if strings.Count(calls(), "\n") != 1 || strings.Contains(calls(), "--jobs=") != c.listed {
				t.Errorf("called %.200s", calls())
			}
		})
	}
}

func TestFailuresAreToldApart(t *testing.T) {
	for message, want := range map[string]error{
		"slurm_load_jobs error: Invalid job id specified":                             scheduler.ErrUnknownJob,
		"slurm_load_jobs error: Unable to contact slurm controller (connect failure)": scheduler.ErrUnavailable,
		"Socket timed out on send/recv operation":                                     scheduler.ErrUnavailable,
		"Access/permission denied":                                                    scheduler.ErrRejected,
	} {
		impersonate(t, map[string]string{"scontrol": "echo '" + message + "' >&2; exit 1"})
		if _, err := (Scheduler{}).Describe(t.Context(), "7"); !errors.Is(err, want) || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: got %v", message, err)
		}
	}
}

func FuzzParseRows(f *testing.F) {
	f.Add("7|RUNNING|1000|0|\n8|PENDING|1000|1|\n")
	f.Fuzz(func(t *testing.T, output string) {
		rows, err := parseRows(output)
		if err == nil && output != "" && len(rows) == 0 {
			t.Errorf("took %q for an empty queue", output)
		}
	})
}
