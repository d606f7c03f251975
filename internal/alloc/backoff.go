package alloc

import (
	"context"
	"time"
)

// shortestGlance is the least pause between two looks at the state folder.
const shortestGlance = 10 * time.Millisecond

// A backoff says when a question is due: less and less often.
type backoff struct {
	first, longest time.Duration
	pause          time.Duration
	next           time.Time
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

func (b *backoff) asked() {
	b.pause = min(max(2*b.pause, b.first), b.longest)
	b.next = time.Now().Add(b.pause)
}

func (b *backoff) reset() { b.pause, b.next = 0, time.Time{} }

// wait counts a question, and reports false if ctx ends before the next is due.
func (b *backoff) wait(ctx context.Context) bool {
	b.asked()
	return sleep(ctx, b.pause)
}

// waitFor counts a question, and reports true as soon as the state folder makes the next needless.
func (b *backoff) waitFor(ctx context.Context, shown func() bool) bool {
	const glances = 100
	for b.asked(); !b.due() && sleep(ctx, max(b.pause/glances, shortestGlance)); {
		if shown() {
			return true
		}
	}
	return false
}

func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
