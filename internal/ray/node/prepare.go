package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-hpc/berth/internal/agent"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/netif"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
	"github.com/berth-hpc/berth/internal/resources"
)

// A setting is a part made concrete on this node.
type setting struct {
	Part
	ray.Settings
	// callerEnv is the caller's environment on this node, and env that with --setup and --iface applied.
	callerEnv, env []string
	resolved       resources.Resolved
}

func resolve(call *agent.Call, part Part) (resources.Resolved, error) {
	s, err := settle(call, part)
	if err == nil {
		err = s.resolve(call)
	}
	return s.resolved, err
}

// settle works out the node's environment, folders and address.
func settle(call *agent.Call, part Part) (s setting, err error) {
	s = setting{Part: part, callerEnv: call.Env(part.Caller)}
	if s.Settings, err = part.Given.Settings(); err != nil {
		return s, err
	}
	s.env = s.callerEnv
	if s.Setup != "" {
		if s.env, err = s.runSetup(call); err != nil {
			return s, err
		}
	}
	if s.TempDir, err = s.expand("temp-dir", s.TempDir); err != nil {
		return s, err
	}
	if s.SpillDir, err = s.expand("spill-dir", s.SpillDir); err != nil {
		return s, err
	}
	s.env = resources.CoherentMasks(s.env, resources.HasAMDGPUs())
	if s.Iface != "" {
		name, address, err := netif.Find(s.Iface)
		if err != nil {
			return s, fmt.Errorf("--iface: %w", err)
		}
		// NCCL takes a name for a prefix unless it begins with "=".
		s.Address = address
		s.env = append(s.env, "NCCL_SOCKET_IFNAME=="+name, "GLOO_SOCKET_IFNAME="+name)
	}
	// vLLM must name a node as Ray does. The caller's own value is right for one node at most.
	if proc.Getenv(s.env, "VLLM_HOST_IP") == proc.Getenv(s.callerEnv, "VLLM_HOST_IP") {
		s.env = append(s.env, "VLLM_HOST_IP="+s.Address.String())
	}
	if s.Address.IsLoopback() { // or else Ray would swap it for an address that the network can reach
		s.env = append(s.env, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0")
	}
	return s, nil
}

func (s *setting) resolve(ctx context.Context) (err error) {
	place := resources.Place{Run: s.Run, Share: s.Share, Address: s.Address, Head: s.Head, Dashboard: !s.NoDashboard}
	overrides := s.ResourcesFor(s.Head)
	wantsGPUs := s.Share.GPUs != 0 || overrides.Quantities[resources.GPU] > 0 || proc.Getenv(s.env, resources.ResourcesVariable) != ""
	s.resolved, err = resources.Resolve(place, resources.Inspect(ctx, s.env, wantsGPUs), overrides, s.env)
	return err
}

// runSetup returns the environment that the command leaves, so that "module load" and "source activate" work.
func (s setting) runSetup(ctx context.Context) ([]string, error) {
	const marker = "\x00berth-environment\x00"
	script := `eval "$0" && printf '\0berth-environment\0' && exec /usr/bin/env -0`
	output, err := s.output(ctx, "bash", "-c", script, s.Setup)
	printed, listing, finished := strings.Cut(output, marker)
	if err != nil {
		return nil, fmt.Errorf("--setup failed: %w%s", err, quote(lastLines(printed)))
	}
	if !finished { // it called exit
		return s.env, nil
	}
	return proc.Unset(strings.Split(strings.TrimSuffix(listing, "\x00"), "\x00"), "_", "SHLVL", proc.MarkVariable), nil
}

// output runs a command in the caller's folder and returns all that it printed.
func (s setting) output(ctx context.Context, argv ...string) (string, error) {
	// A pipe would stay open for as long as a daemon that the command started.
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), "output")
	defer file.Close()
	process, err := proc.Start(proc.Spec{Argv: argv, Env: s.env, Dir: s.Dir, Stdout: file, Stderr: file})
	if err != nil {
		return "", exit.Internal.Wrap(err)
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.EndWithin(0)
	}
	var printed bytes.Buffer
	_, _ = io.Copy(&printed, io.NewSectionReader(file, 0, math.MaxInt32))
	return printed.String(), exit.Internal.Wrap(process.Wait().Err())
}
