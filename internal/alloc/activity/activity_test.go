package activity

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/gpu"
)

const (
	agentPID = 10
	raylet   = 12
)

func running(pid, parent int, command string) process {
	argv := strings.Fields(command)
	return process{pid: pid, parent: parent, name: argv[0], argv: argv, inJob: true}
}

// idleNode has a holder, an agent, and a Ray with nothing to do.
func idleNode() map[int]process {
	all := map[int]process{}
	for _, p := range []process{
		running(2, 1, "berth-alloc hold dev"), running(3, 2, "srun berth-agent serve"), running(agentPID, 1, "berth-agent serve"),
		running(11, agentPID, "ray start --block"), running(raylet, 11, "raylet"), running(13, raylet, "ray::IDLE"),
		running(14, raylet, "ray::IDLE"), running(15, raylet, "ray::DashboardAgent"), running(16, raylet, "ray::_StatsActor"),
		running(17, agentPID, "berth-agent gpu"),
	} {
		all[p.pid] = p
	}
	return all
}

func TestWhatAProcessShows(t *testing.T) {
	with := func(p process, change func(*process)) process { change(&p); return p }
	elsewhere := func(p *process) { p.inJob = false }
	for _, c := range []struct {
		process process
		want    []Cause
	}{
		{running(20, agentPID, "sleep 100"), nil},
		{running(20, raylet, "ray::train"), []Cause{RayWork}},
		{running(20, raylet, "ray::Actor.method"), []Cause{RayWork}},
		{running(20, raylet, "ray::JobSupervisor"), []Cause{Program}},
		{running(20, 1, "sleep 100"), []Cause{Command}},
		{with(running(20, agentPID, "bash"), func(p *process) { p.terminal = true }), []Cause{Session}},
		{with(running(20, 1, "sshd alice@pts/0"), elsewhere), []Cause{Session}},
		{with(running(20, 1, "ray::train"), elsewhere), nil},
	} {
		all := idleNode()
		all[20] = c.process
		if got := signs(all, agentPID); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %v, want %v", c.process, got, c.want)
		}
	}
}

func TestWhoseCPUTimeIsLoad(t *testing.T) {
	before := idleNode()
	before[20], before[21], before[22] = running(20, agentPID, "python a.py"), running(21, agentPID, "make"), running(22, 13, "ffmpeg")
	before[23] = process{pid: 23, parent: 1, name: "another job's"}
	for _, c := range []struct {
		percent map[int]int
		want    bool
	}{
		{map[int]int{2: 50, 3: 50, agentPID: 50, 11: 50, raylet: 50, 15: 50, 17: 50, 23: 100}, false},
		{map[int]int{13: 3, 14: 3, 20: 3}, false},
		{map[int]int{20: 3, 21: 3}, true},
		{map[int]int{13: 6}, true},
		{map[int]int{22: 6}, true},
	} {
		now := maps.Clone(before)
		for pid, percent := range c.percent {
			p := now[pid]
			if p.own = time.Duration(percent) * time.Second; p.name == "make" {
				p.own, p.reaped = 0, p.own
			}
			now[pid] = p
		}
		if got := loaded(before, now, agentPID, 100*time.Second); got != c.want {
			t.Errorf("%v: got %v", c.percent, got)
		}
	}
}

func TestWhenAGPUWorks(t *testing.T) {
	holder := []gpu.Process{{PID: 1}}
	if !works(gpu.Reading{Percent: 1}) || works(gpu.Reading{Processes: holder}) ||
		!works(gpu.Reading{PercentFailure: "MIG", Processes: holder}) || works(gpu.Reading{PercentFailure: "MIG"}) {
		t.Error("a GPU works if it has load, or has processes and no figure for its load")
	}
}
