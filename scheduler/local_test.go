package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func ExampleScheduler() {
	var backend scheduler.Scheduler = scheduler.Local{}
	job, err := backend.Current()
	if err != nil {
		log.Fatal(err)
	}
	step, err := backend.Launch(context.Background(), job, scheduler.Task{Argv: []string{"/bin/cat"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(step.Stdin(), "hello to", len(job.Nodes), "node")
	step.Stdin().Close()
	if _, err := io.Copy(os.Stdout, step.Stdout()); err != nil {
		log.Fatal(err)
	}
	// Output: hello to 1 node
}

func TestALocalJobLivesAsLongAsItsSession(t *testing.T) {
	local, leader := scheduler.Local{}, exec.CommandContext(t.Context(), "cat")
	step, err := scheduler.StartStep(leader)
	if err != nil {
		t.Fatal(err)
	}
	job, err := local.Describe(t.Context(), scheduler.JobID(strconv.Itoa(leader.Process.Pid)))
	if err != nil || !job.Has(local.NodeName()) {
		t.Fatal(job, err)
	}
	elsewhere := scheduler.Run{Cluster: "local-elsewhere", Job: job.Job}
	for _, want := range []scheduler.Liveness{scheduler.Alive, scheduler.Over} {
		got, err := local.Status(t.Context(), []scheduler.Run{job.Run, elsewhere})
		if err != nil || got[job.Run].Liveness != want || got[elsewhere].Liveness != scheduler.Unknown {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		step.Kill()
		<-step.Done()
	}
	for _, id := range []scheduler.JobID{job.Job, "-1", "0", "x"} {
		if _, err := local.Describe(t.Context(), id); !errors.Is(err, scheduler.ErrUnknownJob) {
			t.Errorf("job %s: %v", id, err)
		}
	}
}

func TestAStepGoesOnWhenOneLauncherEnds(t *testing.T) {
	step, err := scheduler.StartStep(
		exec.CommandContext(t.Context(), "sh", "-c", "echo no room >&2; exit 1"), exec.CommandContext(t.Context(), "cat"))
	if err != nil {
		t.Fatal(err)
	}
	<-step.Failed()
	if _, err := io.WriteString(step.Stdin(), "still here"); err == nil {
		t.Error("the write to the launcher that ended succeeded")
	}
	step.Stdin().Close()
	output, _ := io.ReadAll(step.Stdout())
	<-step.Done()
	if string(output) != "still here" || step.Messages() != "no room" {
		t.Errorf("output %q, messages %q", output, step.Messages())
	}
}

func TestAStepThatCannotStartSaysSo(t *testing.T) {
	_, err := scheduler.StartStep(exec.CommandContext(t.Context(), "cat"), exec.CommandContext(t.Context(), "/no/such/launcher"))
	if !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
