package supervisor

import (
	"context"
	"time"

	"github.com/berth-hpc/berth/scheduler"
)

// requeueTime is how long the script is kept from going on, until the requeue has ended it.
const requeueTime = 10 * time.Second

// holdRequeue keeps another program's requeue from cutting this one's checkpoint short, until saved is called.
func (p *program) holdRequeue() (saved func()) {
	if p.MaxRequeues == 0 && p.CheckpointSignal == 0 {
		return func() {}
	}
	count := func(change int) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.savers += change
		p.saverEnded.Broadcast()
	}
	count(1)
	return func() { count(-1) }
}

// requeueIfWarned comes after the clean-up, so that the next run starts clean.
func (p *program) requeueIfWarned() {
	if p.MaxRequeues == 0 || !p.warned {
		return
	}
	p.mutex.Lock()
	for p.savers > 0 {
		p.saverEnded.Wait()
	}
	p.mutex.Unlock()
	sched, run := p.call.Agent.Scheduler, p.led.Roster.Run
	job, err := sched.Describe(context.Background(), run.Job)
	switch {
	case err != nil:
	case job.Restart != run.Restart, job.Phase == scheduler.Ending, job.Phase == scheduler.Ended:
		return // it is requeued already, or was cancelled
	case run.Restart >= p.MaxRequeues:
		p.log.tellf("not requeuing %v, which has reached --max-requeues %d", run, p.MaxRequeues)
		return
	default:
		p.log.tellf("requeuing job %s (%d of %d)", run.Job, run.Restart+1, p.MaxRequeues)
		err = sched.Requeue(context.Background(), job)
	}
	if err != nil {
		p.log.tellf("cannot requeue job %s: %w", run.Job, err)
		return
	}
	select {
	case <-p.call.Done():
	case <-p.call.Agent.Ending():
	case <-time.After(requeueTime):
	}
}
