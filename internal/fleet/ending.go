package fleet

import (
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// If a batch script exits while a launcher of its still runs, Slurm kills the launcher and then holds the job's nodes
// for seconds, during which the tasks try to report to it. Any command may be its script's last, so one that
// lets agents go waits for their launchers.
const (
	// withdrawTime lets the head finish what its last client had it do.
	withdrawTime = 50 * time.Millisecond
	stepEndTime  = time.Second
)

func inJob(sched scheduler.Scheduler) bool {
	_, err := sched.Current()
	return err == nil
}

// awaitEnd waits for agents that have been let go, unless they stay published.
func awaitEnd(ended <-chan struct{}, stillPublished func() bool) {
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-ended:
			return true
		case <-time.After(limit):
			return false
		}
	}
	if !endsWithin(withdrawTime) && !stillPublished() {
		endsWithin(stepEndTime)
	}
}

// leaveHead returns once the head knows that this client has left, so that its roster shows whether it stays.
func (f *Fleet) leaveHead() {
	if client := f.all[0].connected(); client != nil {
		defer time.AfterFunc(stepEndTime, func() { client.Close() }).Stop()
		_, _, _ = client.SendRequest(remote.LeaveRequest, true, nil)
	}
}

// Dismiss is Close for a command that has just taken away what kept published agents up. It waits for their end if
// an earlier command on this node launched them.
func (f *Fleet) Dismiss() {
	f.awaited = f.stillPublished != nil && f.Rosters[0].Launchers.Node == f.scheduler.NodeName() && inJob(f.scheduler)
	if f.Close(); !f.awaited {
		return
	}
	const poll = 2 * time.Millisecond
	ended, deadline := make(chan struct{}), time.Now().Add(withdrawTime+stepEndTime)
	go func() {
		defer close(ended)
		for slices.ContainsFunc(f.Rosters[0].Launchers.PIDs, proc.Runs) && time.Now().Before(deadline) {
			time.Sleep(poll)
		}
	}()
	awaitEnd(ended, f.stillPublished)
}
