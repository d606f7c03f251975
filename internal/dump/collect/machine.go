package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v3/disk"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/text"
)

// fullBytes is the free space below which a disk counts as full.
const fullBytes = 1 << 20

func size[T int | int64 | uint64](bytes T) string { return humanize.IBytes(uint64(bytes)) }

func (n *node) reportCgroup(_ context.Context, out *report) error {
	g := n.cgroup
	return table(out, "figures count the use of the\t"+string(g.Scope()), func(rows io.Writer) {
		figure := func(name, value string, err error) {
			if err != nil {
				value = "unknown: " + err.Error()
			}
			fmt.Fprintf(rows, "%s\t%s\n", name, value)
		}
		limit := func(name, value string, limited bool) {
			if !limited {
				value = "none"
			}
			figure(name, value, nil)
		}
		memoryLimit, limited := g.MemoryLimit()
		limit("memory limit", size(memoryLimit), limited)
		quota, limited := g.CPUQuota()
		limit("CPU quota", fmt.Sprint(quota), limited)
		pids, limited := g.PIDLimit()
		limit("process limit", fmt.Sprint(pids), limited)
		memory, err := g.Memory()
		figure("memory used", size(memory.Used), err)
		figure("page cache", size(memory.Cache), err)
		peak, err := g.MemoryPeak()
		figure("memory peak", size(peak), err)
		used, err := g.CPUTime()
		figure("CPU time", used.String(), err)
		kills, err := g.OOMKills()
		figure("out-of-memory kills", fmt.Sprint(kills), err)
		// Outside a job the count is that of a login session or a container, which may be long past.
		if kills > 0 && n.InJob && g.Scope() == cgroup.Job {
			out.facts = append(out.facts, killsFact(kills, memoryLimit))
		}
		folders := g.Folders()
		for _, controller := range slices.Sorted(maps.Keys(folders)) {
			figure("folder "+cmp.Or(controller, "v2"), folders[controller], nil)
		}
	})
}

// killsFact takes 0 for no limit, as when the whole node ran out of memory.
func killsFact(kills, memoryLimit int64) string {
	fact := fmt.Sprintf("oom-kill: the kernel killed %d of the job's processes", kills)
	if memoryLimit > 0 {
		fact += "; the limit is " + size(memoryLimit)
	}
	return fact
}

// reportLimits gives the raylet's, which may be higher than this process's.
func (n *node) reportLimits(_ context.Context, out *report) error {
	owner, pid := "the agent", os.Getpid()
	if raylet, found := n.raylet(); found {
		owner, pid = "the raylet", raylet.PID
	}
	for _, path := range []string{"/proc/" + strconv.Itoa(pid) + "/limits", "/proc/loadavg", "/proc/meminfo", "/proc/version"} {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "# %s\n%s\n", strings.Replace(path, "/proc/"+strconv.Itoa(pid)+"/limits", "limits of "+owner, 1), content)
	}
	return nil
}

func (n *node) raylet() (process, bool) {
	raylets := filter(n.processes, func(p process) bool { return p.Comm == "raylet" })
	if len(raylets) == 0 {
		return process{}, false
	}
	return raylets[0], true
}

func (n *node) reportEnvironment(_ context.Context, out *report) error {
	for _, variable := range n.secrets.Words(slices.Sorted(slices.Values(n.env))) {
		fmt.Fprintln(out, text.Line(variable))
	}
	return nil
}

func reportInterfaces(_ context.Context, out *report) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	return table(out, "NAME\tMTU\tFLAGS\tADDRESSES", func(rows io.Writer) {
		for _, link := range interfaces {
			addresses, _ := link.Addrs()
			fmt.Fprintf(rows, "%s\t%d\t%v\t%v\n", link.Name, link.MTU, link.Flags, addresses)
		}
	})
}

func (n *node) reportDisks(ctx context.Context, out *report) error {
	needed := []string{n.session, n.folder.SpillDir, "/dev/shm"}
	return table(out, "PATH\tTYPE\tSIZE\tFREE\tFREE INODES", func(rows io.Writer) {
		for _, path := range append(needed, "/tmp", n.Caller.Dir, proc.Getenv(n.env, "HOME")) {
			usage, err := disk.UsageWithContext(ctx, path)
			if err != nil {
				continue
			}
			fmt.Fprintf(rows, "%s\t%s\t%s\t%s\t%d\n", text.Line(path), usage.Fstype, size(usage.Total), size(usage.Free), usage.InodesFree)
			if slices.Contains(needed, path) && (usage.Total > 0 && usage.Free < fullBytes || usage.InodesTotal > 0 && usage.InodesFree == 0) {
				out.facts = append(out.facts, "No space left on device: "+path)
			}
		}
	})
}

// reportGPUs leaves out the devices' processes, which may be other users'.
func (n *node) reportGPUs(ctx context.Context, out *report) error {
	for _, variable := range n.env {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_VISIBLE_DEVICES") {
			fmt.Fprintln(out, text.Line(variable))
		}
	}
	driver, err := os.ReadFile(gpu.VersionFile)
	out.Write(driver)
	monitor := gpu.NewMonitor(n.env)
	defer monitor.Close()
	readings, readErr := monitor.Read(ctx, gpu.Request{Use: true})
	if len(readings) == 0 {
		fmt.Fprintln(out, "no NVIDIA GPU:", cmp.Or(readErr, errors.New("none is visible")))
		if err != nil { // without a driver, that is no failure
			return nil
		}
		return readErr
	}
	return table(out, "INDEX\tNAME\tUUID\tBUSY\tMEMORY", func(rows io.Writer) {
		for _, r := range readings {
			fmt.Fprintf(rows, "%d\t%s\t%s\t%s\t%s\n", r.Index, r.Name, r.UUID, cmp.Or(r.PercentFailure, strconv.Itoa(r.Percent)+"%"),
				cmp.Or(r.MemoryFailure, size(r.UsedBytes)+" of "+size(r.TotalBytes)))
		}
	})
}
