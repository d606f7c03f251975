package label

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

func queued(id scheduler.JobID, tag string, phase scheduler.Phase, start int64) scheduler.Job {
	return scheduler.Job{Run: scheduler.Run{Cluster: "c", Job: id}, Handle: id, Name: "dev", Tag: tag, Phase: phase, Start: time.Unix(start, 0)}
}

func TestTheOldestRunningJobIsTheHeadInTheQueueAndInTheMarks(t *testing.T) {
	tag := Tag("dev", Extra)
	jobs := Group([]scheduler.Job{
		queued("5", tag, scheduler.Ending, 1), queued("6", tag, scheduler.Pending, 2), queued("7", tag, scheduler.Running, 1000),
		queued("10", tag, scheduler.Running, 999), queued("9", tag, scheduler.Suspended, 999),
		queued("1", "", scheduler.Running, 1), queued("2", "dev", scheduler.Running, 1), queued("3", Tag("dev2", Extra), scheduler.Running, 1),
	})["dev"]
	if got, want := IDs(jobs), []scheduler.JobID{"9", "10", "7", "6", "5"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if slot := SlotAfter(jobs); slot != "after-10" {
		t.Errorf("the next slot is %q", slot)
	}

	folder := state.Jobs(t.TempDir())
	other := Job{queued("1", "", scheduler.Running, 1), "dev2", Extra}
	for _, mark := range []state.File{jobs[2].Mark(Ready), jobs[1].Mark(Ready), jobs[0].Mark(Ready), jobs[3].Mark(Twin), other.Mark(Ready)} {
		if err := folder.Create(mark, nil); err != nil {
			t.Fatal(err)
		}
	}
	var marked []scheduler.JobID
	for _, run := range Marked(folder, "c", "dev", Ready) {
		marked = append(marked, run.Job)
	}
	if !slices.Equal(marked, IDs(jobs[:3])) || len(Marked(folder, "elsewhere", "dev", Ready)) > 0 {
		t.Errorf("marked %v", marked)
	}
}

func TestAnArraysTasksComeInTheOrderOfTheirNumbers(t *testing.T) {
	var queue []scheduler.Job
	for id, handle := range map[scheduler.JobID]scheduler.JobID{"7": "7_10", "8": "7_2", "9": "7_9", "10": "10"} {
		job := queued(id, Tag("dev", Extra), scheduler.Running, 1)
		job.Handle = handle
		queue = append(queue, job)
	}
	if got := Handles(Group(queue)["dev"]); !slices.Equal(got, []scheduler.JobID{"7_2", "7_9", "7_10", "10"}) {
		t.Errorf("got %v", got)
	}
}

func FuzzOnlyAWholeTagMakesAMember(f *testing.F) {
	for _, tag := range []string{"berth-alloc:dev:extra", "berth-alloc:dev", "berth-alloc:../x:extra", "berth-alloc:dev\n:extra", "x berth-alloc:a:b"} {
		f.Add(tag)
	}
	f.Fuzz(func(t *testing.T, tag string) {
		for name, jobs := range Group([]scheduler.Job{{Tag: tag}}) {
			if Tag(name, jobs[0].Slot) != tag || strings.ContainsAny(name, "/,:% \n") {
				t.Errorf("%q is taken for a job of %q", tag, name)
			}
		}
	})
}
