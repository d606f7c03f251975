// Package node runs Ray on one node, inside that node's agent, at the supervisor's orders.
package node

import (
	"context"
	"net/netip"
	"time"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/joblog"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/stage"
	"github.com/berth-hpc/berth/scheduler"
)

// A node's services.
const (
	// Serve prepares the node, sends Prepared, and then follows [Order] values until the session ends.
	Serve remote.Service[Assignment, Event] = "berth-ray-node"
	// Resolve tells what the node would offer.
	Resolve remote.Service[Part, resources.Resolved] = "berth-ray-resolve"
	// Check sends a report, then takes a list of [Peer] values to dial and sends a second.
	Check remote.Service[Inspection, Report] = "berth-ray-check"
)

// Routes are the agent's side of those.
func Routes() []agent.Route {
	return []agent.Route{agent.Handle(Serve, serve), agent.Answer(Resolve, resolve), agent.Handle(Check, check)}
}

// A Part is what one node is to be in a cluster.
type Part struct {
	remote.Caller
	Given ray.Given
	Run   scheduler.Run
	Share scheduler.Node
	// Address is the agent's, which other nodes are known to reach.
	Address netip.Addr
	Head    bool
}

// PartOf waits for the node's agent, and returns the part that a wish gives it.
func PartOf(ctx context.Context, target *fleet.Node, wish ray.Wish, head bool) (Part, error) {
	endpoint, err := target.Endpoint(ctx)
	return Part{wish.Caller, wish.Given, target.Run, target.Node, endpoint.Address.Addr(), head}, err
}

// An Assignment is a part in a cluster that is being started.
type Assignment struct {
	Part
	// Argv is the user's program.
	Argv      []string
	JobLog    joblog.File
	ClusterID string
	Token     string
	// Instance suggests a block of ports.
	Instance int
	// Lent nodes leave the cluster when their own job gets SIGTERM.
	Lent bool
	// Grace is the time that such a node then has.
	Grace time.Duration
	// Peers serve --stage-env.
	Peers stage.Peers
}

// An Order starts Ray, in place of any that runs, or else stops it.
type Order struct {
	// Attempt comes back in the events that this start leads to.
	Attempt int
	// Head is not set for the head itself.
	Head  netip.AddrPort
	Hosts []string

	Stop bool
	// Succeeded says that the program's files are where it meant them to be.
	Succeeded bool
}

// An Event is news from a node. One field besides Attempt is set.
type Event struct {
	Attempt  int
	Prepared *Prepared
	// Launched comes from the head, when workers may start.
	Launched *Launched
	// Joined lists the processes without which the node is dead.
	Joined []int
	Died   *Death
	// Left is the last event of a lent node whose job is ending.
	Left   bool
	Notice string
}

// Prepared says that nothing known stands in the way of starting Ray.
type Prepared struct {
	Resolved resources.Resolved
	Address  netip.Addr
	Version  string
}

// Launched tells how to reach a head.
type Launched struct {
	Ports Ports
	// ProgramEnv is what --setup and the node have made of the environment.
	ProgramEnv   ray.EnvChange
	DashboardEnv []string
	// TokenPath is on the head. It is empty if this Ray has no tokens.
	TokenPath string
	Staged    stage.Copy
}

// A Death is the end of Ray on a node, other than by order.
type Death struct {
	// Description has the cause, the lines of Ray's logs that show it, and a hint.
	Description string
	Transient   bool
}
