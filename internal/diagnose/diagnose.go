// Package diagnose names the known causes of the errors in Ray's logs.
package diagnose

import (
	"regexp"
	"sync"
)

// A Cause is a known way for Ray to fail.
type Cause struct {
	Name string
	Fix  string
	// Transient causes may go away on another try.
	Transient bool
	pattern   *regexp.Regexp
}

// causes is ordered from roots to symptoms: where several show, the first is the likeliest.
var causes = sync.OnceValue(func() []Cause {
	cause := func(pattern, name, fix string) Cause {
		return Cause{Name: name, Fix: fix, pattern: regexp.MustCompile(pattern)}
	}
	transient := func(c Cause) Cause {
		c.Transient = true
		return c
	}
	return []Cause{
		cause(`No such option|Error: (Invalid value|Got unexpected|Option .* requires)`, "Ray refused an option",
			"check --ray-arg and --head-ray-arg against 'ray start --help'"),
		cause(`ModuleNotFoundError|ImportError|No module named`, "a Python package is missing or broken",
			"install \"ray[default]\" in an environment that every node can see"),
		cause(`Version mismatch`, "the nodes run different versions of Ray or Python",
			"use one environment on all nodes; 'berth-ray check' lists what each has"),
		cause(`No space left on device|Disk quota exceeded|OutOfDiskError`, "a disk is full",
			"give Ray more room with --temp-dir and --spill-dir"),
		cause(`Too many open files`, "Ray ran out of file descriptors",
			"berth raises the soft limit; ask the administrators for a higher hard limit (ulimit -Hn)"),
		cause(`can't start new thread|pthread_create.*(failed|Resource temporarily)|thread: Resource temporarily unavailable|fork: retry`,
			"Ray hit the limit on processes and threads",
			"lower --num-cpus or set OMP_NUM_THREADS=1; 'berth-ray check' shows the limit"),
		cause(`SIGBUS received|Bus error`, "/dev/shm filled up under the object store", "lower --object-store-memory"),
		cause(`(CUDA|HIP) out of memory|CUDA error: out of memory`, "a GPU's memory ran out",
			"use a smaller batch or model, or put fewer tasks on each GPU"),
		cause(`OutOfMemoryError|MemoryError|std::bad_alloc|Cannot allocate memory|oom-kill|node running low on memory`, "memory ran out",
			"ask for more memory, or run fewer tasks at once"),
		cause(`AF_UNIX path length`, "a socket's path is too long", "use berth's --temp-dir in place of Ray's"),
		cause(`Please use HIP_VISIBLE_DEVICES|Inconsistent values found|invalid device ordinal|Attempting to start raylet with`,
			"the GPU masks disagree", "do not set CUDA_, HIP_ or ROCR_VISIBLE_DEVICES in --setup or in the container"),
		cause(`InvalidAuthToken|AuthenticationError|[Ii]nvalid or missing auth`, "a process has the wrong Ray token",
			"do not set RAY_AUTH_TOKEN; a container must see the node's /tmp"),
		transient(cause(`(?i)address already in use|already occupied|Failed to start the grpc server`, "a port was taken",
			"another program took it after berth chose it; try again")),
		transient(cause(`Timed out waiting for file|timed out during startup|have not registered within the timeout|failed to start\. Timeout after`,
			"Ray's processes started too slowly", "a cold shared filesystem does this; try --stage-env")),
		cause(`No available ports`, "Ray ran out of worker ports", "widen or drop the --min-worker-port range in --ray-arg"),
		cause(`No available agent|(?i:runtime env agent).*(refused|timed out)`, "one of Ray's agents is not running",
			"install \"ray[default]\"; 'berth-ray check' shows the limits that can stop it"),
		cause(`Failed to connect to (the )?GCS|Could not read '.*' from GCS|Unable to connect to GCS`, "the node cannot reach the head",
			"'berth-ray check' tests the network; --iface chooses another"),
		cause(`marked (as )?dead because|NodeDiedError`, "a node died, or was too busy to answer the head",
			"see that node's raylet.out and cgroup.txt in the archive of berth-dump; lower --num-cpus if it was overloaded"),
		cause(`SIG(SEGV|ILL) received|Segmentation fault|Illegal instruction`, "a process crashed in native code",
			"its .err file has the stack; check that compiled packages suit these nodes"),
	}
})

// Line returns the cause that one line of a log shows.
func Line(line string) (Cause, bool) {
	cause, shown := Lines([]string{line})
	return cause, len(shown) > 0
}

// Lines returns the likeliest cause, and the lines that show it. There are none if no cause is known.
func Lines(lines []string) (cause Cause, shown []string) {
	for _, cause := range causes() {
		for _, line := range lines {
			if cause.pattern.MatchString(line) {
				shown = append(shown, line)
			}
		}
		if len(shown) > 0 {
			return cause, shown
		}
	}
	return Cause{}, nil
}
