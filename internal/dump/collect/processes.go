package collect

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/prometheus/procfs"

	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/internal/text"
)

type process struct {
	procfs.ProcStat
	proc procfs.Proc
	args []string
}

func ownProcesses() []process {
	var pids []int
	all, _ := procfs.AllProcs()
	for _, p := range all {
		pids = append(pids, p.PID)
	}
	return ownAmong(pids)
}

// ownAmong leaves out other users' processes, and those that end while it looks.
func ownAmong(pids []int) (own []process) {
	for _, pid := range pids {
		if info, err := os.Stat("/proc/" + strconv.Itoa(pid)); err != nil || !owner.IsUser(info) {
			continue
		}
		p, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if stat, err := p.Stat(); err == nil {
			args, _ := p.CmdLine()
			own = append(own, process{stat, p, slices.DeleteFunc(args, func(arg string) bool { return arg == "" })})
		}
	}
	return own
}

func filter(all []process, keep func(process) bool) []process {
	return slices.DeleteFunc(slices.Clone(all), func(p process) bool { return !keep(p) })
}

func withDescendants(all []process, match func(process) bool) []process {
	found := map[int]bool{}
	for more := true; more; {
		more = false
		for _, p := range all {
			if !found[p.PID] && (found[p.PPID] || match(p)) {
				found[p.PID], more = true, true
			}
		}
	}
	return filter(all, func(p process) bool { return found[p.PID] })
}

// option returns the value of the first of the options that the process has as --name=value.
func (p process) option(names ...string) string {
	for _, arg := range p.args {
		if name, value, _ := strings.Cut(arg, "="); slices.Contains(names, name) {
			return value
		}
	}
	return ""
}

// serves reports whether the process is one of a session's daemons, each of which is told where its logs go.
func (p process) serves(session string) bool {
	logs := p.option("--log_dir", "--log-dir", "--logs-dir")
	return session != "" && filepath.IsAbs(logs) && resolve(filepath.Dir(logs)) == session
}

func sessionsOf(processes []process) (sessions []string) {
	for _, p := range processes {
		if logs := p.option("--log_dir"); filepath.IsAbs(logs) && (p.Comm == "raylet" || p.Comm == "gcs_server") {
			sessions = append(sessions, resolve(filepath.Dir(logs)))
		}
	}
	return sessions
}

func (n *node) reportProcesses(_ context.Context, out *report) error {
	return table(out, "PID\tPPID\tSTATE\tTHREADS\tRSS\tCPU SECONDS\tCOMMAND", func(rows io.Writer) {
		for _, p := range n.processes {
			command := p.Comm
			if n.Has(ProcessArguments) && len(p.args) > 0 {
				command = shellescape.QuoteCommand(n.secrets.Words(p.args))
			}
			fmt.Fprintf(rows, "%d\t%d\t%s\t%d\t%s\t%.1f\t%s\n", p.PID, p.PPID, p.State, p.NumThreads,
				size(p.ResidentMemory()), p.CPUTime(), text.Line(command))
		}
	})
}
