package slurm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

// described is shortened from what Slurm 22.05 prints.
const described = `JobId=7 JobName=my Restarts=9 job
   UserId=alice(42001) GroupId=alice(42001) MCS_label=N/A
   JobState=RUNNING Reason=None Dependency=(null)
   Requeue=1 Restarts=1 BatchFlag=1 Reboot=0 ExitCode=0:0
   RunTime=00:00:03 TimeLimit=00:10:00 TimeMin=N/A
   StartTime=1700000000 EndTime=1700000600 Deadline=N/A
   Partition=main AllocNode:Sid=login:0
   NumNodes=3 NumCPUs=10 NumTasks=3 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
     Nodes=n[09-10] CPU_IDs=0-1,8-9 Mem=2048 GRES=gpu:a100:2(IDX:0,2)
     Nodes=n12 CPU_IDs=0,8 Mem=1024 GRES=
   Comment=HetJobId=1 ArrayJobId=1 
   StdOut=/home/alice/my log.out
`

func TestFreeTextIsNotTakenForKeys(t *testing.T) {
	calls := impersonate(t, map[string]string{"scontrol": "cat <<EOF\n" + described + "EOF"})
	job, err := Scheduler{}.Describe(t.Context(), "7")
	if err != nil || job.Run != (scheduler.Run{Cluster: "lab", Job: "7", Restart: 1, UID: 42001}) ||
		job.Name != "my Restarts=9 job" || job.Tag != "HetJobId=1 ArrayJobId=1" || job.Log != "/home/alice/my log.out" {
		t.Fatalf("got %#v, %v", job, err)
	}
	if err := (Scheduler{}).Requeue(t.Context(), job); err != nil || !strings.HasSuffix(calls(), "job 7\nscontrol requeue 7\n") {
		t.Errorf("called %q, %v", calls(), err)
	}
}

func TestCPUsAreWhatSlurmCounts(t *testing.T) {
	for total, want := range map[string]string{"10": "n09:4/0 n10:4/0 n12:2/0", "5": "n09:2/0 n10:2/0 n12:1/0"} {
		job, err := parseJob(selectRecords(strings.Replace(described, "NumCPUs=10", "NumCPUs="+total, 1), "7"))
		if err != nil || layout(job) != want || job.Nodes[1].GPUs != 2 || job.Nodes[2].MemoryBytes != 1<<30 {
			t.Errorf("of %s: got %+v, %v", total, job.Nodes, err)
		}
	}
}

func TestAListOfCPUsThatScontrolCutShort(t *testing.T) {
	scattered := "0-1"
	for id := 4; id < 400; id += 4 {
		scattered += fmt.Sprintf(",%d-%d", id, id+1)
	}
	// Each of n09 and n10 has 200 CPUs. The cuts fall in a number, and after a dash, a comma and a whole item.
	for start := range 8 {
		for _, length := range []int{126, 127, len(scattered) + start} {
			list := (strings.Repeat("0", start) + scattered)[:length]
			output := strings.NewReplacer("0-1,8-9", list, "NumCPUs=10", "NumCPUs=402").Replace(described)
			if job, err := parseJob(selectRecords(output, "7")); err != nil || layout(job) != "n09:200/0 n10:200/0 n12:2/0" {
				t.Errorf("%s: got %s, %v", list, layout(job), err)
			}
		}
	}
}

func TestCountGPUs(t *testing.T) {
	for resources, want := range map[string]int{
		"": 0, "gpu:2(IDX:0,2)": 2, "gpu:a100:1(IDX:3)": 1, "gpu(CNT:2)": 2, "gpu:tesla(CNT:4)": 4, "gpu:2": 2,
		"gpu:1g.5gb:3(IDX:0-2)": 3, "gpu:2080:1(IDX:0)": 1, "gpu:a100:1(IDX:0),gpu:v100:2(IDX:1,3)": 3, "gpu:a:1,gpu:b:2": 3,
		"nic:2(IDX:0-1),gpu:1(IDX:0)": 1, "gpumem:8(IDX:0)": 0, "shard:2(2/4,0/4)": 0, "gpu:0(IDX:N/A)": 0,
	} {
		if got := countGPUs(resources); got != want {
			t.Errorf("%s: got %d, want %d", resources, got, want)
		}
	}
}

func FuzzParseJob(f *testing.F) {
	f.Add(described)
	f.Fuzz(func(t *testing.T, output string) {
		records := selectRecords(output, "7")
		if len(records) == 0 {
			return
		}
		job, _ := parseJob(records)
		for _, node := range job.Nodes {
			if node.Name == "" || node.CPUs < 1 {
				t.Errorf("made up the node %+v", node)
			}
		}
	})
}

func FuzzParseJobs(f *testing.F) {
	f.Add(strings.ReplaceAll("7|RUNNING|None|0|2|n[1-2]|1|2|1:00|7_1|(null)|a\nb", "|", fieldEnd) + rowEnd + "\n")
	f.Fuzz(func(t *testing.T, output string) {
		jobs, _ := parseJobs(output, scheduler.Run{})
		for _, job := range jobs {
			if checkID(job.Job) != nil {
				t.Errorf("made up the job %q", job.Job)
			}
		}
	})
}
