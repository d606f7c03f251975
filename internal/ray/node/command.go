package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/scratch"
)

// startArguments sets every port and every resource, even 0 GPUs: left to itself Ray takes the whole machine's.
func (n *node) startArguments(ports Ports, head netip.AddrPort) []string {
	quantities := n.resolved.Resources
	args := []string{
		"start", "--block", "--log-style=record", "--log-color=false",
		"--node-ip-address=" + n.Address.String(), "--node-name=" + n.Share.Name,
		"--object-spilling-directory=" + filepath.Join(n.lease.Path, spillLink),
		"--min-worker-port=0", "--max-worker-port=0",
		fmt.Sprint("--num-cpus=", quantities[resources.CPU]),
		fmt.Sprint("--num-gpus=", quantities[resources.GPU]),
		fmt.Sprint("--memory=", quantities[resources.Memory]),
		fmt.Sprint("--object-store-memory=", quantities[resources.ObjectStore]),
		"--resources=" + customResources(quantities),
		"--labels=" + labelList(n.resolved.Labels),
		fmt.Sprint("--node-manager-port=", ports.Of(nodeManager)),
		fmt.Sprint("--object-manager-port=", ports.Of(objectManager)),
		fmt.Sprint("--runtime-env-agent-port=", ports.Of(runtimeEnvAgent)),
		fmt.Sprint("--dashboard-agent-grpc-port=", ports.Of(dashboardAgentGRPC)),
		fmt.Sprint("--dashboard-agent-listen-port=", ports.Of(n.jobAgentPort())),
		fmt.Sprint("--metrics-export-port=", ports.Of(metricsExport)),
	}
	if !n.ray.atLeast(release{2, 52}) { // these two came later than the oldest releases that people still run
		args = slices.DeleteFunc(args, func(arg string) bool {
			return strings.HasPrefix(arg, "--object-spilling-directory=") || strings.HasPrefix(arg, "--labels=")
		})
	}
	if !n.Head {
		return slices.Concat(args, []string{"--address=" + head.String()}, n.RayArgs)
	}
	args = append(args, "--head", "--temp-dir="+filepath.Join(n.lease.Path, scratch.RayDir), "--dashboard-host=127.0.0.1",
		fmt.Sprint("--port=", ports.Of(GCS)),
		fmt.Sprint("--dashboard-port=", ports.Of(Dashboard)),
		fmt.Sprint("--ray-client-server-port=", ports.Of(Client)),
	)
	if n.NoDashboard {
		args = append(args, "--include-dashboard=false")
	}
	return slices.Concat(args, n.RayArgs, n.HeadRayArgs)
}

// closesJobAgent is for the releases whose job agent runs any user's code, token or not.
func (n *node) closesJobAgent() bool { return !n.ray.atLeast(release{2, 54}) && !n.InsecureNoAuth }

const closedJobAgent = "before 2.54 Ray's job agent ignores the token, so berth keeps it closed and 'ray job submit' does not work; " +
	"upgrade Ray, or pass --insecure-no-auth"

// jobAgentPort closes the agent by giving it the port that berth holds. It then runs on without its HTTP server.
func (n *node) jobAgentPort() Port {
	if n.closesJobAgent() {
		return lockPort
	}
	return dashboardAgentHTTP
}

// customResources leaves out those that have options of their own, or that Ray adds itself.
func customResources(all resources.Quantities) string {
	custom := maps.Clone(all)
	maps.DeleteFunc(custom, func(name string, _ int64) bool {
		return slices.Contains([]string{resources.CPU, resources.GPU, resources.Memory, resources.ObjectStore, resources.Head}, name)
	})
	encoded, _ := json.Marshal(custom)
	return string(encoded)
}

func labelList(labels resources.Labels) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// programEnv is for Ray's processes and the user's program alike.
func (n *node) programEnv() []string { return append(slices.Clone(n.env), n.lease.Variable()) }

func (n *node) tokenPath() string {
	if !n.ray.hasTokens() {
		return ""
	}
	return filepath.Join(n.lease.Path, scratch.TokenFile)
}

// daemonEnv adds what only Ray's own processes need. The user's values win over the first group.
func daemonEnv(programEnv []string, ports Ports) []string {
	return slices.Concat([]string{
		"RAY_USAGE_STATS_ENABLED=0",
		// Dozens of workers that import from a shared filesystem miss Ray's own deadlines.
		"RAY_worker_register_timeout_seconds=180",
		"RAY_agent_register_timeout_ms=180000",
		// A worker may start before the head listens. berth has its own deadline for that.
		"RAY_NUM_REDIS_GET_RETRIES=1000",
	}, programEnv, []string{
		// From 2.57 "ray start" drains its node for 30 s on SIGTERM. berth does that itself, in the time that it has.
		"RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0",
		fmt.Sprint("AUTOSCALER_METRIC_PORT=", ports.Of(autoscalerMetrics)),
		fmt.Sprint("DASHBOARD_METRIC_PORT=", ports.Of(dashboardMetrics)),
	})
}
