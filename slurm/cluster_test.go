package slurm

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/testcluster"
	"github.com/berth-hpc/berth/scheduler"
)

const insideVariable = "BERTH_TEST_INSIDE"

// inCluster runs the calling test again as alice on the login node, and reports whether this is that run.
func inCluster(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		return true
	}
	alice := testcluster.Use(t).User("alice")
	alice.Copy(os.Args[0])
	alice.Run(insideVariable + "=1 ./" + filepath.Base(os.Args[0]) + " -test.v -test.run '^" + t.Name() + "$'").OK().Says("--- PASS")
	return false
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, id scheduler.JobID, phase scheduler.Phase) scheduler.Job {
	t.Helper()
	for deadline := time.Now().Add(testcluster.Patience / 2); ; time.Sleep(100 * time.Millisecond) {
		job, err := Scheduler{}.Describe(t.Context(), id)
		if must(t, err); job.Phase == phase {
			return job
		}
		if time.Now().After(deadline) {
			t.Fatalf("job %s is still %s", id, job.State)
		}
	}
}

func submit(t *testing.T, nodes int, options ...string) scheduler.JobID {
	t.Helper()
	id, err := Scheduler{}.Submit(t.Context(), scheduler.Submission{
		Name: "a|b Restarts=9", Tag: "HetJobId=1", Script: "#!/bin/sh\nsleep 600", Nodes: nodes, LogDir: logDir(t), Options: options,
	})
	must(t, err)
	return id
}

func logDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("my 100%")
	must(t, errors.Join(err, os.MkdirAll(dir, 0o700)))
	return dir
}

func expect(t *testing.T, want map[scheduler.Run]scheduler.Liveness) {
	t.Helper()
	var runs []scheduler.Run
	for run := range want {
		runs = append(runs, run)
	}
	got, err := Scheduler{}.Status(t.Context(), runs)
	for run, liveness := range want {
		if err != nil || got[run].Liveness != liveness {
			t.Errorf("%v: got %v, %v; want %v", run, got[run], err, liveness)
		}
	}
}

func TestAJobsWholeLife(t *testing.T) {
	if !inCluster(t) {
		return
	}
	var s Scheduler
	ctx := t.Context()
	job := await(t, submit(t, 2, "--ntasks=3", "--gpus=3", "--time=10", "--partition=hidden"), scheduler.Running)
	if layout(job) != "n01:2/0 n02:1/0" || job.Nodes[0].GPUs+job.Nodes[1].GPUs != 3 || job.End.Sub(job.Start) != 10*time.Minute ||
		job.Run != own(job.Job) || !strings.HasSuffix(job.Log, "/my 100%/"+scheduler.LogName(job.Job)) {
		t.Errorf("described %+v", job.Record)
	}
	listed, err := s.Jobs(ctx)
	if must(t, err); len(listed) != 1 || listed[0].Run != job.Run || listed[0].Name != "a|b Restarts=9" ||
		listed[0].Tag != "HetJobId=1" || !listed[0].End.Equal(job.End) || !slices.Equal(listed[0].NodeNames(), job.NodeNames()) {
		t.Errorf("listed %#v", listed)
	}
	if grace, err := s.Grace(ctx); err != nil || grace != 10*time.Second {
		t.Errorf("grace %v, %v", grace, err)
	}

	t.Setenv("SLURM_NTASKS_PER_GPU", "7")
	step, err := s.Launch(ctx, job, scheduler.Task{Argv: []string{"/usr/bin/printenv", "CUDA_VISIBLE_DEVICES"}, StartWithin: time.Minute})
	must(t, err)
	output, _ := io.ReadAll(step.Stdout())
	if masks := slices.Sorted(strings.FieldsSeq(string(output))); !slices.Equal(masks, []string{"0", "0,1"}) {
		t.Errorf("the tasks saw the GPUs %q\n%s", masks, step.Messages())
	}

	const purged = "60000000"
	expect(t, map[scheduler.Run]scheduler.Liveness{own(purged): scheduler.Over})
	expect(t, map[scheduler.Run]scheduler.Liveness{
		job.Run: scheduler.Alive, own(purged): scheduler.Over, own("4294967200"): scheduler.Over,
		{Cluster: "lab", Job: job.Job, UID: 5}: scheduler.Over, {Cluster: "lab", Job: purged, UID: 5}: scheduler.Over,
	})
	must(t, s.Cancel(ctx, job.Job, purged))
	await(t, job.Job, scheduler.Ended)
	expect(t, map[scheduler.Run]scheduler.Liveness{job.Run: scheduler.Over})

	if _, err := s.Describe(ctx, purged); !errors.Is(err, scheduler.ErrUnknownJob) {
		t.Errorf("describing a purged job: %v", err)
	}
	_, err = s.Submit(ctx, scheduler.Submission{Name: "x", Script: "#!/bin/sh\n", Nodes: 1, Options: []string{"-pnone"}})
	if !errors.Is(err, scheduler.ErrRejected) || !strings.Contains(err.Error(), "partition") {
		t.Errorf("submitting to no partition: %v", err)
	}
}

func TestAnArraysTasksAreJobsOfTheirOwn(t *testing.T) {
	if !inCluster(t) {
		return
	}
	array, err := Scheduler{}.Submit(t.Context(), scheduler.Submission{Script: "sleep 600", Nodes: 1, Copies: 3, LogDir: logDir(t)})
	must(t, err)
	first, last := await(t, array+"_0", scheduler.Running), await(t, array+"_2", scheduler.Running)
	if last.Job != array || first.Job == array {
		t.Fatalf("array %s has the tasks %s and %s", array, first.Job, last.Job)
	}
	must(t, Scheduler{}.Requeue(t.Context(), last))
	await(t, array, scheduler.Pending)
	expect(t, map[scheduler.Run]scheduler.Liveness{first.Run: scheduler.Alive, last.Run: scheduler.Over})

	must(t, Scheduler{}.Cancel(t.Context(), array+"_1", last.Handle))
	await(t, array+"_1", scheduler.Ended)
	if left, err := (Scheduler{}).Jobs(t.Context()); err != nil || len(left) != 1 || left[0].Run != first.Run || left[0].Handle != first.Handle {
		t.Errorf("left %+v, %v", left, err)
	}
}
