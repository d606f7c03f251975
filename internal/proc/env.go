package proc

import (
	"slices"
	"strings"
)

// LookupEnv is [os.LookupEnv] for a list of variables, in which the last of a name counts.
func LookupEnv(env []string, name string) (string, bool) {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Getenv is [os.Getenv] for a list of variables.
func Getenv(env []string, name string) string {
	value, _ := LookupEnv(env, name)
	return value
}

// Unset returns env without the named variables.
func Unset(env []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return slices.Contains(names, nameOf(variable)) })
}

// Compact keeps the last of each variable.
func Compact(env []string) []string {
	last := make(map[string]int, len(env))
	for i, variable := range env {
		last[nameOf(variable)] = i
	}
	var compact []string
	for i, variable := range env {
		if last[nameOf(variable)] == i {
			compact = append(compact, variable)
		}
	}
	return compact
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}
