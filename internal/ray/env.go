package ray

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/resources"
)

// An EnvChange is what makes an environment fit for a cluster.
type EnvChange struct {
	Set   []string
	Unset []string
}

// Apply returns the changed environment.
func (c EnvChange) Apply(env []string) []string {
	return proc.Compact(append(proc.Unset(env, c.Unset...), c.Set...))
}

// Difference is the change that turns one environment into another.
func Difference(from, to []string) EnvChange {
	change := EnvChange{Set: slices.DeleteFunc(proc.Compact(to), func(variable string) bool { return slices.Contains(from, variable) })}
	for _, variable := range from {
		name, _, _ := strings.Cut(variable, "=")
		if _, kept := proc.LookupEnv(to, name); !kept {
			change.Unset = append(change.Unset, name)
		}
	}
	return change
}

// foreign lists the variables that would point Ray at another cluster, or are left from a task that ran in one.
var foreign = []string{
	"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS", "RAY_REDIS_ADDRESS",
	"RAY_OVERRIDE_DASHBOARD_URL",
	"RAY_GCS_SERVER_PORT", "RAY_JOB_ID", "RAY_RAYLET_PID", "RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_OVERRIDE_NODE_ID_FOR_TESTING",
	"RAY_grpc_enable_http_proxy", resources.ResourcesVariable, resources.LabelsVariable,
}

// Access is the change with which Ray's processes and commands use this cluster and no other. An empty tokenPath
// means no token.
func Access(env []string, address netip.AddrPort, tokenPath string, hosts []string) EnvChange {
	change := EnvChange{Unset: foreign, Set: []string{"RAY_ADDRESS=" + address.String(), "RAY_AUTH_MODE=disabled"}}
	if tokenPath != "" {
		change.Set = append(change.Set[:1], "RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH="+tokenPath)
	}
	// Ray's workers already run in the program's environment. Its uv hook would upload the folder and build another.
	if _, set := proc.LookupEnv(env, "RAY_ENABLE_UV_RUN_RUNTIME_ENV"); !set {
		change.Set = append(change.Set, "RAY_ENABLE_UV_RUN_RUNTIME_ENV=0")
	}
	if slices.ContainsFunc(env, isProxy) {
		exempt := proc.Getenv(env, "no_proxy") + "," + proc.Getenv(env, "NO_PROXY") + ",localhost,127.0.0.1," + strings.Join(hosts, ",")
		list := strings.Split(exempt, ",")
		slices.Sort(list)
		exempt = strings.Trim(strings.Join(slices.Compact(list), ","), ",")
		if slices.Contains(list, "*") { // it means "all" only when it stands alone
			exempt = "*"
		}
		change.Set = append(change.Set, "no_proxy="+exempt, "NO_PROXY="+exempt)
	}
	return change
}

func isProxy(variable string) bool {
	name, _, _ := strings.Cut(strings.ToLower(variable), "=")
	return strings.HasSuffix(name, "_proxy") && name != "no_proxy"
}

// Hosts lists the names and addresses of a cluster's nodes.
func (c Cluster) Hosts() []string {
	var hosts []string
	for _, member := range c.Nodes {
		if hosts = append(hosts, member.Node); member.Address.IsValid() {
			hosts = append(hosts, member.Address.String())
		}
	}
	return hosts
}
