package agent

import (
	"context"
	"crypto/ed25519"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// listening returns an agent that the test holds, and a roster for it.
func listening(t *testing.T, routes ...Route) (*Agent, remote.Roster) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewPublicKey(public)
	a := New(scheduler.Local{}, routes...)
	a.setStanding(true)
	endpoint, err := a.listen(key.Marshal())
	if err != nil {
		t.Fatal(err)
	}
	return a, remote.Roster{Key: private.Seed(), Members: []remote.Member{{Endpoint: endpoint}}}
}

func nodeOf(t *testing.T, roster remote.Roster) *fleet.Node {
	t.Helper()
	f := fleet.FromRosters(scheduler.Local{}, roster)
	t.Cleanup(f.Close)
	return f.Nodes[0]
}

func TestStrangersCannotStarveTheOwner(t *testing.T) {
	_, roster := listening(t)
	early := nodeOf(t, roster)
	client, err := early.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var strangers []net.Conn
	for i := range 2 * maxStrangers {
		conn, err := early.DialAgent(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, []string{"", "SSH-2.0-idle\r\n", "SSH-2.0-junk\r\n\xff\xff\xff\xff\xff", ""}[i%4])
		strangers = append(strangers, conn)
	}
	if got, err := fleet.Output(t.Context(), nodeOf(t, roster), "echo served"); got != "served\n" {
		t.Errorf("a new client got %q, %v", got, err)
	}
	if _, _, err := client.SendRequest("keepalive", true, nil); err != nil {
		t.Errorf("an earlier client was pushed out: %v", err)
	}
	_ = strangers[0].SetDeadline(time.Now().Add(handshakeTime / 2))
	if _, err := io.ReadAll(strangers[0]); err != nil {
		t.Errorf("the oldest stranger was kept: %v", err)
	}
}

func TestBothKeysAreChecked(t *testing.T) {
	_, roster := listening(t)
	_, other := listening(t)
	if _, err := nodeOf(t, remote.Roster{Key: other.Key, Members: roster.Members}).Connect(t.Context()); err == nil {
		t.Error("another job's key was accepted")
	}
	roster.Members[0].HostKey = other.Members[0].HostKey
	if _, err := nodeOf(t, roster).Connect(t.Context()); err == nil {
		t.Error("another host key was accepted")
	}
}

func TestFailureKeepsItsCodeAndHint(t *testing.T) {
	const service remote.Service[string, string] = "refuse"
	_, roster := listening(t, Answer(service, func(_ *Call, what string) (string, error) {
		return "", exit.Hint(exit.Usage.Errorf("no %s", what), "try tea")
	}))
	node := nodeOf(t, roster)
	if _, err := fleet.Call(t.Context(), node, service, "coffee"); exit.CodeOf(err, 0) != exit.Usage || exit.Describe(err) != "no coffee\nhint: try tea" {
		t.Errorf("got %v", err)
	}
	if _, err := fleet.Call(t.Context(), node, service+"d", ""); err == nil || !strings.Contains(err.Error(), `no service "refused"`) {
		t.Errorf("an unknown service gave %v", err)
	}
}

func TestBackgroundChildDoesNotHoldTheSession(t *testing.T) {
	_, roster := listening(t)
	node := nodeOf(t, roster)
	pid, err := fleet.Output(t.Context(), node, "sleep 600 & echo $!")
	if _, killErr := fleet.Output(t.Context(), node, "kill "+pid); err != nil || killErr != nil {
		t.Errorf("got %v, and then %v", err, killErr)
	}
}

func TestACancelledCallSparesTheConnection(t *testing.T) {
	_, roster := listening(t)
	node := nodeOf(t, roster)
	client, err := node.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for delay := range 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(delay)*time.Microsecond)
		_, _ = fleet.Call(ctx, node, remote.Address, "lo")
		cancel()
	}
	if _, _, err := client.SendRequest("keepalive", true, nil); err != nil {
		t.Errorf("the connection has ended: %v", err)
	}
}

func TestAnEndlessAnswerIsRefused(t *testing.T) {
	_, roster := listening(t)
	if _, err := fleet.Output(t.Context(), nodeOf(t, roster), "head -c 1000000 /dev/zero"); err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Errorf("got %v", err)
	}
}

func TestAgentLivesWhileHeld(t *testing.T) {
	a, roster := listening(t)
	f := fleet.FromRosters(scheduler.Local{}, roster)
	for range 2 {
		if _, err := fleet.Call(t.Context(), f.Nodes[0], remote.Stand, false); err != nil {
			t.Fatalf("the connection did not hold the agent: %v", err)
		}
	}
	f.Close()
	<-a.idle
	if _, err := nodeOf(t, roster).Connect(t.Context()); err == nil {
		t.Error("an agent that is ending took a client")
	}
}

func TestOneEventIsOneSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := New(scheduler.Local{}).newCall(t.Context(), nil, nil, nil)
		for i, step := range []struct {
			after  time.Duration
			source signalSource
			total  int
		}{{0, fromScheduler, 1}, {0, fromScheduler, 1}, {0, fromClient, 1}, {echoTime, fromClient, 2}, {0, fromClient, 3}} {
			time.Sleep(step.after)
			if call.deliver(syscall.SIGTERM, step.source); len(call.Signals) != step.total {
				t.Errorf("after step %d there are %d signals", i, len(call.Signals))
			}
		}
	})
}
