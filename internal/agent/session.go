package agent

import (
	"context"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/remote"
)

func (a *Agent) session(offered ssh.NewChannel) {
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	call := a.newCall(ctx, channel, channel, channel.Stderr())
	started := false
	var login login
	for request := range requests {
		var serve func(*Call) error
		ok := false
		switch request.Type {
		case "subsystem":
			var payload struct{ Name string }
			if ssh.Unmarshal(request.Payload, &payload) == nil {
				serve = a.route(payload.Name)
			}
		case "exec", "shell":
			var payload struct{ Command string }
			if request.Type == "shell" || ssh.Unmarshal(request.Payload, &payload) == nil {
				serve = a.uses.counting(request.Type, login.command(payload.Command))
			}
		case "env":
			ok = login.setVariable(request.Payload)
		case "pty-req":
			ok = login.setTerminal(request.Payload)
		case remote.EndRequest:
			hangUp()
		case "signal":
			var payload struct{ Name string }
			if ok = ssh.Unmarshal(request.Payload, &payload) == nil && remote.ParseSignal(payload.Name) != 0; ok {
				call.deliver(remote.ParseSignal(payload.Name), fromClient)
			}
		case "window-change":
			var payload struct{ Columns, Rows, Width, Height uint32 }
			if ok = ssh.Unmarshal(request.Payload, &payload) == nil; ok && len(call.Resizes) < cap(call.Resizes) {
				call.Resizes <- remote.WindowSize{Columns: payload.Columns, Rows: payload.Rows}
			}
		}
		if serve == nil || started {
			_ = request.Reply(ok, nil)
			continue
		}
		started = true
		// The call's own hold lets it clean up after its client is gone.
		release, _ := a.Hold()
		_ = request.Reply(true, nil)
		go func() {
			code := a.run(call, serve)
			release() // a client that is still there holds the agent by its connection
			_ = channel.CloseWrite()
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(code)}))
			channel.Close()
		}()
	}
}
