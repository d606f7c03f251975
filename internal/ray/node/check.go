package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/scheduler"
)

// An Inspection asks whether a node could play its part.
type Inspection struct {
	Part
	Argv []string
	// Probes maps a check's name to a file that the client has just made, and that the node should see.
	Probes map[string]string
}

// A Report is a node's findings. Until the session ends, the node takes connections at Listening.
type Report struct {
	Findings  []Finding
	Listening netip.AddrPort
}

// A Peer is another node's Listening.
type Peer struct {
	Name    string
	Address netip.AddrPort
}

// A Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	Passed Verdict = "ok"
	Warned Verdict = "warning"
	Failed Verdict = "failed"
)

// A Finding is one check's result on one node.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

// The checks whose details must be equal on all nodes.
const (
	RayCheck    = "ray"
	PythonCheck = "python"
)

// Failure is the finding for an error. The fix is its hint, or else the one given.
func Failure(check string, err error, fix string) Finding {
	if hint, hinted := strings.CutPrefix(exit.Describe(err), err.Error()+"\nhint: "); hinted {
		fix = hint
	}
	return Finding{check, Failed, err.Error(), fix}
}

func judge(check string, holds bool, otherwise Verdict, detail, fix string) Finding {
	if holds {
		return Finding{Check: check, Verdict: Passed, Detail: detail}
	}
	return Finding{check, otherwise, detail, fix}
}

func check(call *agent.Call, inspection Inspection) error {
	s, err := settle(call, inspection.Part)
	if err != nil {
		return err
	}
	report := Report{Findings: slices.Concat(s.checkSoftware(call, inspection.Argv), s.checkResources(call), s.checkStorage())}
	for _, name := range slices.Sorted(maps.Keys(inspection.Probes)) {
		report.Findings = append(report.Findings, checkShared(name, inspection.Probes[name]))
	}
	ephemeral := ephemeralRange()
	if ports, lock, err := takePorts(candidates(ephemeral, 1, 0)); err != nil {
		report.Findings = append(report.Findings, Failure("ports", err, "end the programs that hold ports from 25008 up"))
	} else {
		defer lock.Close()
		report.Listening = netip.AddrPortFrom(s.Address, ports.Of(lockPort))
		report.Findings = append(report.Findings, judge("ports", !ephemeral.overlaps(ports), Warned,
			fmt.Sprintf("a block is free; the ephemeral range is %d-%d", ephemeral.low, ephemeral.high),
			"ask the administrators to narrow net.ipv4.ip_local_port_range; until then a start may need a second try"))
	}
	if err := remote.Send(call.Stream, report); err != nil {
		return err
	}
	peers, err := remote.Receive[[]Peer](call.Stream)
	if err != nil {
		return err
	}
	err = remote.Send(call.Stream, Report{Findings: []Finding{checkPeers(call, peers)}})
	<-call.Done() // others may still be dialling this node
	return err
}

func (s setting) checkSoftware(ctx context.Context, program []string) []Finding {
	found, err := s.findRay(ctx, program)
	if err != nil {
		return []Finding{Failure(RayCheck, err, installHint)}
	}
	findings := []Finding{{Check: RayCheck, Verdict: Passed, Detail: "Ray " + found.version}}
	python, known := pythonOf(found.argv)
	if !known {
		python = []string{filepath.Dir(found.argv[0]) + "/python3"}
		if _, err := os.Stat(python[0]); err != nil || s.Wrap != "" {
			python = s.Command("python3")
		}
	}
	output, err := s.output(ctx, slices.Concat(python, []string{"-c", "import platform, ray; print(platform.python_version())"})...)
	lines := lastLines(output)
	if err != nil || len(lines) == 0 {
		return append(findings, Failure(PythonCheck, errors.New("cannot import Ray"+quote(lines)), installHint))
	}
	return append(findings, Finding{Check: PythonCheck, Verdict: Passed, Detail: "Python " + lines[len(lines)-1]})
}

// What Ray needs for each CPU, whose worker has dozens of threads and connections, and for itself.
const (
	threadsPerCPU, threadsForRay = 80, 600
	filesPerCPU, filesForRay     = 64, 4000
)

func (s setting) checkResources(ctx context.Context) []Finding {
	if err := s.resolve(ctx); err != nil {
		return []Finding{Failure("resources", err, "")}
	}
	offered := s.resolved.Resources
	findings := []Finding{judge("resources", len(s.resolved.Warnings) == 0, Warned,
		strings.Join(append([]string{fmt.Sprintf("%d CPU, %s for tasks, %s for objects in /dev/shm", offered[resources.CPU],
			humanize.IBytes(uint64(offered[resources.Memory])), humanize.IBytes(uint64(offered[resources.ObjectStore])))},
			s.resolved.Warnings...), "; "), "see 'berth-ray resources'")}

	var files, threads unix.Rlimit
	_ = errors.Join(unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Getrlimit(unix.RLIMIT_NPROC, &threads))
	group, _ := cgroup.Own()
	if limit, limited := group.PIDLimit(); limited {
		threads.Max = min(threads.Max, uint64(limit))
	}
	for _, limit := range []struct {
		name, where string
		has, needs  uint64
	}{
		{"open files", "ulimit -Hn", files.Max, filesForRay + filesPerCPU*uint64(offered[resources.CPU])},
		{"threads", "ulimit -Hu and pids.max", threads.Max, threadsForRay + threadsPerCPU*uint64(offered[resources.CPU])},
	} {
		detail := fmt.Sprintf("the limit is %d, and Ray needs about %d", limit.has, limit.needs)
		if limit.has == unix.RLIM_INFINITY {
			detail = "no limit"
		}
		findings = append(findings, judge(limit.name, limit.has >= limit.needs, Failed, detail,
			"lower --num-cpus, or ask the administrators to raise "+limit.where))
	}
	return append(findings, s.checkGPUs(ctx, offered[resources.GPU]))
}

func (s setting) checkGPUs(ctx context.Context, offered int64) Finding {
	detail := fmt.Sprint(offered, " offered")
	for _, variable := range s.env {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_VISIBLE_DEVICES") {
			detail += ", " + variable
		}
	}
	if s.Share.GPUs != scheduler.Unmanaged && offered < int64(s.Share.GPUs) && s.resolved.Detected(resources.GPU) {
		return Finding{"gpus", Failed, fmt.Sprintf("%s, but the job has %d", detail, s.Share.GPUs), "run nvidia-smi on the node, and tell the administrators"}
	}
	if _, err := gpu.Visible(ctx, s.env); offered > 0 && err != nil && !resources.HasAMDGPUs() {
		return Finding{"gpus", Warned, detail + "; " + err.Error(), "if these are NVIDIA's, the node's driver is missing or broken"}
	}
	return judge("gpus", offered == 0 || !strings.Contains(detail, "NOSET"), Warned, detail,
		"with a RAY_EXPERIMENTAL_NOSET variable every task sees all GPUs; unset it unless your framework picks devices itself")
}

func (s setting) checkStorage() []Finding {
	const leastTemp = 256 << 20
	temp := volumeAt(nearestExisting(cmp.Or(s.TempDir, "/tmp")))
	findings := []Finding{judge("temp folder", temp.free >= leastTemp, Failed, temp.String(), "name a roomier folder with --temp-dir")}
	base, err := s.spillBase()
	if err != nil {
		return append(findings, Failure("spill folder", err, ""))
	}
	spill := volumeAt(nearestExisting(base))
	verdict := Warned
	if spill.kind == unusable {
		verdict = Failed
	}
	return append(findings, judge("spill folder", spill.kind == localDisk, verdict, spill.String(), "name a local disk with --spill-dir"))
}

func nearestExisting(dir string) string {
	if _, err := os.Stat(dir); err != nil && dir != "/" {
		return nearestExisting(filepath.Dir(dir))
	}
	return dir
}

// checkShared reads a fresh listing, which a network filesystem does not answer from its cache.
func checkShared(name, probe string) Finding {
	entries, _ := os.ReadDir(filepath.Dir(probe))
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == filepath.Base(probe) }) {
		return Finding{Check: name, Verdict: Passed, Detail: filepath.Dir(probe) + " is shared, and has hard links"}
	}
	return Finding{name, Failed, filepath.Dir(probe) + " is not the caller's folder here", "put it on a filesystem that all nodes share"}
}

func checkPeers(ctx context.Context, peers []Peer) Finding {
	const dialTime = 3 * time.Second
	for _, peer := range peers {
		conn, err := (&net.Dialer{Timeout: dialTime}).DialContext(ctx, "tcp", peer.Address.String())
		if err != nil {
			return Failure("network", fmt.Errorf("cannot reach %s: %w", peer.Name, err),
				"choose another network with --iface, or ask the administrators to open TCP between the nodes")
		}
		conn.Close()
	}
	return Finding{Check: "network", Verdict: Passed, Detail: "reaches the head and its neighbours"}
}
