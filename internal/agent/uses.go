package agent

import (
	"maps"
	"sync"
	"time"
)

// uses remembers what clients have had the agent do.
type uses struct {
	mutex sync.Mutex
	open  map[string]int
	last  map[string]time.Time
}

func (u *uses) begin(name string) (end func()) {
	u.note(name, 1)
	return func() { u.note(name, -1) }
}

func (u *uses) note(name string, change int) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.open == nil {
		u.open, u.last = map[string]int{}, map[string]time.Time{}
	}
	u.open[name] += change
	u.last[name] = time.Now()
}

func (u *uses) counting(name string, serve func(*Call) error) func(*Call) error {
	return func(call *Call) error {
		defer u.begin(name)()
		return serve(call)
	}
}

// LastUses tells when each service, and each other kind of session, was last in use. For one in use that is now.
func (a *Agent) LastUses() map[string]time.Time {
	a.uses.mutex.Lock()
	defer a.uses.mutex.Unlock()
	last := maps.Clone(a.uses.last)
	for name, count := range a.uses.open {
		if count > 0 {
			last[name] = time.Now()
		}
	}
	return last
}
