package remote

import (
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// The services that every agent has.
const (
	// Exec runs a command on the session's raw stdin, stdout and stderr, and exits with its code.
	Exec Service[Command, None] = "berth-exec"
	// Lead makes an agent the head. It publishes the roster, and keeps the other agents alive while it lives.
	Lead Service[Publication, None] = "berth-lead"
	// Address is the node's address on an interface or subnet. If it has none, the exit code is that of bad usage.
	Address Service[string, netip.Addr] = "berth-address"
	// Stand keeps an agent alive with no session (true), or stops doing so (false).
	Stand Service[bool, None] = "berth-stand"
)

// SFTP is the subsystem of that name, which agents have too. It takes no request.
const SFTP = "sftp"

// EndRequest is the session request that ends a call's context.
const EndRequest = "berth-end"

// LeaveRequest makes a connection give up its hold on the agent. By the reply, a head that nothing else holds has
// withdrawn its roster.
const LeaveRequest = "berth-leave"

// A Caller is the environment and folder of the user's command.
type Caller struct {
	Env []string
	Dir string
}

// ThisCaller describes this process.
func ThisCaller() (Caller, error) {
	dir, err := os.Getwd()
	return Caller{os.Environ(), dir}, err
}

// A Command is a program to run on a node.
type Command struct {
	Caller
	Argv []string
	// Variables are set last, so that nothing about the node changes them.
	Variables []string
	// Terminal, if set, runs it on a pseudo-terminal of this size.
	Terminal *WindowSize
}

// A WindowSize is also the start of the payload of SSH's "window-change" request.
type WindowSize struct{ Columns, Rows uint32 }

// Greeting is the JSON line that agents read from their step's stdin. That travels in the clear, so it has no secret.
type Greeting struct {
	ClientKey []byte `json:"client_key"`
}

// HelloPrefix tells an agent's [Hello] from what a site's prolog prints.
const HelloPrefix = "berth-agent-hello "

// Hello is the JSON line that an agent prints once it listens.
type Hello struct {
	Node    string `json:"node"`
	Group   int    `json:"group"`
	Version string `json:"version"`
	Endpoint
}

// An Endpoint is where an agent listens, and the key that it must show there.
type Endpoint struct {
	Address netip.AddrPort `json:"address"`
	HostKey []byte         `json:"host_key"`
}

// A Member is a job's share of a node, with its agent.
type Member struct {
	scheduler.Node
	Endpoint
	// Failure says why the node has no agent.
	Failure string `json:"failure,omitempty"`
}

// A Roster is all that it takes to use one job's agents. It is a secret.
type Roster struct {
	Version string        `json:"version"`
	Run     scheduler.Run `json:"run"`
	// Log is the file that holds the job's output, if it has one.
	Log string `json:"log,omitempty"`
	// Key is the seed of the Ed25519 key that the agents accept.
	Key []byte `json:"key"`
	// Members begins with the head.
	Members   []Member  `json:"members"`
	Launchers Launchers `json:"launchers"`
}

// Launchers are the processes through which agents were started, and which end with them.
type Launchers struct {
	Node string `json:"node"`
	PIDs []int  `json:"pids"`
}

// A Publication is a roster and its place in the state folder.
type Publication struct {
	Roster Roster
	Folder state.Jobs
	// Generation is one more than that of the dead roster which this one replaces.
	Generation int
}

// KeepAlive makes the kernel notice within a minute that a peer's machine is gone.
var KeepAlive = net.KeepAliveConfig{Enable: true, Idle: 20 * time.Second, Interval: 10 * time.Second, Count: 4}
