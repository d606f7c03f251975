package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
)

// This is the nodes' half of a relayed push; waves.go has the client's.

const (
	// receiveService is the client's own line to each node. The node sends reports, and the client orders.
	receiveService remote.Service[string, report] = "berth-receive"
	// feedService brings a node the stream, from the client or from the node before it.
	feedService remote.Service[feed, remote.None] = "berth-feed"
)

// A report is one of three things: a request for data, the end, or else just progress.
type report struct {
	// Ticket asks for the stream from Offset on, in a feed that shows this ticket.
	Ticket string
	Offset int64
	Done   bool
	Totals Totals
	// Bytes is how much content has come since the last report.
	Bytes int64
}

// An order tells a node that its wave has set out.
type order struct {
	// Start is the offset at which the wave begins.
	Start int64
	// Patience is how long the node waits for more before it asks again. Zero is for ever.
	Patience time.Duration
}

// A feed names the node that it is for, and the nodes to pass it on to, through Width of them.
type feed struct {
	Ticket string
	Onward []hop
	Width  int
}

type hop struct {
	Roster remote.Roster
	Ticket string
}

// Routes are the agent's services for copying.
func Routes() []agent.Route {
	return []agent.Route{
		agent.Handle(receiveService, receive), agent.Handle(feedService, relay),
		agent.Answer(isFolderService, isFolder), agent.Handle(packService, pack),
	}
}

const reportInterval = 200 * time.Millisecond

func receive(call *agent.Call, root string) error {
	// SSH makes garbage of every packet, and with an agent's small heap a fifth of the time would go to collecting
	// it. Making the ballast takes longer than a small copy does.
	const ballastFrom, ballastBytes = 1 << 20, 16 << 20
	var ballast []byte
	defer runtime.KeepAlive(&ballast)
	in := &inflow{call: call}
	var unreported int64
	reported := time.Now()
	u := unpacker{to: disk{}, root: root, trusted: true, progress: func(bytes int64) {
		if ballast == nil && in.offset > ballastFrom {
			ballast = make([]byte, ballastBytes)
		}
		if unreported += bytes; time.Since(reported) > reportInterval {
			_ = remote.Send(call.Stream, report{Bytes: unreported})
			unreported, reported = 0, time.Now()
		}
	}}
	totals, err := u.unpack(call, in)
	if err != nil {
		in.leave()
		return err
	}
	// The nodes after this one may not have read the end yet.
	time.AfterFunc(longestPatience, in.leave)
	return remote.Send(call.Stream, report{Done: true, Totals: totals, Bytes: unreported})
}

// A seat is a node's place in one wave. Its context ends when the node leaves the wave.
type seat struct {
	ctx    context.Context
	leave  context.CancelFunc
	chunks chan *chunk
	order
}

type chunk struct {
	buffer [chunkSize]byte
	data   []byte
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// seats holds, by ticket, the seats whose feed has not come yet.
var seats sync.Map

// An inflow is the stream as one node gets it, in one piece however many waves bring it.
type inflow struct {
	call   *agent.Call
	offset int64
	seat   *seat
	chunk  *chunk
}

func (f *inflow) Read(buffer []byte) (int, error) {
	for f.chunk == nil {
		if f.seat == nil {
			if err := f.ask(); err != nil {
				return 0, err
			}
		}
		f.await()
	}
	n := copy(buffer, f.chunk.data)
	f.offset += int64(n)
	if f.chunk.data = f.chunk.data[n:]; len(f.chunk.data) == 0 {
		chunks.Put(f.chunk)
		f.chunk = nil
	}
	return n, nil
}

func (f *inflow) ask() error {
	const backlog = 4
	ticket := rand.Text()
	f.seat = &seat{chunks: make(chan *chunk, backlog)}
	f.seat.ctx, f.seat.leave = context.WithCancel(context.Background())
	seats.Store(ticket, f.seat)
	context.AfterFunc(f.seat.ctx, func() { seats.Delete(ticket) })
	err := remote.Send(f.call.Stream, report{Ticket: ticket, Offset: f.offset})
	if err == nil {
		f.seat.order, err = remote.Receive[order](f.call.Stream)
	}
	return cutShort(err)
}

// await takes the wave's next chunk, less what the node already has, or leaves a wave that has ended or stalled.
func (f *inflow) await() {
	var stalled <-chan time.Time
	if f.seat.Patience > 0 {
		stalled = time.After(f.seat.Patience)
	}
	select {
	case next := <-f.seat.chunks:
		if next == nil {
			break
		}
		known := f.offset - f.seat.Start
		if f.seat.Start += int64(len(next.data)); known < int64(len(next.data)) {
			f.chunk, next.data = next, next.data[known:]
		}
		return
	case <-stalled:
	case <-f.call.Done():
	}
	f.leave()
}

func (f *inflow) leave() {
	if f.seat != nil {
		f.seat.leave()
		f.seat = nil
	}
}

// relay passes each chunk on before it hands it to this node, so that all nodes receive at the same time.
func relay(call *agent.Call, request feed) error {
	found, ok := seats.LoadAndDelete(request.Ticket)
	if !ok {
		return errors.New("this node has left the wave")
	}
	s := found.(*seat)
	var onward []*fleet.Session[remote.None]
	for branch := range slices.Chunk(request.Onward, max(1, (len(request.Onward)+request.Width-1)/request.Width)) {
		peer := fleet.FromRosters(call.Agent.Scheduler, branch[0].Roster)
		defer peer.Close()
		// A branch that gets nothing asks the client again.
		if session, err := fleet.Start(s.ctx, peer.Nodes[0], feedService, feed{branch[0].Ticket, branch[1:], request.Width}, nil); err == nil {
			onward = append(onward, session)
		}
	}
	s.pass(call.In, onward)
	for _, session := range onward {
		_ = session.CloseWrite()
	}
	for _, session := range onward {
		_ = session.Wait()
	}
	return nil
}

func (s *seat) pass(in io.Reader, onward []*fleet.Session[remote.None]) {
	defer close(s.chunks)
	for {
		next := chunks.Get().(*chunk)
		n, _ := io.ReadFull(in, next.buffer[:]) // whole chunks wake the next in line less often
		if n == 0 {
			return
		}
		next.data = next.buffer[:n]
		for _, session := range onward {
			_, _ = session.Out.Write(next.data) // once a session has failed, so does every later write
		}
		select {
		case s.chunks <- next:
		case <-s.ctx.Done():
			return
		}
	}
}
