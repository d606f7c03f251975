package resources

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/scheduler"
)

const gibibyte = 1 << 30

var bigMachine = Machine{Memory: 512 * gibibyte, SharedMemory: 256 * gibibyte}

func worker(cpus, gpus int, memory int64) Place {
	return Place{
		Run: scheduler.Run{Job: "7"}, Address: netip.MustParseAddr("10.0.0.2"),
		Share: scheduler.Node{Name: "n02", CPUs: cpus, GPUs: gpus, MemoryBytes: memory, Partition: "gpu"},
	}
}

func TestParseQuantity(t *testing.T) {
	for text, want := range map[string]int64{"4G": 4 << 30, "4gb": 4 << 30, "1.5GiB": 3 << 29, "512 M": 512 << 20, "16k": 16 << 10, " 2Tb ": 2 << 40, "7B": 7, "1e9": 1e9, "0": 0} {
		if got, err := ParseQuantity(Memory, text); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"1,5G", "4bb", "G", "20E", "", "-1", "-1G", "0.5", "NaN", "Inf", "1e15", "99999999P", "4X", "G"} {
		if got, err := ParseQuantity(Memory, text); err == nil || !strings.Contains(err.Error(), `"`+text+`"`) {
			t.Errorf("%q: got %d, %v; want an error that quotes it", text, got, err)
		}
	}
}

func TestParsePairs(t *testing.T) {
	for _, text := range []string{`{"a": 2, "b": 1.0}`, "a=2, b = 1", "\r\n{\"b\":1,\"a\":2}\r\n"} {
		if got, err := ParseQuantities(text); err != nil || !reflect.DeepEqual(got, Quantities{"a": 2, "b": 1}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`{"a": 0.5}`, `{"a": true}`, `{"a": null}`, `{"": 1}`, `[1]`, "a", `{"node:__internal_head__": 1}`, "object_store_memory=1"} {
		if got, err := ParseQuantities(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
	if got, err := ParseLabels("example.org/zone=a-1,empty="); err != nil || !reflect.DeepEqual(got, Labels{"example.org/zone": "a-1", "empty": ""}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"a=b c", "-a=b", "a/b/c=d", "a=" + strings.Repeat("x", 64), `{"a": "b,c=d"}`, `{"a": "b\n"}`} {
		if got, err := ParseLabels(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzOverrides(f *testing.F) {
	f.Add(`{"a": 2, "memory": "4G"}`)
	f.Add("example.org/zone=a,b=1")
	f.Fuzz(func(t *testing.T, text string) {
		quantities, _ := ParseQuantities(text)
		for name, amount := range quantities {
			if amount < 0 || amount > maxQuantity {
				t.Errorf("%s is %d", name, amount)
			}
		}
		labels, _ := ParseLabels(text)
		for key, value := range labels {
			if strings.ContainsAny(key+value, ",= \n") {
				t.Errorf("%q=%q would not survive Ray's --labels", key, value)
			}
		}
	})
}

func TestCPUsFollowTheTightestLimit(t *testing.T) {
	for _, c := range []struct {
		affinity, quota, want int64
		source                string
	}{{0, 0, 16, fromJob}, {8, 0, 8, "CPU affinity"}, {32, 0, 16, fromJob}, {8, 3, 3, "the cgroup's CPU quota"}} {
		machine := bigMachine
		machine.Affinity, machine.CPUQuota = c.affinity, c.quota
		if got, _ := Resolve(worker(16, 0, 0), machine, Overrides{}, nil); got.Resources[CPU] != c.want || got.Sources[CPU] != c.source {
			t.Errorf("%+v: got %d from %s", c, got.Resources[CPU], got.Sources[CPU])
		}
	}
}

func TestAccelerators(t *testing.T) {
	h100s := []string{"NVIDIA H100 80GB HBM3", "NVIDIA H100 80GB HBM3"}
	for name, c := range map[string]struct {
		allocated int
		nvidia    []string
		env       string
		want      Quantities
	}{
		"none of the node's":  {0, h100s, "", Quantities{}},
		"Slurm's marker":      {0, nil, "CUDA_VISIBLE_DEVICES=NoDevFiles", Quantities{}},
		"hidden":              {scheduler.Unmanaged, nil, "CUDA_VISIBLE_DEVICES=-1", Quantities{}},
		"UUIDs and MIG":       {2, nil, "CUDA_VISIBLE_DEVICES=GPU-8f6d,MIG-GPU-8f6d/1/0", Quantities{GPU: 2}},
		"no scheduler":        {scheduler.Unmanaged, h100s, "", Quantities{GPU: 2, "accelerator_type:H100": 1}},
		"named by its brand":  {scheduler.Unmanaged, []string{"NVIDIA RTX PRO 6000"}, "", Quantities{GPU: 1}},
		"one is off the bus":  {2, h100s[:1], "CUDA_VISIBLE_DEVICES=0,1", Quantities{GPU: 1, "accelerator_type:H100": 1}},
		"AMD":                 {3, nil, "HIP_VISIBLE_DEVICES=0,1,2", Quantities{GPU: 3}},
		"both of Intel's":     {scheduler.Unmanaged, nil, "ONEAPI_DEVICE_SELECTOR=level_zero:gpu ZE_AFFINITY_MASK=0,1,2", Quantities{GPU: 3}},
		"Intel":               {scheduler.Unmanaged, nil, "ONEAPI_DEVICE_SELECTOR=level_zero:0,1", Quantities{GPU: 2}},
		"TPU, Neuron, Habana": {0, nil, "TPU_VISIBLE_CHIPS=0 NEURON_RT_VISIBLE_CORES=0,1 HABANA_VISIBLE_MODULES=1,2,3", Quantities{"TPU": 1, "neuron_cores": 2, "HPU": 3}},
	} {
		machine := bigMachine
		machine.NVIDIA, machine.HasNVML = c.nvidia, c.nvidia != nil
		got, err := Resolve(worker(1, c.allocated, 0), machine, Overrides{}, strings.Fields(c.env))
		for _, other := range []string{CPU, Memory, ObjectStore, "node:10.0.0.2"} {
			delete(got.Resources, other)
		}
		if err != nil || !reflect.DeepEqual(got.Resources, c.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got.Resources, err, c.want)
		}
	}
	_, err := Resolve(worker(1, 1, 0), bigMachine, Overrides{Quantities: Quantities{GPU: 2}}, []string{"CUDA_VISIBLE_DEVICES=0"})
	if exit.CodeOf(err, exit.Failed) != exit.Usage {
		t.Errorf("more GPUs than are visible: %v", err)
	}
}

func TestCoherentMasks(t *testing.T) {
	slurms := strings.Fields("CUDA_VISIBLE_DEVICES=4,6 ROCR_VISIBLE_DEVICES=4,6 GPU_DEVICE_ORDINAL=4,6")
	for amd, want := range map[bool]string{true: "ROCR_VISIBLE_DEVICES=4,6 HIP_VISIBLE_DEVICES=0,1", false: "CUDA_VISIBLE_DEVICES=4,6"} {
		if got := strings.Join(CoherentMasks(slurms, amd), " "); got != want {
			t.Errorf("amd=%v: got %s, want %s", amd, got, want)
		}
	}
}

func TestRaysVariablesWinOverFlagsWithAWarning(t *testing.T) {
	flags := Overrides{Quantities{CPU: 3, "tape": 1}, Labels{"zone": "a", "berth/partition": "mine"}}
	got, err := Resolve(worker(16, 0, 0), bigMachine, flags, []string{`RAY_OVERRIDE_RESOURCES={"CPU": 5}`, `RAY_OVERRIDE_LABELS={"zone": "b"}`})
	if err != nil || got.Resources[CPU] != 5 || got.Resources["tape"] != 1 || got.Labels["zone"] != "b" || got.Labels["berth/partition"] != "mine" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if len(got.Warnings) != 3 || got.Sources[CPU] != ResourcesVariable {
		t.Errorf("got %q, and CPU from %s", got.Warnings, got.Sources[CPU])
	}
}

func TestMemoryNeverExceedsAnyLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.Int64Range(100*mebibyte, 4096*gibibyte)
		place := worker(1, 0, sizes.Draw(t, "allocated"))
		place.Head, place.Dashboard = rapid.Bool().Draw(t, "head"), rapid.Bool().Draw(t, "dashboard")
		machine := Machine{Memory: sizes.Draw(t, "machine"), MemoryLimit: sizes.Draw(t, "cgroup"), SharedMemory: sizes.Draw(t, "shm")}
		limit := min(place.Share.MemoryBytes, machine.Memory, machine.MemoryLimit)
		got, err := Resolve(place, machine, Overrides{}, nil)
		if (err != nil) != (limit < overheadOf(place).least) {
			t.Fatalf("with %d bytes: %v", limit, err)
		}
		store := got.Resources[ObjectStore]
		if err == nil && (got.Resources[Memory]+store >= limit || store > machine.SharedMemory || store < minObjectStore || store > maxObjectStore) {
			t.Fatalf("with %d bytes: %v", limit, got.Resources)
		}
	})
}
