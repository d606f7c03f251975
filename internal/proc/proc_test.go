package proc

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
)

func TestExitCodes(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(os.WriteFile(filepath.Join(dir, "bare"), []byte("exit 5"), 0o700), os.WriteFile(filepath.Join(dir, "data"), nil, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for want, spec := range map[exit.Code]Spec{
		3:   {Argv: []string{"sh", "-c", "exit $CODE"}, Env: []string{"CODE=1", "CODE=3"}, Dir: dir},
		5:   {Argv: []string{"bare"}, Env: []string{"PATH=/nowhere:."}, Dir: dir},
		125: {Argv: []string{"true"}, Dir: "/nowhere"},
		126: {Argv: []string{"./data"}, Dir: dir},
		127: {Argv: []string{"bare"}, Dir: dir},
		137: {Argv: []string{"sh", "-c", "kill -KILL $$"}, Dir: dir},
	} {
		process, err := Start(spec)
		got := exit.CodeOf(err, exit.Failed)
		if err == nil {
			got = process.Wait()
		}
		if got != want {
			t.Errorf("%v ended with %d (%v), want %d", spec.Argv, got, err, want)
		}
	}
}

func TestEndTakesTheTreeAndNoOther(t *testing.T) {
	in, out, err := os.Pipe()
	if err := errors.Join(err, Adopt()); err != nil {
		t.Fatal(err)
	}
	other, err := Start(Spec{Argv: []string{"sleep", "600"}, Dir: "/"})
	if err != nil {
		t.Fatal(err)
	}
	defer other.EndWithin(0)
	tree, err := Start(Spec{Dir: "/", Stdout: out, Argv: []string{"sh", "-c", `
		(setsid sh -c 'echo daemon; exec sleep 600' &)
		env -i setsid sh -c 'trap "" TERM; echo stubborn; exec sleep 600' &
		wait`}})
	if out.Close(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(in)
	lines.Scan()
	lines.Scan()
	// Without its mark and its parent, only its earlier sighting ties the stubborn one to the tree.
	tree.EndWithin(50 * time.Millisecond)
	_ = in.SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.ReadAll(in); err != nil {
		t.Errorf("a process still holds the pipe: %v", err)
	}
	if len(other.Tree()) != 1 {
		t.Error("another process was ended")
	}
}

func TestEnvironment(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=3=4"}
	if Getenv(env, "A") != "3=4" || !slices.Equal(Compact(env), env[1:]) || !slices.Equal(Unset(env, "A"), env[1:2]) {
		t.Errorf("got %q, %q and %q", Getenv(env, "A"), Compact(env), Unset(env, "A"))
	}
}
