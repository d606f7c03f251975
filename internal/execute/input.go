package execute

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// trimBytes is how much stdin is read between looks at what every node has had.
const trimBytes = 4 << 20

// A broadcast gives each node all of one input, at its own pace. It reads only as far as the fastest node has
// asked, and keeps what the slowest still lacks on disk.
type broadcast struct {
	store *store
	fail  func(error)
	// sent has each node's offset.
	sent []atomic.Int64
	size atomic.Int64

	mutex   sync.Mutex
	source  io.Reader
	buffer  []byte
	trimmed int64
	end     error
}

func newBroadcast(source io.Reader, nodes int, fail func(error)) *broadcast {
	return &broadcast{store: newStore(), fail: fail, sent: make([]atomic.Int64, nodes), source: source, buffer: make([]byte, keptBytes)}
}

// copyTo reports whether the node got the whole input. Only then may it see the end: a command must not take a
// part for the whole.
func (b *broadcast) copyTo(node io.Writer, rank int) bool {
	for offset := int64(0); ; {
		if err := b.readPast(offset); err != nil {
			return errors.Is(err, io.EOF)
		}
		n, err := io.Copy(node, b.store.reader(extent{offset, min(b.size.Load()-offset, trimBytes)}))
		if err != nil || !b.sent[rank].CompareAndSwap(offset, offset+n) {
			return false
		}
		offset += n
	}
}

// leave says that a node needs no more.
func (b *broadcast) leave(rank int) { b.sent[rank].Store(math.MaxInt64) }

func (b *broadcast) readPast(offset int64) error {
	if b.size.Load() > offset {
		return nil
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for b.size.Load() <= offset {
		if b.end != nil {
			return b.end
		}
		b.read()
	}
	return nil
}

func (b *broadcast) read() {
	n, err := b.source.Read(b.buffer)
	if n > 0 {
		if _, failure := b.store.append(b.buffer[:n]); failure != nil {
			n, err = 0, failure
		}
	}
	size := b.size.Add(int64(n))
	if b.end = err; err != nil && !errors.Is(err, io.EOF) {
		b.fail(fmt.Errorf("read stdin: %w", err))
	}
	if size-b.trimmed >= trimBytes {
		offsets := []int64{size}
		for i := range b.sent {
			offsets = append(offsets, b.sent[i].Load())
		}
		b.store.free(extent{0, slices.Min(offsets)})
		b.trimmed = size
	}
}
