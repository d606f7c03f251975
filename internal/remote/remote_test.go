package remote

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
)

func TestRawBytesBetweenValues(t *testing.T) {
	var wire bytes.Buffer
	sender := NewStream(nil, &wire)
	err := Send(sender, Command{Argv: []string{"\xff"}})
	wire.WriteString("raw\n")
	if err := errors.Join(err, Send(sender, 7)); err != nil {
		t.Fatal(err)
	}
	receiver := NewStream(&wire, nil)
	command, _ := Receive[Command](receiver)
	raw, _ := receiver.In.ReadString('\n')
	number, _ := Receive[int](receiver)
	if _, end := Receive[int](receiver); command.Argv[0] != "\xff" || raw != "raw\n" || number != 7 || !errors.Is(end, io.EOF) {
		t.Errorf("got %v, %q, %d, %v", command, raw, number, end)
	}
}

type wire struct{ bytes.Buffer }

func (*wire) Close() error { return nil }

func FuzzLines(f *testing.F) {
	f.Add(bytes.Repeat([]byte("\x00\n\xff"), 1000), "a prolog's line\nand an open one")
	f.Fuzz(func(t *testing.T, data []byte, noise string) {
		var lines wire
		if _, err := (lineWriter{&lines}).Write(data); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(lines.String()) {
			if len(line) > 1000 {
				t.Fatalf("a line has %d bytes", len(line))
			}
		}
		got, err := io.ReadAll(&lineReader{lines: bufio.NewScanner(strings.NewReader(noise + lines.String()))})
		if len(noise) < 1000 && !strings.Contains(noise, linePrefix) && (err != nil || !bytes.Equal(got, data)) {
			t.Errorf("%q came back as %q, %v", data, got, err)
		}
	})
}

func TestSignalNames(t *testing.T) {
	if SignalName(syscall.SIGUSR1) != "USR1" || ParseSignal("sigterm") != syscall.SIGTERM || ParseSignal("none") != 0 {
		t.Error("a signal is misnamed")
	}
}
