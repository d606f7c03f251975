package diagnose

import (
	"slices"
	"testing"
)

func TestARootCauseWinsOverItsSymptoms(t *testing.T) {
	root := "OSError: [Errno 24] Too many open files"
	cause, shown := Lines([]string{"The current node timed out during startup.", root, "Failed to connect to GCS"})
	if cause.Name != "Ray ran out of file descriptors" || cause.Transient || !slices.Equal(shown, []string{root}) {
		t.Errorf("got %q from %q", cause.Name, shown)
	}
}

func TestOnlyPortsAndSlowStartsAreWorthAnotherTry(t *testing.T) {
	for line, transient := range map[string]bool{
		"bind: Address already in use": true, "Timed out waiting for file /tmp/x/metrics_agent_port": true,
		"ModuleNotFoundError: No module named 'aiohttp'": false, "RuntimeError: can't start new thread": false,
	} {
		if cause, known := Line(line); !known || cause.Transient != transient {
			t.Errorf("%s: got %+v", line, cause)
		}
	}
	for _, line := range []string{"Ray runtime started.", "Possible reasons include: (2) Invalid memory access from Raylet causing SIGSEGV or SIGBUS"} {
		if cause, known := Line(line); known {
			t.Errorf("%q shows %q", line, cause.Name)
		}
	}
}

func TestTheRayletsOwnWords(t *testing.T) {
	for line, want := range map[string]string{
		"Runtime Env Agent timed out in 30000ms":                 "one of Ray's agents is not running",
		"*** SIGSEGV received at time=1 on cpu 3 ***":            "a process crashed in native code",
		"Task was killed due to the node running low on memory.": "memory ran out",
	} {
		if cause, _ := Line(line); cause.Name != want {
			t.Errorf("%s: got %q", line, cause.Name)
		}
	}
}
