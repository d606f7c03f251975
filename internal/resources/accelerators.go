package resources

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/scheduler"
)

const (
	cudaMask = "CUDA_VISIBLE_DEVICES"
	hipMask  = "HIP_VISIBLE_DEVICES"
	rocrMask = "ROCR_VISIBLE_DEVICES"
)

// gpuMasks are tried in this order, which is Ray's. CoherentMasks leaves only those of the vendor that is present.
var gpuMasks = []string{cudaMask, hipMask, rocrMask, "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"}

var otherAccelerators = []struct{ resource, mask string }{
	{"TPU", "TPU_VISIBLE_CHIPS"},
	{"neuron_cores", "NEURON_RT_VISIBLE_CORES"},
	{"HPU", "HABANA_VISIBLE_MODULES"},
}

// countDevices counts a mask's items, which are opaque: indices, UUIDs or MIG names. A negative one ends the list.
func countDevices(mask string) int64 {
	mask = strings.TrimPrefix(mask, "level_zero:")
	var count int64
	for item := range strings.SplitSeq(mask, ",") {
		if item = strings.TrimSpace(item); item == "" || item == "NoDevFiles" || item == "*" || item[0] == '-' {
			break
		}
		count++
	}
	return count
}

// CoherentMasks keeps one vendor's masks. Slurm sets every vendor's by default, AMD's runtime applies several in
// turn, and Ray refuses ROCR without HIP.
func CoherentMasks(env []string, amd bool) []string {
	rocr, filtered := proc.LookupEnv(env, rocrMask)
	if amd && filtered {
		// HIP indexes the list that ROCR has already filtered.
		indices := make([]string, countDevices(rocr))
		for i := range indices {
			indices[i] = strconv.Itoa(i)
		}
		return append(proc.Unset(env, cudaMask, hipMask, "GPU_DEVICE_ORDINAL"), hipMask+"="+strings.Join(indices, ","))
	}
	if _, cuda := proc.LookupEnv(env, cudaMask); cuda && !amd {
		return proc.Unset(env, rocrMask, hipMask, "GPU_DEVICE_ORDINAL")
	}
	return env
}

// gpus returns how many GPUs are the job's, and how many its processes can reach.
func (m Machine) gpus(share scheduler.Node, env []string) (owned, visible bound) {
	nvml := bound{int64(len(m.NVIDIA)), "NVML"}
	for _, variable := range gpuMasks {
		if mask, set := proc.LookupEnv(env, variable); set {
			masked := bound{countDevices(mask), variable}
			if variable == cudaMask && m.HasNVML && nvml.amount < masked.amount {
				masked = nvml
			}
			return masked, masked
		}
	}
	if share.GPUs == scheduler.Unmanaged {
		return nvml, nvml
	}
	owned = bound{int64(share.GPUs), fromJob}
	// A site that does not schedule its GPUs leaves it to the user to ask for them.
	if nvml.amount > owned.amount {
		return owned, nvml
	}
	return owned, owned
}

func (r *Resolved) addAccelerators(place Place, machine Machine, env []string) error {
	owned, visible := machine.gpus(place.Share, env)
	if err := r.addAccelerator(GPU, owned, visible); err != nil {
		return err
	}
	for _, accelerator := range otherAccelerators {
		if mask, set := proc.LookupEnv(env, accelerator.mask); set {
			masked := bound{countDevices(mask), accelerator.mask}
			if err := r.addAccelerator(accelerator.resource, masked, masked); err != nil {
				return err
			}
		}
	}
	if r.Resources[GPU] > 0 && len(machine.NVIDIA) > 0 {
		// As Ray does, make "H100" of "NVIDIA H100 80GB HBM3". Its releases disagree on "NVIDIA RTX A6000" and
		// other names that begin with a brand, so those are left to it.
		if model := regexp.MustCompile(`^\w+\s+([A-Z]*[0-9][A-Z0-9]*)`).FindStringSubmatch(machine.NVIDIA[0]); model != nil {
			r.fill("accelerator_type:"+model[1], 1, "NVML")
			r.label("ray.io/accelerator-type", model[1], "NVML")
		}
	}
	return nil
}

func (r *Resolved) addAccelerator(name string, owned, visible bound) error {
	r.fill(name, owned.amount, owned.source)
	if r.Resources[name] > visible.amount {
		return exit.Hint(exit.Usage.Errorf("%s asks for %d of %s, but %s shows %d",
			r.Sources[name], r.Resources[name], name, visible.source, visible.amount), "ask the scheduler for more, or Ray for fewer")
	}
	return nil
}
