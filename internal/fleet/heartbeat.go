package fleet

import (
	"context"
	"errors"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/scheduler"
)

const (
	// A node is lost when it leaves a heartbeat unanswered for this many beats. Counting beats, and not time, lets
	// a job be suspended and resumed.
	heartbeat    = 5 * time.Second
	missedToLose = 6
)

// watch closes a connection whose node has stopped answering, and returns when it has ended.
func (n *Node) watch(client *ssh.Client) {
	ended := make(chan struct{})
	go func() {
		_ = client.Wait()
		close(ended)
	}()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	answered := make(chan struct{}, 1)
	for missed := 0; ; {
		select {
		case <-ended:
			return
		case <-answered:
			missed = 0
		case <-ticker.C:
			if missed++; missed == 1 {
				go func() {
					_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil)
					answered <- struct{}{}
				}()
			} else if missed%missedToLose == 0 && !n.fleet.suspended(n.Run) {
				client.Close()
			}
		}
	}
}

// suspended asks once, however many of the job's nodes have fallen silent together.
func (f *Fleet) suspended(run scheduler.Run) bool {
	if run.Job == "" {
		return false
	}
	_, err, _ := f.questions.Do(string(run.Job), func() (any, error) {
		if job, err := f.scheduler.Describe(context.Background(), run.Job); err == nil && job.Phase == scheduler.Suspended {
			return nil, errSuspended
		}
		return nil, nil
	})
	return err != nil
}

var errSuspended = errors.New("the job is suspended")
