// Package driver is the child process that calls NVML. It is the only part of berth that uses cgo.
package driver

import (
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/berth-hpc/berth/internal/gpu"
)

// Serve answers requests until there are no more.
func Serve(in io.Reader, out io.Writer) error {
	// Started as /proc/self/exe, this would be "exe" among the job's processes.
	_ = os.WriteFile("/proc/self/comm", []byte("berth-agent"), 0)
	read, failure := open(os.Environ())
	requests, replies := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var request gpu.Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var reply gpu.Reply
		if failure != nil {
			reply.Failure = failure.Error()
		} else {
			reply.Readings = read(request)
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
}
