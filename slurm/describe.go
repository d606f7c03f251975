package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Describe reads "scontrol show job". Any component's id stands for the whole of a heterogeneous job.
func (s Scheduler) Describe(ctx context.Context, id scheduler.JobID) (scheduler.Job, error) {
	records, err := showJob(ctx, id)
	if err != nil {
		return scheduler.Job{}, err
	}
	if leader := scheduler.JobID(records[0].identity().field("HetJobId")); leader != "" && leader != id {
		if records, err = showJob(ctx, leader); err != nil {
			return scheduler.Job{}, err
		}
	}
	job, err := parseJob(records)
	if err != nil {
		return scheduler.Job{}, fmt.Errorf("read scontrol's description of job %s: %w", id, err)
	}
	job.Cluster, err = s.Cluster(ctx)
	return job, err
}

func showJob(ctx context.Context, id scheduler.JobID) ([]record, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	output, err := query(ctx, "scontrol", "--local", "--all", "--details", "show", "job", string(id))
	if err != nil {
		return nil, fmt.Errorf("job %s: %w", id, err)
	}
	records := selectRecords(output, id)
	if len(records) == 0 {
		return nil, fmt.Errorf("%w: scontrol said nothing about job %s", scheduler.ErrUnavailable, id)
	}
	return records, nil
}

// A record is scontrol's text about one job or component.
type record string

// selectRecords leaves out the other tasks that an array's own id brings along.
func selectRecords(output string, id scheduler.JobID) []record {
	var records []record
	for _, body := range strings.Split("\n"+output, "\nJobId=")[1:] {
		r := record("JobId=" + body)
		if r.field("JobId") == string(id) || r.identity().field("HetJobId") == string(id) || !rawJobID.MatchString(string(id)) {
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return a.number("HetJobOffset") - b.number("HetJobOffset") })
	return records
}

// field finds the first value of a key. The job's name is free text that may look like keys, so it is skipped.
func (r record) field(key string) string {
	head, rest, _ := strings.Cut(string(r), " JobName=")
	_, rest, _ = strings.Cut(rest, "\n")
	for word := range strings.FieldsSeq(head + "\n" + rest) {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return ""
}

// identity is the part with the keys that only some jobs have. Elsewhere, a comment or a path could supply them.
func (r record) identity() record {
	head, _, _ := strings.Cut(string(r), " JobName=")
	return record(head)
}

// restOfLine finds a value that may hold spaces.
func (r record) restOfLine(start string) string {
	_, rest, _ := strings.Cut(string(r), start)
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

// number reads the digits that begin a value, so the range "2-4" is 2.
func (r record) number(key string) int { return leadingNumber(r.field(key)) }

func leadingNumber(value string) int {
	n, _ := strconv.Atoi(value[:len(value)-len(strings.TrimLeft(value, "0123456789"))])
	return n
}

func parseJob(records []record) (scheduler.Job, error) {
	first := records[0]
	user := first.field("UserId")
	uid, err := strconv.Atoi(strings.Trim(user[strings.LastIndex(user, "(")+1:], ")"))
	if err != nil {
		return scheduler.Job{}, fmt.Errorf("UserId=%q has no id", user)
	}
	job := scheduler.Job{
		Run:    scheduler.Run{Job: scheduler.JobID(first.field("JobId")), Restart: first.number("Restarts"), UID: uid},
		Name:   first.restOfLine(" JobName="),
		Tag:    strings.TrimSpace(first.restOfLine("\n   Comment=")),
		State:  first.field("JobState"),
		Phase:  phaseOf(first.field("JobState"), first.field("Reason")),
		Reason: first.field("Reason"),
		Start:  parseTime(first.field("StartTime")),
		End:    parseTime(first.field("EndTime")),
		Log:    strings.ReplaceAll(first.restOfLine("\n   StdOut="), "%%", "%"), // the one pattern that scontrol may leave
	}
	if job.Handle = job.Job; first.identity().field("ArrayJobId") != "" {
		job.Handle = scheduler.JobID(first.field("ArrayJobId") + "_" + first.field("ArrayTaskId"))
	}
	if job.Phase == scheduler.Ending && !parseTime(first.field("PreemptTime")).IsZero() {
		job.Phase = scheduler.Preempted
	}
	if first.field("TimeLimit") == "UNLIMITED" {
		job.End = time.Time{}
	}
	for group, r := range records {
		nodes, err := r.nodes(group)
		if err != nil {
			return scheduler.Job{}, err
		}
		job.Nodes = append(job.Nodes, nodes...)
		job.Resized = job.Resized || r.field("ResizeTime") != ""
		job.NodeCount += r.number("NumNodes")
		job.Record += strings.TrimSpace(string(r)) + "\n"
	}
	return job, nil
}

var allocationLine = regexp.MustCompile(`(?m)^ {5}Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES(?:_IDX)?=(\S*)`)

func (r record) nodes(group int) ([]scheduler.Node, error) {
	var nodes []scheduler.Node
	var cutShort []int
	threads, inWholeLists := 0, 0
	for _, line := range allocationLine.FindAllStringSubmatch(string(r), -1) {
		names, err := hostlist.Expand(line[1])
		if err != nil {
			return nil, err
		}
		list, cut := wholeItems(line[2])
		cpus, err := hostlist.Expand("[" + list + "]")
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if threads += len(cpus); cut {
				cutShort = append(cutShort, len(nodes))
			} else {
				inWholeLists += len(cpus)
			}
			nodes = append(nodes, scheduler.Node{
				Name: name, CPUs: len(cpus), GPUs: countGPUs(line[4]), MemoryBytes: int64(leadingNumber(line[3])) << 20,
				Partition: r.field("Partition"), Group: group,
			})
		}
	}
	total := r.number("NumCPUs")
	for _, i := range cutShort { // only the job's total tells what is missing
		nodes[i].CPUs = max(nodes[i].CPUs, (total-inWholeLists)/len(cutShort))
	}
	// CPU_IDs lists every thread of a core, also at sites where Slurm counts a core as one CPU.
	if len(cutShort) == 0 && total > 0 && threads > total && threads%total == 0 {
		for i := range nodes {
			nodes[i].CPUs = max(nodes[i].CPUs/(threads/total), 1)
		}
	}
	return nodes, nil
}

// wholeItems drops the torn end of a list of CPUs. Up to 24.11 scontrol cuts one at 127 characters, and 20.11 at 126.
func wholeItems(list string) (items string, cut bool) {
	if comma := strings.LastIndexByte(list, ','); comma > 0 && (len(list) == 126 || len(list) == 127) {
		return list[:comma], true
	}
	return list, false
}

var (
	resourceItem = regexp.MustCompile(`[^,(]+(?:\([^)]*\))?`)
	gpuResource  = regexp.MustCompile(`^gpu(?::[^(]*)?(?::(\d+)(?:\(IDX.*)?|\(CNT:(\d+)\))$`)
)

// countGPUs adds up items such as gpu:2(IDX:0,2), gpu:a100:1(IDX:3) and gpu(CNT:2).
func countGPUs(resources string) int {
	total := 0
	for _, item := range resourceItem.FindAllString(resources, -1) {
		if match := gpuResource.FindStringSubmatch(item); match != nil {
			total += leadingNumber(cmp.Or(match[1], match[2]))
		}
	}
	return total
}

// parseTime reads seconds since 1970. Words such as "Unknown" give the zero time.
func parseTime(value string) time.Time {
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil || seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

func phaseOf(state, reason string) scheduler.Phase {
	switch state {
	case "PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "EXPEDITING":
		return scheduler.Pending
	case "SUSPENDED", "STOPPED":
		return scheduler.Suspended
	case "COMPLETING", "STAGE_OUT":
		if reason == "TimeLimit" {
			return scheduler.TimedOut
		}
		return scheduler.Ending
	case "TIMEOUT", "DEADLINE":
		return scheduler.TimedOut
	case "PREEMPTED":
		return scheduler.Preempted
	case "COMPLETED", "CANCELLED", "FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "REVOKED":
		return scheduler.Ended
	}
	return scheduler.Running
}
