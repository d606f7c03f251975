package probe

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/berth-hpc/berth/internal/gpu"
	"github.com/berth-hpc/berth/internal/usage"
)

// freshTime is how long a reading may stand in for a window that has none of its own.
const freshTime = 1500 * time.Millisecond

// A gpuMeter asks NVML in the background, so that a slow driver delays no other figure.
type gpuMeter struct {
	monitor   *gpu.Monitor
	request   gpu.Request
	allocated int
	ctx       context.Context
	cancel    context.CancelFunc

	asking  bool
	answers chan answer
	// latest is the last good answer, and failure what came after it.
	latest  answer
	failure error
	// window holds each device's mean use since the last read.
	window []usage.Mean
}

type answer struct {
	readings []gpu.Reading
	err      error
	at       time.Time
}

func newGPUMeter(request usage.Request) *gpuMeter {
	m := &gpuMeter{
		monitor: gpu.NewMonitor(os.Environ()), request: gpu.Request{Use: true, Processes: request.Detail},
		allocated: request.Share.GPUs, answers: make(chan answer, 1),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.ask()
	return m
}

func (m *gpuMeter) close() {
	if m.cancel(); m.asking {
		<-m.answers
	}
	m.monitor.Close()
}

func (m *gpuMeter) ask() {
	// A job with no GPUs may still see those of other jobs.
	if m.asking || m.allocated == 0 {
		return
	}
	m.asking = true
	go func() {
		readings, err := m.monitor.Read(m.ctx, m.request)
		m.answers <- answer{readings, err, time.Now()}
	}()
}

func (m *gpuMeter) look(wait time.Duration) {
	select {
	case earlier := <-m.answers:
		m.take(earlier)
	default:
	}
	if m.ask(); !m.asking {
		return
	}
	select {
	case a := <-m.answers:
		m.take(a)
	case <-time.After(wait):
	}
}

func (m *gpuMeter) take(a answer) {
	if m.asking, m.failure = false, a.err; a.err != nil {
		return
	}
	if m.latest = a; len(m.window) != len(a.readings) {
		m.window = make([]usage.Mean, len(a.readings))
	}
	for i, reading := range a.readings {
		if reading.PercentFailure == "" {
			m.window[i].Add(usage.Known(reading.Percent), 1)
		}
	}
}

func (m *gpuMeter) read(s *usage.Snapshot, processes *processMeter) {
	failure := ""
	if m.failure != nil {
		failure = m.failure.Error()
	} else if m.asking && time.Since(m.latest.at) > freshTime {
		failure = "NVML has not answered"
	}
	// Each GPU that the job was given has an entry, if only to say why it has no figures.
	for i := range max(len(m.latest.readings), m.allocated) {
		g := usage.GPU{Device: usage.Device{Index: i}}
		found := i < len(m.latest.readings)
		if found {
			g.UUID, g.Name = m.latest.readings[i].UUID, m.latest.readings[i].Name
		}
		if found && failure == "" {
			m.fill(&g, m.latest.readings[i], processes)
		} else {
			g.Unavailable.Add(cmp.Or(failure, "NVML does not show this GPU"), "utilization_percent", "memory_used_bytes", "processes")
		}
		s.GPUs = append(s.GPUs, g)
	}
	if failure != "" {
		s.Unavailable.Add(failure, "gpus")
	}
	m.window = nil
}

func (m *gpuMeter) fill(g *usage.GPU, reading gpu.Reading, processes *processMeter) {
	if reading.PercentFailure != "" {
		g.Unavailable.Add(reading.PercentFailure, "utilization_percent")
	} else if g.Percent = usage.Known(reading.Percent); m.window != nil {
		g.Percent = m.window[g.Index].Figure()
	}
	if reading.MemoryFailure != "" {
		g.Unavailable.Add(reading.MemoryFailure, "memory_used_bytes")
	} else {
		g.MemoryUsed, g.MemoryFree, g.MemoryTotal = usage.Known(reading.UsedBytes), usage.Known(reading.FreeBytes), usage.Known(reading.TotalBytes)
	}
	if reading.ProcessFailure != "" {
		g.Unavailable.Add(reading.ProcessFailure, "processes")
	}
	for _, process := range reading.Processes {
		if name, ours := processes.nameOf(process.PID); ours {
			entry := usage.GPUProcess{PID: process.PID, Name: name}
			if process.Bytes >= 0 {
				entry.Memory = usage.Known(process.Bytes)
			}
			g.Processes = append(g.Processes, entry)
		}
	}
}
