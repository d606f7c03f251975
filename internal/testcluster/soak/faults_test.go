package soak

import (
	"fmt"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// A fault does harm, and returns how long that is to last and what heals it, if anything must.
type fault struct {
	name   string
	weight int
	cause  func(*soak) (lasts time.Duration, heal func())
}

var faults = []fault{
	{"scancel", 5, onJob("scancel %s", "")},
	{"scancel -s KILL", 3, onJob("scancel --signal=KILL %s", "")},
	{"suspend", 3, onJob("scontrol suspend %s", "scontrol resume %s")},
	{"requeue", 3, onJob("scontrol requeue %s", "")},
	{"SIGKILL", 8, (*soak).killProcess},
	{"crash", 1, (*soak).crash},
	{"partition", 2, (*soak).partition},
	{"controller restart", 1, (*soak).restartController},
	{"full /tmp", 1, (*soak).fillNode},
	{"full state folder", 1, (*soak).fillState},
}

func (s *soak) seconds(low, high int) time.Duration {
	return time.Duration(low+s.luck.IntN(high-low+1)) * time.Second
}

// oneOf always draws, so that an empty list does not change the later faults.
func (s *soak) oneOf(items []string) (string, bool) {
	share := s.luck.Float64()
	if len(items) == 0 {
		return "", false
	}
	return items[int(share*float64(len(items)))], true
}

func onJob(harm, cure string) func(*soak) (time.Duration, func()) {
	return func(s *soak) (time.Duration, func()) {
		lasts := s.seconds(2, 12)
		job, ok := s.oneOf(strings.Fields(s.cluster.On("login", "squeue -ah -t R -o %A").Stdout))
		if !ok {
			return 0, nil
		}
		// The job may have ended meanwhile, and scancel waits for a node that is cut off.
		s.cluster.On("login", "timeout 3 "+fmt.Sprintf(harm, job))
		if s.logf("job %s", job); cure == "" {
			return 0, nil
		}
		return lasts, func() { s.cluster.On("login", fmt.Sprintf(cure, job)) }
	}
}

func (s *soak) node() string {
	node, _ := s.oneOf(testcluster.Nodes)
	s.logf("%s", node)
	return node
}

// killProcess takes one of the users' processes that berth runs or relies on.
func (s *soak) killProcess() (time.Duration, func()) {
	node := s.node()
	listed := s.cluster.On(node, `ps -o pid=,comm= -u alice,bob | awk '$2 ~ /^(berth-|srun|ray|gcs_server|python)/ { print $1 ":" $2 }'`)
	if process, ok := s.oneOf(strings.Fields(listed.Stdout)); ok {
		pid, _, _ := strings.Cut(process, ":")
		s.logf("process %s", process)
		s.cluster.On(node, "kill -KILL "+pid)
	}
	return 0, nil
}

// crash heals at once, so that no other fault meets a host that is down. Slurm is told, as it would notice later.
func (s *soak) crash() (time.Duration, func()) {
	node, unnoticed := s.node(), s.seconds(0, 4)
	s.healAll()
	s.cluster.Control("crash", node).OK()
	time.Sleep(unnoticed)
	s.cluster.On("login", "scontrol update NodeName="+node+" State=DOWN Reason=crashed").OK()
	s.cluster.Control("boot", node).OK()
	return 0, nil
}

// partition is sometimes longer than the agents' patience.
func (s *soak) partition() (time.Duration, func()) {
	node, lasts := s.node(), s.seconds(3, 45)
	s.cluster.On(node, `nft 'add table inet cut
		add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname != lo drop
		add chain inet cut out { type filter hook output priority 0; }; add rule inet cut out oifname != lo drop'`).OK()
	// SIGHUP has slurmd register again. Otherwise the jobs that ended meanwhile stay COMPLETING for minutes.
	return lasts, func() { s.cluster.On(node, "nft delete table inet cut && kill -HUP $(cat /run/slurmd.pid)") }
}

func (s *soak) restartController() (time.Duration, func()) {
	pause := s.seconds(1, 15)
	s.logf("for %v", pause)
	s.cluster.RestartController(pause)
	s.cluster.Eventually("the controller to answer", func() bool { return s.cluster.On("login", "squeue").Code == 0 })
	return 0, nil
}

func (s *soak) fillNode() (time.Duration, func()) { return s.fill(s.node(), "/tmp") }

func (s *soak) fillState() (time.Duration, func()) { return s.fill("login", *disk) }

// fill shrinks a tmpfs to what it holds.
func (s *soak) fill(host, dir string) (time.Duration, func()) {
	s.cluster.On(host, fmt.Sprintf(`echo >%[1]s/.ballast; mount -o remount,size=$(df --output=used %[1]s | tail -1 | tr -d ' ')k %[1]s`, dir))
	return s.seconds(2, 8), func() { s.cluster.On(host, "mount -o remount,size=2g "+dir).OK() }
}
