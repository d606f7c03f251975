package supervisor

import "github.com/berth-hpc/berth/internal/ray"

// Ray gives some of its processes a fixed time to start. Where that ran out because all nodes started at once, on one
// slow filesystem, it would run out again. Retries therefore wait for the head, and go a part of the nodes at a time.
const retryParts = 4

// retry starts a node anew after a failure that may pass. A new head needs new workers.
func (c *cluster) retry(m *member) {
	again := []*member{m}
	if m == c.members[0] {
		c.order(m)
		again = c.members[1:]
	}
	for _, worker := range again {
		if worker.state != ray.Gone {
			worker.attempt, worker.state, worker.queued = worker.attempt+1, ray.Starting, true
		}
	}
}

// pace starts as many queued workers as there is room for.
func (c *cluster) pace() {
	if c.members[0].state != ray.Up {
		return
	}
	room := (len(c.members)+retryParts-1)/retryParts - c.count(func(m *member) bool { return m.state == ray.Starting && !m.queued })
	for _, m := range c.members {
		if m.queued && m.state == ray.Starting && room > 0 {
			m.queued, room = false, room-1
			c.order(m)
		}
	}
}
