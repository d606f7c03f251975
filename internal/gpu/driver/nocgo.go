//go:build !cgo

package driver

import (
	"errors"

	"github.com/berth-hpc/berth/internal/gpu"
)

func open([]string) (func(gpu.Request) []gpu.Reading, error) {
	return nil, errors.New("berth-agent was built without a C compiler, which NVML needs")
}
