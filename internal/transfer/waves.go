package transfer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// The nodes that ask for data at about the same time form a wave: a tree through which the client sends the stream
// once. When a node dies or hangs, those that it starves ask again, from where they are. It does not ask, so the
// next wave goes without it, and nobody has to work out who was at fault.

const (
	// gatherTime is how long a wave waits for one more node.
	gatherTime = 250 * time.Millisecond
	// Patience doubles with each wave that brings a node nothing. After that the client feeds the node itself,
	// which also serves nodes that cannot reach each other.
	firstPatience   = 2 * time.Second
	longestPatience = 8 * time.Second
	// A chain sends each byte once over each link, where a tree sends it twice. It pays when there is this much
	// data for every hop, and all its hops can be dialled in a moment.
	chainBytesPerHop = 4 << 20
	longestChain     = 64
	// Up to directBytes for all nodes together, the client's own connections are quicker than dialling a tree. An
	// entry counts as entryBytes more than its content.
	directBytes = 8 << 20
	entryBytes  = 4 << 10
)

// An asker is a node that waits for a wave.
type asker struct {
	node *fleet.Node
	hop
	offset int64
	// start tells the node, and fail ends its copy.
	start    func(order)
	fail     context.CancelCauseFunc
	patience time.Duration
}

// A Relay sends an archive to agents, through each other.
type Relay struct {
	ctx      context.Context
	archive  *Archive
	progress func(bytes int64)
	// stream is set if the archive is so small that each node gets it from the client.
	stream func() []byte

	mutex    sync.Mutex
	expected int
	waiting  []*asker
	quiet    *time.Timer
}

// NewRelay returns a relay for up to so many calls of Copy. When that many wait, their wave sets out at once.
func NewRelay(ctx context.Context, archive *Archive, nodes int, progress func(bytes int64)) *Relay {
	r := &Relay{ctx: ctx, archive: archive, progress: progress, expected: nodes}
	if archive.Size()+int64(len(archive.Entries))*entryBytes <= directBytes/int64(max(nodes, 1)) {
		r.stream = sync.OnceValue(func() []byte {
			var stream bytes.Buffer
			_ = archive.writeFrom(&stream, 0, filesAhead) // a buffer does not fail
			return stream.Bytes()
		})
	}
	r.quiet = time.AfterFunc(gatherTime, func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.setOut()
	})
	return r
}

// gather takes a node that asks, or nil for one that has finished or failed.
func (r *Relay) gather(next *asker) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if next == nil {
		r.expected--
	} else {
		r.waiting = append(r.waiting, next)
		r.quiet.Reset(gatherTime)
	}
	if len(r.waiting) >= r.expected {
		r.setOut()
	}
}

func (r *Relay) setOut() {
	if len(r.waiting) > 0 {
		go r.send(r.waiting)
		r.waiting = nil
	}
}

// Copy brings the archive into a folder on one node. Call it for all nodes at once.
func (r *Relay) Copy(ctx context.Context, node *fleet.Node, root string) (Totals, error) {
	defer r.gather(nil)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	session, err := fleet.Start(ctx, node, receiveService, root, nil)
	if err != nil {
		return Totals{}, err
	}
	offset, patience := int64(-1), firstPatience
	for {
		latest, err := session.Next()
		if err != nil {
			return Totals{}, err
		}
		r.progress(latest.Bytes)
		if latest.Done {
			return latest.Totals, session.Wait()
		} else if latest.Ticket == "" {
			continue
		}
		if latest.Offset == offset {
			patience *= 2
		}
		offset = latest.Offset
		next := &asker{
			node: node, hop: hop{node.Roster(), latest.Ticket}, offset: offset, fail: fail, patience: patience,
			start: func(o order) { _ = remote.Send(session.Stream, o) },
		}
		if patience <= longestPatience && r.stream == nil {
			r.gather(next)
		} else {
			go r.send([]*asker{next})
		}
	}
}

func (r *Relay) send(wave []*asker) {
	// The head is usually the client's own node, which it reaches without using its link.
	if head := slices.IndexFunc(wave, func(a *asker) bool { return a.node.Head }); head > 0 {
		wave[0], wave[head] = wave[head], wave[0]
	}
	first := wave[0]
	o, request := order{Start: first.offset, Patience: first.patience}, feed{Ticket: first.Ticket, Width: 2}
	for _, a := range wave[1:] {
		o = order{min(o.Start, a.offset), max(o.Patience, a.patience)}
		request.Onward = append(request.Onward, a.hop)
	}
	if o.Patience > longestPatience {
		o.Patience = 0
	}
	if len(wave) <= longestChain && r.archive.Size()-o.Start >= int64(len(wave))*chainBytesPerHop {
		request.Width = 1
	}
	for _, a := range wave {
		go a.start(o)
	}
	session, err := fleet.Start(r.ctx, first.node, feedService, request, nil)
	if err != nil {
		first.fail(fmt.Errorf("send the data: %w", err))
		return
	}
	// Whoever lacks something asks again.
	if r.stream != nil {
		_, _ = session.Out.Write(r.stream()[min(o.Start, int64(len(r.stream()))):])
	} else {
		_ = r.archive.writeFrom(session.Out, o.Start, filesAhead)
	}
	_ = session.CloseWrite()
}
