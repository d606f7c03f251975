package settings

import (
	"maps"
	"slices"
	"strings"
)

// A kind is the shape of a setting's value in a file.
type kind int

const (
	single kind = iota // a string, number or boolean
	list               // an array of those, for a flag that can be repeated
	table              // a table, which the flag gets as JSON
)

// keys holds the flags that are also settings. All binaries read the same files, so they share this list.
var keys = map[string]kind{
	// Every command
	"cluster":   single,
	"scheduler": single,

	// The registry
	"registry":         single,
	"threads-per-core": single,

	// Reaching nodes
	"iface":      single,
	"srun-arg":   list,
	"ssh-config": single,
	"ssh-key":    list,
	"ssh-user":   single,
	"via":        single,

	// Allocations
	"end-when-idle": single,
	"idle-timeout":  single,
	"sbatch-arg":    list,

	// Ray
	"dump":                     single,
	"head-labels":              table,
	"head-memory":              single,
	"head-num-cpus":            single,
	"head-num-gpus":            single,
	"head-object-store-memory": single,
	"head-ray-arg":             list,
	"head-resources":           table,
	"insecure-no-auth":         single,
	"labels":                   table,
	"max-requeues":             single,
	"max-worker-restarts":      single,
	"memory":                   single,
	"no-dashboard":             single,
	"num-cpus":                 single,
	"num-gpus":                 single,
	"object-store-memory":      single,
	"ray-arg":                  list,
	"resources":                table,
	"setup":                    single,
	"spill-dir":                single,
	"stage-env":                single,
	"start-timeout":            single,
	"temp-dir":                 single,
	"wrap":                     single,
}

// IsKey reports whether the flag of this name is also a setting.
func IsKey(name string) bool {
	_, ok := keys[name]
	return ok
}

// Keys lists the settings in order.
func Keys() []string { return slices.Sorted(maps.Keys(keys)) }

// Shape says how a file writes a setting's value.
func Shape(key string) string {
	if key == "cluster" {
		return "the name of a section"
	}
	return [...]string{single: "one value", list: "an array", table: "a table"}[keys[key]]
}

// Variable is the environment variable that holds a setting.
func Variable(key string) string {
	return "BERTH_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

// canonical lets a file spell a key in any letter case, and with underscores.
func canonical(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }
