package execute

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// unguardedTime spares a quick command the cost of a guard.
const unguardedTime = 250 * time.Millisecond

// guardScript waits for a line. If its stdin ends first, it ends a command's process group, and whatever left that
// but still has its mark.
const guardScript = `cd /
read -r line && exit
send() {
	found=1
	for target in "-$leader" $(grep -lF "$mark" /proc/[0-9]*/environ | cut -d/ -f3); do
		kill -s "$1" -- "$target" && found=0
	done 2>/dev/null
	return $found
} 2>/dev/null
send TERM; send CONT
tries=20
while [ $((tries -= 1)) -ge 0 ] && send 0; do sleep 0.1; done
send KILL`

// A guard is a second session beside a command that runs under sshd, which sends no signal when its client is gone.
// It ends the command when asked to, and also when berth is killed or the connection breaks.
type guard struct {
	session func() (*fleet.Session[remote.None], error)
	timer   *time.Timer
}

func newGuard(ctx context.Context, node *fleet.Node, leader int, mark string) *guard {
	g := &guard{session: sync.OnceValues(func() (*fleet.Session[remote.None], error) {
		return fleet.Shell(ctx, node, fmt.Sprintf("leader=%d mark=%s\n%s", leader, mark, guardScript), nil)
	})}
	g.timer = time.AfterFunc(unguardedTime, func() { _, _ = g.session() })
	return g
}

// end returns when the command's processes are gone.
func (g *guard) end() {
	g.timer.Stop()
	g.finish("")
}

// dismiss leaves alone what the finished command has put in the background.
func (g *guard) dismiss() {
	if !g.timer.Stop() {
		g.finish("\n")
	}
}

func (g *guard) finish(input string) {
	if session, err := g.session(); err == nil {
		_, _ = io.WriteString(session.Out, input)
		_ = session.CloseWrite()
		_ = session.Wait()
	}
}
