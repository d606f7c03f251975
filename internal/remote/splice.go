package remote

import (
	"io"
	"sync"
)

// A Duplex is a connection whose two directions end separately.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Splice copies both ways until both have ended, and closes both.
func Splice(a, b Duplex) {
	var copying sync.WaitGroup
	for _, pair := range [][2]Duplex{{a, b}, {b, a}} {
		copying.Go(func() {
			if _, err := io.Copy(pair[0], pair[1]); err != nil {
				a.Close()
				b.Close()
			}
			_ = pair[0].CloseWrite()
		})
	}
	copying.Wait()
	a.Close()
	b.Close()
}
