// Package supervisor runs a job's Ray cluster and its programs, from inside the head's agent.
//
// It lives there because the scheduler kills a batch script's children with no warning, and gives only a step's
// tasks the signal and the grace time. The commands are clients that may vanish at any moment.
package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
)

// A supervisor has at most one cluster at a time.
type supervisor struct {
	mutex   sync.Mutex
	cluster *cluster
	// loans are the standing ones, which every new cluster gets.
	loans map[*loan]bool
}

// Routes are the agent's side of the services in package ray.
func Routes() []agent.Route {
	s := &supervisor{loans: map[*loan]bool{}}
	return []agent.Route{
		agent.Handle(ray.Run, s.run), agent.Answer(ray.Start, s.start), agent.Answer(ray.Stop, s.stop),
		agent.Answer(ray.Describe, s.describe), agent.Answer(ray.Watch, s.watch), agent.Handle(ray.Lend, s.lend),
	}
}

// use joins the job's cluster, and starts one if there is none. The caller must call leave on the user.
func (s *supervisor) use(call *agent.Call, wish ray.Wish, log *listener) (*user, error) {
	for {
		u, previous, err := s.tryToUse(call.Agent, wish, log)
		if previous == nil {
			return u, err
		}
		select {
		case <-previous.stopped:
		case <-call.Done():
			return nil, call.Err()
		}
	}
}

// tryToUse returns the previous cluster if that is still on its way down.
func (s *supervisor) tryToUse(a *agent.Agent, wish ray.Wish, log *listener) (u *user, previous *cluster, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if c := s.cluster; c != nil && !isClosed(c.stopped) {
		if err := c.suits(wish.Given); err != nil && c.over.Err() == nil {
			return nil, nil, err
		}
		if u = c.admit(log); u == nil {
			return nil, c, nil
		}
		return u, nil, nil
	}
	c, err := newCluster(a, wish)
	if err != nil {
		return nil, nil, err
	}
	c.founders = slices.Collect(maps.Keys(s.loans))
	s.cluster, u = c, c.admit(log)
	go c.live()
	return u, nil, nil
}

func (c *cluster) suits(given ray.Given) error {
	for name, values := range given {
		asked, err := ray.Given{name: values}.Over(c.wish.Given).Settings()
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(asked, c.settings) {
			return exit.Hint(exit.Usage.Errorf("this job's Ray cluster is already up, with another --%s", name),
				"leave the flag out, or end the cluster first with 'berth-ray stop'")
		}
	}
	return nil
}

func (s *supervisor) current() (*cluster, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.cluster == nil || isClosed(s.cluster.stopped) {
		return nil, ray.NotRunning
	}
	return s.cluster, nil
}

func (s *supervisor) start(call *agent.Call, wish ray.Wish) (remote.None, error) {
	log := listen(call.Stderr)
	defer log.close()
	u, err := s.use(call, wish, log)
	if err != nil {
		return false, err
	}
	defer u.leave(false) // programs outside "run" may use it, and nobody knows how those end
	if err := u.awaitUp(call); err != nil {
		return false, reported(log, err)
	}
	u.stand()
	return false, nil
}

// reported tells the user at once, ahead of the clean-up's own lines, and keeps only the error's code.
func reported(log *listener, err error) error {
	log.tell(err)
	return exit.CodeOf(err, exit.Internal)
}

var errStopped = errors.New("the Ray cluster was stopped with 'berth-ray stop'")

func (s *supervisor) stop(call *agent.Call, _ remote.None) (remote.None, error) {
	c, err := s.current()
	if err != nil {
		return false, err
	}
	log := listen(call.Stderr)
	defer log.close()
	defer c.log.add(log)()
	c.fail(errStopped)
	<-c.stopped
	return false, nil
}

func (s *supervisor) describe(call *agent.Call, _ remote.None) (ray.Cluster, error) {
	c, err := s.current()
	if err != nil {
		return ray.Cluster{}, err
	}
	if err := c.awaitUp(call); err != nil {
		return ray.Cluster{}, ray.NotRunning.Wrap(fmt.Errorf("the Ray cluster is not up: %w", err))
	}
	return c.describe(), nil
}

func (s *supervisor) watch(call *agent.Call, _ remote.None) (remote.None, error) {
	if c, err := s.current(); err == nil {
		select {
		case <-c.stopped:
		case <-call.Done():
		}
	}
	return false, nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
