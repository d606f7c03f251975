// Package gpu tells which NVIDIA devices a process may use, and what they are doing.
//
// The driver's library can hang or kill its caller, so it runs in a child, "berth-agent gpu". This package needs no cgo.
package gpu

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/internal/proc"
)

// Verb makes berth-agent serve each [Request] on its stdin with a [Reply], both as JSON.
const Verb = "gpu"

// A Device is a whole GPU or a MIG instance.
type Device struct {
	UUID string
	// Name is the product's, such as "NVIDIA H100 80GB HBM3".
	Name string
	// Index is NVML's number for the GPU, or for the one that the instance is part of.
	Index int
	// MIG is nil for a whole GPU.
	MIG *Instance `json:",omitempty"`
}

// An Instance is a MIG device's place on its GPU.
type Instance struct {
	ParentUUID   string
	GPU, Compute int
}

// A Reading is a device's state. Each figure has either a value or the reason that it has none.
type Reading struct {
	Device
	// Percent is the share of the driver's last sampling period, up to a second, in which a kernel ran.
	Percent        int
	PercentFailure string `json:",omitempty"`

	UsedBytes, FreeBytes, TotalBytes int64
	MemoryFailure                    string `json:",omitempty"`

	Processes      []Process `json:",omitempty"`
	ProcessFailure string    `json:",omitempty"`
}

// A Process is anyone's process on a device.
type Process struct {
	PID int
	// Bytes is negative where the driver does not say.
	Bytes int64
}

// A Request asks for the readings of the devices that the child's environment makes visible.
type Request struct{ Use, Processes bool }

// A Reply has the readings, or the reason that there are none.
type Reply struct {
	Readings []Reading
	Failure  string `json:",omitempty"`
}

// Visible lists the devices that a process with this environment may use, in CUDA's order. It takes at most [Patience].
func Visible(ctx context.Context, env []string) ([]Device, error) {
	monitor := NewMonitor(env)
	defer monitor.Close()
	readings, err := monitor.Read(ctx, Request{})
	var devices []Device
	for _, reading := range readings {
		devices = append(devices, reading.Device)
	}
	return devices, err
}

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// hidesAll reports whether no device can be visible, so that the driver need not be asked.
func hidesAll(env []string) bool {
	list, set := proc.LookupEnv(env, visibleVariable)
	return set && slices.Contains([]string{"", "-1", "NoDevFiles"}, strings.TrimSpace(list))
}

const (
	library = "libnvidia-ml.so.1"
	// VersionFile exists while the kernel's part of the driver is loaded.
	VersionFile = "/proc/driver/nvidia/version"
)

// ErrNoDriver is the reason on a machine without NVML.
var ErrNoDriver = errors.New("no NVIDIA driver: " + library + " was not found")

// lacksDriver reports whether neither the kernel nor the loader knows of a driver. A child that finds that out
// costs more than all of a node's other figures.
func lacksDriver(env []string) bool {
	if _, err := os.Stat(VersionFile); err == nil || proc.Getenv(env, "LD_LIBRARY_PATH")+proc.Getenv(env, "LD_PRELOAD") != "" {
		return false
	}
	installed, err := os.ReadFile("/etc/ld.so.cache")
	return err == nil && !bytes.Contains(installed, []byte(library))
}

// Select applies CUDA_VISIBLE_DEVICES, which NVML itself ignores. As in CUDA, an item that names no device, or is
// ambiguous, ends the list. An item that names a GPU in MIG mode stands for its instances.
func Select(all []Device, env []string) []Device {
	list, set := proc.LookupEnv(env, visibleVariable)
	if !set {
		return all
	}
	var chosen []Device
	for item := range strings.SplitSeq(list, ",") {
		named := slices.DeleteFunc(slices.Clone(all), func(d Device) bool { return !d.answersTo(strings.TrimSpace(item)) })
		repeated := slices.ContainsFunc(named, func(d Device) bool { return slices.Contains(chosen, d) })
		if len(named) == 0 || named[0].Index != named[len(named)-1].Index || repeated {
			break
		}
		chosen = append(chosen, named...)
	}
	return chosen
}

func (d Device) answersTo(item string) bool {
	if index, err := strconv.Atoi(item); err == nil {
		return index == d.Index
	}
	begins := func(uuid, prefix string) bool {
		return len(prefix) > len("GPU-") && strings.HasPrefix(strings.ToLower(uuid), strings.ToLower(prefix))
	}
	if d.MIG == nil {
		return begins(d.UUID, item)
	}
	// Drivers before 470 name an instance MIG-GPU-UUID/GPU INSTANCE/COMPUTE INSTANCE.
	if parent, place, old := strings.Cut(strings.TrimPrefix(item, "MIG-"), "/"); old {
		return begins(d.MIG.ParentUUID, parent) && place == strconv.Itoa(d.MIG.GPU)+"/"+strconv.Itoa(d.MIG.Compute)
	}
	return begins(d.UUID, item) || begins(d.MIG.ParentUUID, item)
}
