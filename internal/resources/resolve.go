package resources

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/scheduler"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// A Place is a node's part in a job and in its Ray cluster.
type Place struct {
	Run       scheduler.Run
	Share     scheduler.Node
	Address   netip.Addr
	Head      bool
	Dashboard bool
}

// Resolved is what ray.nodes() will report for a node, and why.
type Resolved struct {
	Node      string     `json:"node"`
	Resources Quantities `json:"resources"`
	Labels    Labels     `json:"labels"`
	// Sources says where each resource and label came from. It also has the resources that are 0, which Ray omits.
	Sources  map[string]string `json:"sources"`
	Warnings []string          `json:"warnings,omitempty"`
}

const fromFlag = "a flag or setting"

// Resolve applies Ray's order: its override variables, then flags, then what the job has on this machine.
func Resolve(place Place, machine Machine, flags Overrides, env []string) (Resolved, error) {
	forced, err := FromEnv(func(name string) string { return proc.Getenv(env, name) })
	if err != nil {
		return Resolved{}, exit.Usage.Wrap(err)
	}
	r := &Resolved{Node: place.Share.Name, Resources: Quantities{}, Labels: Labels{}, Sources: map[string]string{}}
	layer(r, r.Resources, flags.Quantities, fromFlag)
	layer(r, r.Resources, forced.Quantities, ResourcesVariable)
	cpus := machine.cpus(place.Share)
	r.fill(CPU, cpus.amount, cpus.source)
	if err := r.addAccelerators(place, machine, env); err != nil {
		return Resolved{}, err
	}
	if err := r.addMemory(place, machine); err != nil {
		return Resolved{}, err
	}
	r.fill("node:"+place.Address.String(), 1, "Ray")
	if place.Head {
		r.fill(Head, 1, "Ray")
	}
	maps.DeleteFunc(r.Resources, func(_ string, amount int64) bool { return amount == 0 })

	r.addLabels(place, env)
	layer(r, r.Labels, flags.Labels, fromFlag)
	layer(r, r.Labels, forced.Labels, LabelsVariable)
	return *r, nil
}

// Detected reports whether the user left a resource to berth.
func (r *Resolved) Detected(name string) bool {
	return r.Sources[name] != fromFlag && r.Sources[name] != ResourcesVariable
}

// layer puts values over those before it, and warns where that changes one.
func layer[V comparable](r *Resolved, values, over map[string]V, source string) {
	for _, name := range slices.Sorted(maps.Keys(over)) {
		if old, ok := values[name]; ok && old != over[name] || !ok && source != fromFlag {
			r.warnf("%s sets %s to %v, over %s", source, name, over[name], cmp.Or(r.Sources[name], "what berth detects"))
		}
		values[name], r.Sources[name] = over[name], source
	}
}

// fill sets a resource that the user did not.
func (r *Resolved) fill(name string, amount int64, source string) {
	if _, given := r.Resources[name]; !given {
		r.Resources[name], r.Sources[name] = amount, source
	}
}

func (r *Resolved) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *Resolved) label(key, value, source string) {
	if isLabelName(value) {
		r.Labels[key], r.Sources[key] = value, source
	}
}

func (r *Resolved) addLabels(place Place, env []string) {
	r.label("berth/job", string(place.Run.Job), fromJob)
	r.label("berth/node", place.Share.Name, fromJob)
	r.label("berth/partition", place.Share.Partition, fromJob)
	r.label("berth/het-group", strconv.Itoa(place.Share.Group), fromJob)
	for key, variable := range map[string]string{
		"ray.io/node-group":          "RAY_NODE_TYPE_NAME",
		"ray.io/market-type":         "RAY_NODE_MARKET_TYPE",
		"ray.io/availability-region": "RAY_NODE_REGION",
		"ray.io/availability-zone":   "RAY_NODE_ZONE",
	} {
		r.label(key, proc.Getenv(env, variable), variable)
	}
}

// Warnings lists each of the nodes' warnings once, with the nodes that have it.
func Warnings(nodes []Resolved) []string {
	having := map[string][]string{}
	for _, node := range nodes {
		for _, warning := range node.Warnings {
			having[warning] = append(having[warning], node.Node)
		}
	}
	var warnings []string
	for _, warning := range slices.Sorted(maps.Keys(having)) {
		warnings = append(warnings, hostlist.Fold(having[warning])+": "+warning)
	}
	return warnings
}
