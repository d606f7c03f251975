// Package resources decides what a node offers to Ray: the job's share of it, unless the user says otherwise.
package resources

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Ray's names for the resources that it treats specially.
const (
	CPU         = "CPU"
	GPU         = "GPU"
	Memory      = "memory"
	ObjectStore = "object_store_memory"
	Head        = "node:__internal_head__"
)

// Ray's own limits.
const (
	maxQuantity    = 100e12
	minObjectStore = 75 << 20
)

// Quantities maps resources' names to their amounts.
type Quantities map[string]int64

// Labels maps labels' keys to their values.
type Labels map[string]string

// Overrides are values that replace detected ones.
type Overrides struct {
	Quantities Quantities
	Labels     Labels
}

// ParseQuantity reads one amount. Memory may have a unit, which is binary as it is for Slurm: 4G is 4 GiB.
func ParseQuantity(name, text string) (int64, error) {
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil && (name == Memory || name == ObjectStore) {
		bytes, err := humanize.ParseBytes(binaryUnit(text))
		if err != nil || strings.Contains(text, ",") { // humanize would take 1,5G for 15G
			return 0, fmt.Errorf("%q is not a size such as 512M or 4G", text)
		}
		amount = float64(bytes)
	} else if err != nil {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	switch {
	case amount != math.Trunc(amount):
		return 0, fmt.Errorf("%q is not a whole number", text)
	case amount < 0:
		return 0, fmt.Errorf("%q is negative", text)
	case amount > maxQuantity:
		return 0, fmt.Errorf("%q is more than Ray's maximum of %.0f", text, maxQuantity)
	case name == ObjectStore && amount < minObjectStore:
		return 0, fmt.Errorf("%q is less than Ray's smallest object store, 75M", text)
	}
	return int64(amount), nil
}

// binaryUnit spells 4G and 4GB as 4gib.
func binaryUnit(size string) string {
	size = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(size)), "b")
	if strings.TrimRight(size, "kmgtpe") != size {
		size += "i"
	}
	return size + "b"
}

// ParseQuantities reads {"name": 2} or name=2,other=1.
func ParseQuantities(text string) (Quantities, error) {
	pairs, err := parsePairs(text)
	if err != nil {
		return nil, err
	}
	quantities := Quantities{}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if name == Head {
			return nil, fmt.Errorf("the name %q is reserved for the head", name)
		}
		if quantities[name], err = ParseQuantity(name, pairs[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return quantities, nil
}

// Ray follows Kubernetes in what a label may be.
const labelPattern = `[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?`

func isLabelName(text string) bool {
	matched, _ := regexp.MatchString(`^`+labelPattern+`$`, text)
	return matched
}

func isLabelKey(key string) bool {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		return isLabelName(key)
	}
	const maxPrefix = 253
	return isLabelName(name) && len(prefix) <= maxPrefix &&
		!slices.ContainsFunc(strings.Split(prefix, "."), func(part string) bool { return !isLabelName(part) })
}

// ParseLabels reads {"key": "value"} or key=value,other=value.
func ParseLabels(text string) (Labels, error) {
	labels, err := parsePairs(text)
	const rule = "up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end"
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !isLabelKey(key) {
			return nil, fmt.Errorf("the key %q is not %s", key, rule)
		}
		if value := labels[key]; value != "" && !isLabelName(value) {
			return nil, fmt.Errorf("the value %q is not %s", value, rule)
		}
	}
	return labels, err
}

func parsePairs(text string) (map[string]string, error) {
	text = strings.TrimSpace(text)
	pairs := map[string]string{}
	if strings.HasPrefix(text, "{") {
		var raw map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &raw); err != nil {
			return nil, fmt.Errorf("%.200q is not valid JSON: %w", text, err)
		}
		for name, value := range raw {
			plain := string(value)
			_ = json.Unmarshal(value, &plain) // anything but a string stays as it was written
			pairs[name] = plain
		}
	} else if text != "" {
		for pair := range strings.SplitSeq(text, ",") {
			name, value, found := strings.Cut(pair, "=")
			if !found {
				return nil, fmt.Errorf("%.200q is neither NAME=VALUE nor a JSON object", pair)
			}
			pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	if _, unnamed := pairs[""]; unnamed {
		return nil, errors.New("a name is empty")
	}
	return pairs, nil
}

// The variables with which Ray lets an autoscaler override everything else.
const (
	ResourcesVariable = "RAY_OVERRIDE_RESOURCES"
	LabelsVariable    = "RAY_OVERRIDE_LABELS"
)

// FromEnv reads Ray's override variables.
func FromEnv(getenv func(string) string) (overrides Overrides, err error) {
	if overrides.Quantities, err = ParseQuantities(getenv(ResourcesVariable)); err != nil {
		return overrides, fmt.Errorf("%s: %w", ResourcesVariable, err)
	}
	if overrides.Labels, err = ParseLabels(getenv(LabelsVariable)); err != nil {
		return overrides, fmt.Errorf("%s: %w", LabelsVariable, err)
	}
	return overrides, nil
}
