package collect

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/dump/findings"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/scheduler"
)

// Route serves [Service].
func Route() agent.Route {
	return agent.Handle(Service, func(call *agent.Call, request Request) error {
		env := os.Environ()
		if len(request.Caller.Env) > 0 {
			env = call.Env(request.Caller)
		}
		request.InJob = request.InJob || call.Agent.Scheduler != (scheduler.Local{})
		unanswered := false
		answer := func() (err error) {
			if unanswered {
				_, err = call.In.ReadByte()
			}
			return err
		}
		err := run(call, request, env, func(message Message) error {
			if err := answer(); err != nil {
				return err
			}
			unanswered = true
			return remote.Send(call.Stream, message)
		})
		return errors.Join(err, answer())
	})
}

// A collector makes one node's messages.
type collector struct {
	*node
	out     func(Message) error
	packer  *archive.Packer
	scanner findings.Scanner
	facts   []findings.Finding
	notes   []Note
	window  []byte
	// root keeps links from leading out of the session.
	root *os.Root
}

// run collects this node's files. Out must not keep a message's data.
func run(ctx context.Context, request Request, env []string, out func(Message) error) error {
	c := &collector{node: survey(request, env), out: out}
	c.packer = archive.NewPacker(request.Folder, request.Nodes, func(chunk archive.Chunk) error { return c.send(Message{Chunk: chunk}) })
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	reports := c.startReports(ctx)
	logs, err := c.plan()
	if err != nil {
		return err
	}
	if c.root != nil {
		defer c.root.Close()
	}
	planned := slices.Clone(reports.waiting)
	for _, log := range logs {
		planned = append(planned, log.name)
	}
	if err := c.send(Message{Session: c.secrets.Text(c.session), Planned: planned}); err != nil {
		return err
	}
	for _, log := range logs {
		if err := errors.Join(c.addReports(reports.ready()), c.addLog(log)); err != nil {
			return err
		}
	}
	// Nothing that is ready waits for a slow report.
	for more := true; more; more = len(reports.waiting) > 0 {
		if err := errors.Join(c.packer.Flush(), c.addReports(reports.next(ctx))); err != nil {
			return err
		}
	}
	if err := c.packer.Flush(); err != nil {
		return err
	}
	return errors.Join(c.send(Message{Findings: c.findings()}), c.sessionFailure)
}

func (c *collector) findings() []findings.Finding { return append(c.scanner.Findings(), c.facts...) }

// send adds the notes so far, and the findings with each piece, because any message may be the last that arrives.
func (c *collector) send(message Message) error {
	message.Notes, c.notes = c.notes, nil
	if len(message.Files) > 0 {
		message.Findings = c.findings()
	}
	return c.out(message)
}

func (c *collector) note(name string, status Status, reason string) {
	c.notes = append(c.notes, Note{name, status, c.secrets.Text(reason)})
}

func (c *collector) fail(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	c.note(name, Failed, err.Error())
}
