package node

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestADrainNamesItsOwnRayletAndWaitsForIt(t *testing.T) {
	dir := folderWith(t, map[string]string{"ray": "#!/bin/sh\necho $RAY_AUTH_MODE $* >call"})
	raylet := exec.CommandContext(t.Context(), "sh", "-c", "echo; until [ -s call ]; do sleep 0.01; done; sleep 0.2", "--node_id=abc")
	raylet.Dir = dir
	running, _ := raylet.StdoutPipe()
	if err := raylet.Start(); err != nil {
		t.Fatal(err)
	}
	defer raylet.Wait() //nolint:errcheck // it only reaps
	_, _ = running.Read(make([]byte, 1))
	head, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer head.Close()

	n := node{ray: installation{argv: []string{dir + "/ray"}}}
	n.Dir, n.Run.Job, n.Share.Name = dir, "7", "n02"
	d := &daemon{raylet: raylet.Process.Pid, head: head.Addr().(*net.TCPAddr).AddrPort(), env: []string{"RAY_AUTH_MODE=token"}}
	n.drain(t.Context(), d, time.Hour+time.Millisecond)
	want := fmt.Sprintf("token drain-node --address=%s --node-id=abc --reason=DRAIN_NODE_REASON_PREEMPTION "+
		"--reason-message=job 7 is taking n02 back --deadline-remaining-seconds=3600", d.head)
	if call, _ := os.ReadFile(dir + "/call"); strings.TrimSpace(string(call)) != want || Lives(d.raylet) {
		t.Errorf("called %q, want %q; the raylet lives: %v", call, want, Lives(d.raylet))
		_ = raylet.Process.Kill()
	}
}
