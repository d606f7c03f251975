package node

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/ray"
)

// CheckPython refuses a later program whose tasks would run in another environment than its own, because Ray's
// workers keep that of the command that started the cluster. It is called on the head.
func CheckPython(ctx context.Context, first, later ray.Wish, head Launched) error {
	if slices.Equal(first.Argv, later.Argv) && first.Dir == later.Dir && proc.Getenv(first.Env, "PATH") == proc.Getenv(later.Env, "PATH") {
		return nil
	}
	settings, err := first.Given.Settings()
	if err != nil {
		return err
	}
	of := func(wish ray.Wish, env []string) setting {
		return setting{Part: Part{Caller: wish.Caller}, Settings: settings, env: env}
	}
	// uv itself may come from --setup.
	asFound := func(wish ray.Wish) setting {
		if BuildsEnvironment(wish.Argv) {
			return of(wish, head.ProgramEnv.Apply(wish.Env))
		}
		return of(wish, wish.Env)
	}
	own := asFound(later).environmentOf(ctx, later.Argv)
	if own.command == nil { // it has no Ray, fails by itself, or is in a container
		return nil
	}
	asRun := func(wish ray.Wish) environment {
		return of(wish, head.ProgramEnv.Apply(wish.Env)).environmentOf(ctx, head.Staged.Command(wish.Argv, wish.Dir))
	}
	workers := asRun(first)
	if workers.command == nil {
		return nil
	}
	// A program that asks for what the first did gets --setup and --stage-env too, which may or may not move it.
	if own.is(workers) || own.is(asFound(first).environmentOf(ctx, first.Argv)) && asRun(later).is(workers) {
		return nil
	}
	return exit.Hint(exit.Usage.Errorf("this job's Ray cluster is already up, with another Python: its workers run in %s, and this program in %s",
		workers.prefix, own.prefix), "use that environment, or end the cluster first with 'berth-ray stop'")
}

// An environment is known by its Ray command and the folder that this is run in, or else by its prefix. One that
// cannot be found out is zero.
type environment struct {
	command     []string
	dir, prefix string
}

func (e environment) is(other environment) bool {
	// uv makes a new prefix for each run that has --with.
	return e.prefix == other.prefix || e.dir == other.dir && slices.Equal(e.command, other.command)
}

// The mark sets the prefix apart from what uv prints, which with -v includes the command itself.
const (
	prefixMark  = "berth-prefix "
	printPrefix = "import os, sys; print('berth-prefix', os.path.realpath(sys.prefix))"
)

func (s setting) environmentOf(ctx context.Context, program []string) environment {
	command, err := s.rayCommand(ctx, withoutChanges(program))
	if err != nil {
		return environment{}
	}
	e := environment{command: command, dir: s.Dir}
	switch python, known := pythonOf(command); {
	case known:
		output, err := s.output(ctx, s.Command(append(python, "-c", printPrefix)...)...)
		_, rest, printed := strings.Cut(output, prefixMark)
		if err != nil || !printed {
			return environment{}
		}
		e.prefix, _, _ = strings.Cut(rest, "\n")
	case s.Wrap != "":
		return environment{}
	default:
		e.prefix = scriptPrefix(command[0])
	}
	return e
}

// scriptPrefix follows links, such as those with which pipx puts a script on PATH.
func scriptPrefix(script string) string {
	script, _ = filepath.EvalSymlinks(script)
	return filepath.Dir(filepath.Dir(script))
}
