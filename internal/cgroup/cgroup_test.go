package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A machine is a made-up root folder.
type machine struct {
	t    *testing.T
	root string
}

func (m machine) write(path, content string) {
	m.t.Helper()
	path = filepath.Join(m.root, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		m.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) group() Group {
	m.t.Helper()
	g, err := Under(m.root)
	if err != nil {
		m.t.Fatal(err)
	}
	return g
}

const base = "/sys/fs/cgroup"

func v2(t *testing.T, leaf string) machine {
	m := machine{t, t.TempDir()}
	m.write("proc/self/cgroup", "0::"+leaf+"\n")
	m.write("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / "+base+" rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n")
	return m
}

// v1 is a hybrid machine, as systemd makes them. The mounts show the cgroup at root.
func v1(t *testing.T, root string, leaves map[string]string) machine {
	m := machine{t, t.TempDir()}
	memberships, mounts := "0::/system.slice/slurmd.service\n", "29 22 0:25 / "+base+"/unified rw - cgroup2 cgroup2 rw\n"
	for controller, leaf := range leaves {
		memberships += fmt.Sprintf("3:%s:%s\n", controller, leaf)
		mounts += fmt.Sprintf("30 22 0:26 %s %s/%s rw - cgroup cgroup rw,%s\n", root, base, controller, controller)
		if root == "/" {
			m.write(base+"/"+controller+"/release_agent", "")
		}
	}
	m.write("proc/self/cgroup", memberships)
	m.write("proc/self/mountinfo", mounts)
	return m
}

// The work has 3 s of CPU time, 700 bytes in use and 9000 of cache, a peak of 9900, two kills and two processes.
func (m machine) fillV2(work, leaf string) {
	m.write(base+work+"/cpu.stat", "usage_usec 3000000\nuser_usec 1\n")
	m.write(base+work+"/memory.stat", "anon 1\nkernel_stack 40\npagetables 60\ninactive_anon 100\nactive_anon 500\ninactive_file 5000\nactive_file 4000\n")
	m.write(base+work+"/memory.peak", "9900\n")
	m.write(base+work+"/memory.max", "16384\n")
	m.write(base+work+"/memory.events", "oom 5\noom_kill 2\n")
	m.write(base+work+"/cgroup.procs", "")
	m.write(base+work+"/other/cgroup.procs", "12\n0\n")
	m.write(base+leaf+"/cgroup.procs", "11\n")
}

func (m machine) fillV1(work, leaf string) {
	m.write(base+"/cpu,cpuacct"+work+"/cpuacct.usage", "3000000000\n")
	memory := base + "/memory"
	m.write(memory+work+"/memory.stat", "active_file 1\nhierarchical_memory_limit 16384\n"+
		"total_inactive_anon 100\ntotal_active_anon 500\ntotal_inactive_file 5000\ntotal_active_file 4000\ntotal_unevictable 100\n")
	m.write(memory+work+"/memory.max_usage_in_bytes", "9900\n")
	m.write(memory+work+"/memory.oom_control", "under_oom 0\noom_kill 0\n")
	m.write(memory+work+"/other/memory.oom_control", "oom_kill_disable 0\noom_kill 2\n")
	m.write(memory+work+"/cgroup.procs", "")
	m.write(memory+work+"/other/cgroup.procs", "12\n")
	m.write(memory+leaf+"/cgroup.procs", "11\n")
}

func expectWork(t *testing.T, g Group, scope Scope) {
	t.Helper()
	all := func(values ...any) string { return strings.TrimSpace(fmt.Sprintln(values...)) }
	got := []string{
		all(g.Scope()), all(g.CPUTime()), all(g.Memory()), all(g.MemoryPeak()), all(g.WorkMemoryLimit()), all(g.OOMKills()), all(g.PIDs()),
	}
	want := []string{string(scope), all(3*time.Second, nil), "{700 9000} <nil>", "9900 <nil>", "16384 true", "2 <nil>", "[11 12] <nil>"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestEveryLayoutOfAJob(t *testing.T) {
	for _, step := range []string{"step_0", "step_batch", "step_extern", "step_interactive"} {
		for _, job := range []string{"/slurm/uid_1000/job_7", "/slurm_n01/uid_1000/job_7"} {
			for _, task := range []string{"", "/task_0", "/task_special"} {
				leaf := job + "/" + step + task
				m := v1(t, "/", map[string]string{"cpu,cpuacct": leaf, "memory": leaf, "pids": "/system.slice"})
				m.fillV1(job, leaf)
				t.Run("v1"+leaf, func(t *testing.T) { expectWork(t, m.group(), Job) })
			}
		}
		for _, job := range []string{
			"/system.slice/slurmstepd.scope/job_7", "/system.slice/n01_slurmstepd.scope/job_7",
			"/hpc.slice/slurmstepd.scope/job_7", "/system.slice/slurmstepd.scope/sEKNKTV3WPV500",
		} {
			for _, task := range []string{"/user/task_0", "/user/task_special", "/slurm"} {
				leaf := job + "/" + step + task
				m := v2(t, leaf)
				m.fillV2(job, leaf)
				t.Run("v2"+leaf, func(t *testing.T) { expectWork(t, m.group(), Job) })
			}
		}
	}
}

func TestContainers(t *testing.T) {
	m := v2(t, "/init.scope")
	m.write(base+"/cgroup.type", "domain\n")
	m.fillV2("", "/init.scope")
	expectWork(t, m.group(), Container)

	// Without a cgroup namespace the process has the host's path, and the mount begins there.
	m = v1(t, "/docker/abc", map[string]string{"cpu,cpuacct": "/docker/abc", "memory": "/docker/abc"})
	m.fillV1("", "")
	m.write(base+"/cpu,cpuacct/cpu.cfs_quota_us", "150000\n")
	m.write(base+"/cpu,cpuacct/cpu.cfs_period_us", "100000\n")
	expectWork(t, m.group(), Container)
	if cpus, limited := m.group().CPUQuota(); cpus != 1.5 || !limited {
		t.Errorf("the quota is %v, %v; want 1.5", cpus, limited)
	}
}

func TestALoginSessionIsNoJob(t *testing.T) {
	m := v2(t, "/user.slice/session-3.scope")
	m.fillV2("/user.slice/session-3.scope", "/user.slice/session-3.scope")
	g := m.group()
	if _, err := g.Memory(); g.Scope() != Node || err == nil {
		t.Errorf("the scope is %s and the error %v; want node and a reason", g.Scope(), err)
	}
	if limit, _ := g.MemoryLimit(); limit != 16384 {
		t.Errorf("the limit is %d, want the session's", limit)
	}
}

// The daemon's own cgroup counts every job on the node.
func TestV1WithoutAccountingHasNoCPUTime(t *testing.T) {
	m := v1(t, "/", map[string]string{"cpu,cpuacct": "/system.slice/slurmd.service", "freezer": "/slurm/uid_1/job_7/step_0"})
	m.write(base+"/cpu,cpuacct/system.slice/slurmd.service/cpuacct.usage", "5\n")
	m.write(base+"/unified/system.slice/slurmd.service/cpu.stat", "usage_usec 5\n")
	m.write(base+"/freezer/slurm/uid_1/job_7/cgroup.procs", "11\n")
	g := m.group()
	if used, err := g.CPUTime(); err == nil || err.Error() != "the job has no cpuacct cgroup" {
		t.Errorf("got %v, %v", used, err)
	}
	if pids, err := g.PIDs(); !slices.Equal(pids, []int{11}) {
		t.Errorf("got %v, %v", pids, err)
	}
}

func TestKillsOutliveTheirStep(t *testing.T) {
	const job = "/slurm/uid_1/job_7"
	m := v1(t, "/", map[string]string{"memory": job + "/step_0"})
	m.fillV1(job, job+"/step_0")
	g := m.group()
	first, _ := g.OOMKills()
	os.RemoveAll(m.root + base + "/memory" + job + "/other")
	m.write(base+"/memory"+job+"/step_1/memory.oom_control", "oom_kill 1\n")
	if second, err := g.OOMKills(); first != 2 || second != 3 {
		t.Errorf("counted %d, then %d, %v; want 2, then 3", first, second, err)
	}
}

func TestWhatAnOldKernelLacksIsAnError(t *testing.T) {
	const job = "/slurmstepd.scope/job_7"
	m := v2(t, job+"/step_0")
	m.write(base+job+"/memory.events", "oom 1\n")
	_, peakErr := m.group().MemoryPeak()
	_, killsErr := m.group().OOMKills()
	if got := fmt.Sprint(peakErr, "; ", killsErr); got != "this kernel keeps no memory.peak; this kernel has no oom_kill in memory.events" {
		t.Error(got)
	}
}

func TestLimitsAreTheTightestOfAllAncestors(t *testing.T) {
	folders := []string{"/a", "/a/job_7", "/a/job_7/step_0", "/a/job_7/step_0/user"}
	m := v2(t, folders[3])
	rapid.Check(t, func(t *rapid.T) {
		var limits []int64
		for _, folder := range folders {
			word := "max"
			if rapid.Bool().Draw(t, "limited") {
				limits = append(limits, rapid.Int64Range(1, 1<<40).Draw(t, "limit"))
				word = fmt.Sprint(limits[len(limits)-1])
			}
			m.write(base+folder+"/memory.max", word+"\n")
			m.write(base+folder+"/pids.max", word+"\n")
			m.write(base+folder+"/cpu.max", word+" 1\n")
		}
		var want int64
		if len(limits) > 0 {
			want = slices.Min(limits)
		}
		g := m.group()
		memory, limited := g.MemoryLimit()
		pids, _ := g.PIDLimit()
		cpus, _ := g.CPUQuota()
		if memory != want || pids != want || cpus != float64(want) || limited != (want > 0) {
			t.Fatalf("got %d, %d and %v; want %d", memory, pids, cpus, want)
		}
	})
}

func FuzzUnder(f *testing.F) {
	f.Add("4:memory:/slurm/job_1/step_0\n0::/../x\n", `3 2 0:1 /slurm /sys/fs/my\040cgroup rw - cgroup cgroup rw,memory`)
	f.Fuzz(func(t *testing.T, memberships, mounts string) {
		m := machine{t, t.TempDir()}
		m.write("proc/self/cgroup", memberships)
		m.write("proc/self/mountinfo", mounts)
		for _, p := range m.group().places {
			if folders := slices.Collect(p.upFrom(p.leaf)); folders[len(folders)-1] != p.mount {
				t.Errorf("%q does not lead to %q", folders, p.mount)
			}
		}
	})
}
