package client

import (
	"bytes"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/berth-hpc/berth/internal/remote"
)

// A screen is the user's terminal, if all three standard streams are on one. It is also stderr.
type screen struct {
	interactive bool
	cooked      atomic.Pointer[term.State]
}

func openScreen() *screen {
	// Changing the mode from the background would stop this process.
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	return &screen{interactive: err == nil && foreground == unix.Getpgrp() && term.IsTerminal(unix.Stdout) && term.IsTerminal(unix.Stderr)}
}

func (s *screen) size() *remote.WindowSize {
	columns, rows, err := term.GetSize(unix.Stdout)
	if !s.interactive || err != nil {
		return nil
	}
	return &remote.WindowSize{Columns: uint32(columns), Rows: uint32(rows)}
}

// makeRaw leaves echo, line editing and Ctrl-C to the program's own terminal.
func (s *screen) makeRaw() {
	if s.interactive {
		cooked, _ := term.MakeRaw(unix.Stdin)
		s.cooked.Store(cooked)
	}
}

func (s *screen) restore() {
	if cooked := s.cooked.Swap(nil); cooked != nil {
		_ = term.Restore(unix.Stdin, cooked)
	}
}

func (s *screen) Write(text []byte) (int, error) {
	if s.cooked.Load() == nil {
		return os.Stderr.Write(text)
	}
	_, err := os.Stderr.Write(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
	return len(text), err
}
