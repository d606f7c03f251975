package stage

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/transfer"
)

// supplyService replies with an offer. A node that needs the files then sends the folder to put them in.
const supplyService remote.Service[demand, offer] = "berth-stage-supply"

// notShared is the service's exit code when the path leads to another environment there than on the node that asks.
const notShared = exit.TryAgain

type demand struct {
	Occasion string
	Layout   Layout
	Witness  string
	Node     remote.Roster
}

type offer struct {
	Digest string
	// Bytes is the room that a copy takes.
	Bytes int64
	// Settled says that the digest will show any later change.
	Settled bool
}

// Routes are the agent's services for staging.
func Routes() []agent.Route { return []agent.Route{agent.Handle(supplyService, supply)} }

// A stock is one listing, which lasts while some node is being served from it.
type stock struct {
	users   int
	stop    context.CancelFunc
	listed  chan struct{}
	err     error
	offer   offer
	archive *transfer.Archive
	relay   *transfer.Relay
}

var stocks = struct {
	sync.Mutex
	byKey map[string]*stock
}{byKey: map[string]*stock{}}

func openStock(d demand) (s *stock, done func()) {
	key := fmt.Sprint(d.Occasion, d.Layout.Roots)
	stocks.Lock()
	defer stocks.Unlock()
	if s = stocks.byKey[key]; s == nil {
		ctx, stop := context.WithCancel(context.Background())
		s = &stock{stop: stop, listed: make(chan struct{})}
		stocks.byKey[key] = s
		go s.list(ctx, d.Layout)
	}
	s.users++
	return s, func() {
		stocks.Lock()
		defer stocks.Unlock()
		if s.users--; s.users == 0 {
			s.stop()
			delete(stocks.byKey, key)
		}
	}
}

func (s *stock) list(ctx context.Context, layout Layout) {
	defer close(s.listed)
	began := time.Now()
	if s.archive, s.err = layout.list(ctx); s.err != nil {
		return
	}
	const block = 4 << 10
	entries := s.archive.Entries
	s.offer = offer{digest(entries), s.archive.Size() + int64(len(entries))*block/2, settled(entries, began)}
	s.relay = transfer.NewRelay(ctx, s.archive, math.MaxInt, func(int64) {})
}

func supply(call *agent.Call, d demand) error {
	if d.Witness != d.Layout.witness() {
		return notShared.Errorf("%s is changing", d.Layout.Roots[0].Path)
	}
	s, done := openStock(d)
	defer done()
	select {
	case <-s.listed:
	case <-call.Done():
		return call.Err()
	}
	if s.err != nil {
		return s.err
	}
	_ = remote.Send(call.Stream, s.offer) // then the next line fails too
	folder, err := remote.Receive[string](call.Stream)
	if err != nil { // the node has a copy
		return nil
	}
	asker := fleet.FromRosters(call.Agent.Scheduler, d.Node)
	defer asker.Close()
	if _, err := s.relay.Copy(call, asker.Nodes[0], folder); err != nil {
		return err
	}
	return s.archive.Missed()
}
