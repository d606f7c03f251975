package ray

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/berth-hpc/berth/internal/dump"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/scheduler"
)

// The supervisor's services. Each writes its progress to stderr.
const (
	// Run runs a program on the cluster, and starts that first if need be. It replies once, just before the
	// program starts; after that the session's streams are the program's.
	Run remote.Service[RunRequest, Started] = "berth-ray-run"
	// Start starts a cluster that stands until Stop.
	Start remote.Service[Wish, remote.None]        = "berth-ray-start"
	Stop  remote.Service[remote.None, remote.None] = "berth-ray-stop"
	// Describe replies once the cluster is up.
	Describe remote.Service[remote.None, Cluster] = "berth-ray-describe"
	// Watch ends when the cluster does.
	Watch remote.Service[remote.None, remote.None] = "berth-ray-watch"
	// Lend adds another job's nodes for as long as the session lasts.
	Lend remote.Service[Loan, remote.None] = "berth-ray-lend"
)

// NotRunning is the code of a call that needs a cluster when there is none. Users never see it.
const NotRunning exit.Code = 69

// A Wish is a command's idea of the cluster.
type Wish struct {
	remote.Caller
	Given Given
	// Argv is the user's program, if there is one. Ray runs on that program's Python.
	Argv []string
	// Registry is the folder in which the head is recorded.
	Registry string
}

// A RunRequest is one "berth-ray run".
type RunRequest struct {
	Wish
	// Streams names the socket on which the client offers its own stdin, stdout and stderr.
	Streams  string
	Terminal *remote.WindowSize
	// CheckpointSignal, if set, is what the program gets in place of a warning or of SIGTERM.
	CheckpointSignal syscall.Signal
	// MaxRequeues is 0 unless the job is to be requeued after a warning.
	MaxRequeues int
	// Record is the file for a recording of the job's use, if one is wanted.
	Record string
	Dump   dump.When
}

// Started comes just before the program does.
type Started struct {
	// Streaming says that the client's own files could not be taken, so that the session carries the program's streams.
	Streaming bool
}

// A Loan is another job's nodes. Its reply says that the supervisor knows them, and has started any Ray on them.
type Loan struct {
	Roster remote.Roster
	// Caller and Given replace the cluster's on these nodes, where they are set.
	Caller remote.Caller
	Given  Given
	// Standing lends the nodes to every cluster that the head starts, and not just to the one that runs.
	Standing bool
}

// A Cluster describes a running cluster.
type Cluster struct {
	Job     scheduler.JobID `json:"job"`
	Version string          `json:"ray_version"`
	Address netip.AddrPort  `json:"address"`
	// ClientAddress is for ray://.
	ClientAddress netip.AddrPort `json:"client_address"`
	// DashboardPort is on the head's loopback. It is 0 without a dashboard.
	DashboardPort uint16    `json:"dashboard_port"`
	Since         time.Time `json:"since"`
	Standing      bool      `json:"standing"`
	Programs      int       `json:"programs"`
	Nodes         []Member  `json:"nodes"`

	Token string `json:"-"`
	// TokenPath is in the state folder. It is empty if the cluster has no token.
	TokenPath string `json:"-"`
}

// A Member is one node of a cluster.
type Member struct {
	Node      string               `json:"node"`
	Job       scheduler.JobID      `json:"job"`
	Head      bool                 `json:"head"`
	Address   netip.Addr           `json:"address"`
	State     State                `json:"state"`
	Restarts  int                  `json:"restarts"`
	Resources resources.Quantities `json:"resources"`
}

// A State is how Ray fares on a node.
type State string

// The states.
const (
	Starting State = "starting"
	Up       State = "up"
	Gone     State = "gone"
)
