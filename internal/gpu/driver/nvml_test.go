//go:build cgo

package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/gpu/standin"
)

// The test binary is its own berth-agent.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == gpu.Verb {
		_ = Serve(os.Stdin, os.Stdout)
		return
	}
	self, _ := os.Executable()
	link := filepath.Join(filepath.Dir(self), "berth-agent")
	if os.Symlink(self, link) == nil {
		defer os.Remove(link)
	}
	m.Run()
}

func library(t *testing.T, old bool) string {
	t.Helper()
	folder := t.TempDir()
	standin.Build(t, folder, old)
	return "LD_LIBRARY_PATH=" + folder
}

func read(ctx context.Context, env ...string) ([]gpu.Reading, error) {
	monitor := gpu.NewMonitor(env)
	defer monitor.Close()
	return monitor.Read(ctx, gpu.Request{Use: true, Processes: true})
}

func TestReadings(t *testing.T) {
	const gib = 1 << 30
	current, old := library(t, false), library(t, true)
	second := gpu.Device{UUID: "GPU-10aaaaaa-0000", Name: "NVIDIA Stand-in", Index: 1}
	other := []gpu.Process{{PID: 1, Bytes: gib / 4}}
	for name, c := range map[string]struct {
		env  []string
		want gpu.Reading
	}{
		"current driver": {[]string{current, "CUDA_VISIBLE_DEVICES=1", "STANDIN_PID=77", "LD_BIND_NOW=1"}, gpu.Reading{
			Device: second, Percent: 30, UsedBytes: 2 * gib, FreeBytes: 77.5 * gib, TotalBytes: 80 * gib,
			Processes: append(other, gpu.Process{PID: 77, Bytes: gib / 2}),
		}},
		"old driver": {[]string{old, "CUDA_VISIBLE_DEVICES=1"}, gpu.Reading{
			Device: second, Percent: 30, UsedBytes: 2.5 * gib, FreeBytes: 77.5 * gib, TotalBytes: 80 * gib,
			ProcessFailure: "the driver is too old: it has no nvmlDeviceGetComputeRunningProcesses",
		}},
		"MIG": {[]string{current, "STANDIN_FAULT=mig", "CUDA_VISIBLE_DEVICES=MIG-12aaaaaa-0000"}, gpu.Reading{
			Device:         gpu.Device{UUID: "MIG-12aaaaaa-0000", Name: "NVIDIA Stand-in MIG 1g.10gb", Index: 1, MIG: &gpu.Instance{ParentUUID: second.UUID, GPU: 8}},
			PercentFailure: "NVML does not measure the use of a MIG instance",
			UsedBytes:      2 * gib, FreeBytes: 7.5 * gib, TotalBytes: 10 * gib, Processes: other,
		}},
		"lost GPU": {[]string{current, "STANDIN_FAULT=lost", "CUDA_VISIBLE_DEVICES=0"}, gpu.Reading{
			PercentFailure: "NVML: GPU is lost", MemoryFailure: "NVML: GPU is lost", ProcessFailure: "NVML: GPU is lost",
		}},
	} {
		got, err := read(t.Context(), c.env...)
		if diff := cmp.Diff([]gpu.Reading{c.want}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestVisibleDevices(t *testing.T) {
	current := library(t, false)
	for variables, want := range map[string]string{
		"A=1":                      "GPU-00 GPU-10 GPU-20 ",
		"CUDA_VISIBLE_DEVICES=2,0": "GPU-20 GPU-00 ",
		"STANDIN_FAULT=mig":        "GPU-00 MIG-11 MIG-12 GPU-20 ",
		"STANDIN_FAULT=mig CUDA_VISIBLE_DEVICES=MIG-GPU-10aaaaaa-0000/8/0": "MIG-12 ",
		// Where the job may open only its own GPUs, CUDA numbers them from 0.
		"STANDIN_FAULT=forbidden CUDA_VISIBLE_DEVICES=0":    "GPU-10 ",
		"STANDIN_FAULT=lost CUDA_VISIBLE_DEVICES=1":         "GPU-10 ",
		"STANDIN_FAULT=hang-at-start CUDA_VISIBLE_DEVICES=": "",
	} {
		devices, err := gpu.Visible(t.Context(), append(strings.Fields(variables), current))
		got := ""
		for _, device := range devices {
			got += fmt.Sprintf("%.6s ", device.UUID)
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", variables, got, err, want)
		}
	}
}

func TestNoDriverIsTheSameReasonWithAndWithoutAChild(t *testing.T) {
	if _, err := os.Stat(gpu.VersionFile); err == nil {
		t.Skip("this machine has a driver")
	}
	for _, path := range []string{"", t.TempDir()} {
		if _, err := read(t.Context(), "LD_LIBRARY_PATH="+path); err == nil || err.Error() != gpu.ErrNoDriver.Error() {
			t.Errorf("with the path %q: %v", path, err)
		}
	}
}

func TestABrokenDriverIsAReason(t *testing.T) {
	current := library(t, false)
	for fault, want := range map[string]string{
		"mismatch": "NVML did not start: Driver/library version mismatch", "crash": "NVML crashed: SIGABRT",
		"hang": "NVML did not answer: time is up", "hang-at-start": "NVML did not answer: time is up",
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		if strings.HasPrefix(fault, "hang") {
			time.AfterFunc(300*time.Millisecond, func() { cancel(errors.New("time is up")) })
		}
		monitor := gpu.NewMonitor([]string{current, "STANDIN_FAULT=" + fault})
		// The second read must repeat the reason, and not meet the fault again.
		for _, ctx := range []context.Context{ctx, t.Context()} {
			if readings, err := monitor.Read(ctx, gpu.Request{Use: true}); readings != nil || err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%s: got %v, %v; want %q", fault, readings, err, want)
			}
		}
	}
}
