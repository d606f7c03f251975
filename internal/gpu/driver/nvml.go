//go:build cgo

package driver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-hpc/berth/internal/gpu"
)

// A handle reaches one device, unless it has a failure.
type handle struct {
	nvml.Device
	failure string
}

func open(env []string) (func(gpu.Request) []gpu.Reading, error) {
	if result := nvml.Init(); result == nvml.ERROR_LIBRARY_NOT_FOUND {
		return nil, gpu.ErrNoDriver
	} else if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML did not start: %w", result)
	}
	all, handles, err := enumerate()
	visible := gpu.Select(all, env)
	return func(request gpu.Request) []gpu.Reading {
		readings := make([]gpu.Reading, len(visible))
		for i, device := range visible {
			readings[i] = handles[device].read(device, request)
		}
		return readings
	}, err
}

var symbols = map[string]bool{}

// has must guard every function that an old driver may lack, because a call to a missing one kills the process.
func has(symbol string) bool {
	found, known := symbols[symbol]
	if !known {
		found = nvml.Extensions().LookupSymbol(symbol) == nil
		symbols[symbol] = found
	}
	return found
}

// call returns the reason why a function gave no value, or "".
func call[T any](symbol string, function func() (T, nvml.Return)) (value T, failure string) {
	if !has(symbol) {
		return value, "the driver is too old: it has no " + symbol
	}
	value, result := function()
	if result != nvml.SUCCESS {
		failure = "NVML: " + result.Error()
	}
	return value, failure
}

func enumerate() ([]gpu.Device, map[gpu.Device]handle, error) {
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return nil, nil, fmt.Errorf("NVML cannot count the GPUs: %w", result)
	}
	var all []gpu.Device
	handles := map[gpu.Device]handle{}
	add := func(device gpu.Device, h handle) { all, handles[device] = append(all, device), h }
	index := 0
	for position := range count {
		whole, result := nvml.DeviceGetHandleByIndex(position)
		switch {
		case result == nvml.ERROR_NO_PERMISSION: // another job's, which CUDA does not number either
			continue
		case result != nvml.SUCCESS:
			add(gpu.Device{Index: index}, handle{failure: "NVML: " + result.Error()})
		case inMIGMode(whole):
			parent := identify(whole, index)
			for _, part := range instances(whole) {
				device := identify(part, index)
				device.Name, device.MIG = cmp.Or(device.Name, parent.Name), &gpu.Instance{ParentUUID: parent.UUID}
				device.MIG.GPU, _ = call("nvmlDeviceGetGpuInstanceId", part.GetGpuInstanceId)
				device.MIG.Compute, _ = call("nvmlDeviceGetComputeInstanceId", part.GetComputeInstanceId)
				add(device, handle{Device: part})
			}
		default:
			add(identify(whole, index), handle{Device: whole})
		}
		index++
	}
	return all, handles, nil
}

func identify(device nvml.Device, index int) gpu.Device {
	uuid, _ := call("nvmlDeviceGetUUID", device.GetUUID)
	name, _ := call("nvmlDeviceGetName", device.GetName)
	return gpu.Device{UUID: uuid, Name: name, Index: index}
}

func inMIGMode(device nvml.Device) bool {
	if !has("nvmlDeviceGetMigMode") {
		return false
	}
	mode, _, result := device.GetMigMode()
	return result == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
}

func instances(device nvml.Device) []nvml.Device {
	var found []nvml.Device
	slots, _ := call("nvmlDeviceGetMaxMigDeviceCount", device.GetMaxMigDeviceCount)
	for slot := range slots {
		if part, result := device.GetMigDeviceHandleByIndex(slot); result == nvml.SUCCESS {
			found = append(found, part)
		}
	}
	return found
}

func (h handle) read(device gpu.Device, request gpu.Request) gpu.Reading {
	r := gpu.Reading{Device: device, PercentFailure: h.failure, MemoryFailure: h.failure, ProcessFailure: h.failure}
	if h.failure == "" && request.Use {
		h.readUse(&r)
	}
	if h.failure == "" && request.Processes {
		h.readProcesses(&r)
	}
	return r
}

func (h handle) readUse(r *gpu.Reading) {
	if r.MIG != nil {
		r.PercentFailure = "NVML does not measure the use of a MIG instance"
	} else {
		rates, failure := call("nvmlDeviceGetUtilizationRates", h.GetUtilizationRates)
		r.Percent, r.PercentFailure = int(rates.Gpu), failure
	}
	// The older call counts what the driver reserves for itself as used.
	if memory, failure := call("nvmlDeviceGetMemoryInfo_v2", h.GetMemoryInfo_v2); failure == "" {
		r.UsedBytes, r.FreeBytes, r.TotalBytes = int64(memory.Used), int64(memory.Free), int64(memory.Total)
		return
	}
	memory, failure := call("nvmlDeviceGetMemoryInfo", h.GetMemoryInfo)
	r.UsedBytes, r.FreeBytes, r.TotalBytes, r.MemoryFailure = int64(memory.Used), int64(memory.Free), int64(memory.Total), failure
}

func (h handle) readProcesses(r *gpu.Reading) {
	var computing []nvml.ProcessInfo
	computing, r.ProcessFailure = call("nvmlDeviceGetComputeRunningProcesses", h.GetComputeRunningProcesses)
	drawing, _ := call("nvmlDeviceGetGraphicsRunningProcesses", h.GetGraphicsRunningProcesses)
	for _, info := range slices.Concat(computing, drawing) {
		if !slices.ContainsFunc(r.Processes, func(p gpu.Process) bool { return p.PID == int(info.Pid) }) {
			r.Processes = append(r.Processes, gpu.Process{PID: int(info.Pid), Bytes: int64(info.UsedGpuMemory)})
		}
	}
}
