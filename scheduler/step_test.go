package scheduler

import (
	"io"
	"os/exec"
	"strings"
	"testing"
)

func TestALauncherIsTriedAgainWithItsInputIntact(t *testing.T) {
	launcher := exec.CommandContext(t.Context(), "sh", "-c", `if [ -e tried ]; then cat; echo final >&2; else touch tried; echo busy >&2; fi; exit 1`)
	launcher.Dir = t.TempDir()
	step, err := StartStepAgainIf(func(messages string) bool { return strings.Contains(messages, "busy") }, launcher)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.WriteString(step.Stdin(), "greeting"); err != nil {
		t.Fatal(err)
	}
	step.Stdin().Close()
	if output, _ := io.ReadAll(step.Stdout()); string(output) != "greeting" || step.Messages() != "busy\nfinal" {
		t.Errorf("got %q and %q", output, step.Messages())
	}
}
