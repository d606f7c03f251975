package gpu

import (
	"slices"
	"strings"
	"testing"
)

var devices = []Device{
	{UUID: "GPU-aa11", Index: 0},
	{UUID: "GPU-aa22", Index: 1},
	{UUID: "MIG-cc11", Index: 2, MIG: &Instance{"GPU-bb33", 1, 0}},
	{UUID: "MIG-cc22", Index: 2, MIG: &Instance{"GPU-bb33", 2, 0}},
}

func TestSelect(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "-1": "", "NoDevFiles": "", "3": "", "GPU-": "",
		"1,0": "GPU-aa22 GPU-aa11", "0 , 1": "GPU-aa11 GPU-aa22", "0,": "GPU-aa11",
		"0,7,1": "GPU-aa11", "0,0,1": "GPU-aa11",
		"GPU-AA2,0": "GPU-aa22 GPU-aa11", "GPU-aa": "",
		"2": "MIG-cc11 MIG-cc22", "GPU-bb": "MIG-cc11 MIG-cc22",
		"MIG-cc22,MIG-cc11": "MIG-cc22 MIG-cc11", "MIG-GPU-bb33/2/0": "MIG-cc22", "MIG-GPU-bb33/2/1": "",
		"MIG-cc22,2": "MIG-cc22",
	} {
		var got []string
		for _, device := range Select(devices, []string{"CUDA_VISIBLE_DEVICES=" + list}) {
			got = append(got, device.UUID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %q, want %q", list, got, want)
		}
	}
	if got := Select(devices, nil); !slices.Equal(got, devices) {
		t.Errorf("no variable selects %v, want all", got)
	}
}

func FuzzSelect(f *testing.F) {
	f.Add("1,GPU-aa1,MIG-GPU-bb33/2/0")
	f.Fuzz(func(t *testing.T, list string) {
		chosen := Select(devices, []string{"CUDA_VISIBLE_DEVICES=" + list})
		for i, device := range chosen {
			if !slices.Contains(devices, device) || slices.Index(chosen, device) != i {
				t.Errorf("%q selects %v", list, chosen)
			}
		}
	})
}
