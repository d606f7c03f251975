package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/exit"
)

// execute runs a command line with these settings, and returns its code and all its output.
func execute(t *testing.T, config string, run func(*Context) error, args ...string) (exit.Code, string) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv("SLURM_CLUSTER_NAME", "lab")
	output, err := os.Create(filepath.Join(dir, "output"))
	if err := errors.Join(err, os.Mkdir(filepath.Join(dir, "berth"), 0o700),
		os.WriteFile(filepath.Join(dir, "berth", "config.toml"), []byte("scheduler = 'slurm'\n"+config), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	defer func(stdout, stderr *os.File) { os.Stdout, os.Stderr = stdout, stderr }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = output, output
	flags := func() []urfave.Flag {
		return []urfave.Flag{
			&urfave.StringFlag{Name: "registry", Aliases: []string{"r"}, Usage: "a `FOLDER`"}, &urfave.IntFlag{Name: "threads-per-core"},
			&urfave.StringSliceFlag{Name: "srun-arg"}, JSONFlag(), &urfave.BoolFlag{Name: "stage-env"},
			DurationFlag("timeout", time.Hour, "wait for `TIME`"),
		}
	}
	code := App{Name: "berth", Commands: []Command{
		{Name: "copy", Args: "FILE... [-- OPTION...]", Flags: flags(), Run: run},
		{Name: "run", Args: "-- PROGRAM", Flags: flags(), RunsProgram: true, Run: run},
		{Name: "list", Flags: flags(), Run: run},
	}}.Execute(args)
	printed, _ := os.ReadFile(output.Name())
	return code, string(printed)
}

func show(c *Context) error {
	fmt.Printf("%q %v %q %q %q", c.Flags.String("registry"), c.Flags.Bool("json"), c.Flags.StringSlice("srun-arg"), c.Operands, c.Passed)
	return nil
}

func TestFlagsMayStandAnywhereExceptAfterAProgram(t *testing.T) {
	for line, want := range map[string]string{
		"copy a --registry x b --json":        `"x" true [] ["a" "b"] []`,
		"copy - -r=x -- --json":               `"x" false [] ["-"] ["--json"]`,
		"copy --registry -- a":                `"--" false [] ["a"] []`,
		"copy help":                           `"" false [] ["help"] []`,
		"run --json python --registry -- x":   `"" true [] [] ["python" "--registry" "--" "x"]`,
		"run --srun-arg --a,b -- ls --help":   `"" false ["--a,b"] [] ["ls" "--help"]`,
		"list --srun-arg=a --srun-arg b --":   `"" false ["a" "b"] [] []`,
		"run x --generate-bash-completion":    `"" false [] [] ["x" "--generate-bash-completion"]`,
		"list --json=false --scheduler LOCAL": `"" false [] [] []`,
	} {
		if code, got := execute(t, "", show, strings.Fields(line)...); code != exit.OK || got != want {
			t.Errorf("%s: exit %d, %s; want %s", line, code, got, want)
		}
	}
}

func TestBadUsageExits2AndRunsNothing(t *testing.T) {
	for _, c := range []struct{ config, line, want string }{
		{"", "", "no command given\nhint: choose copy, run or list"},
		{"", "lsit", "unknown command \"lsit\"\nhint: did you mean 'berth list'?"},
		{"", "help lsit", `unknown command "lsit"`},
		{"", "--help lsit", `unknown command "lsit"`},
		{"", "python train.py", "choose copy, run or list"},
		{"", "--json list", "flags go after the command"},
		{"", "list --srun_args x", "unknown flag --srun_args\nhint: did you mean --srun-arg?"},
		{"", "list -x", "unknown flag -x\n"},
		{"", "list --json=maybe", `--json: "maybe": not true or false`},
		{"", "list --timeout 00:05:00", `--timeout: "00:05:00": not a time such as`},
		{"", "list --nope", "see 'berth list --help'"},
		{"", "copy --time 5", "did you mean --timeout? If not: options to pass on go after --"},
		{"", "run --time 5", "did you mean --timeout?\n"},
		{"", "copy a --registry", "--registry needs a value"},
		{"", "list extra", `unexpected argument "extra"`},
		{"", "list --threads-per-core two", `--threads-per-core: "two": not a count`},
		{"", "list --scheduler pbs", `"pbs"`},
		{"nope = 1", "run true", `config.toml: unknown key "nope"`},
		{"[cluster.lab]\nthreads-per-core = 'two'", "list", `[cluster.lab]: threads-per-core: "two": not a count`},
		{"stage-env = 'yes'", "list", `stage-env: "yes": not true or false`},
		{"[cluster.lab]\nscheduler = 'pbs'", "list", `"pbs"`},
	} {
		ran := func(*Context) error { return nil }
		if code, got := execute(t, c.config, ran, strings.Fields(c.line)...); code != exit.Usage || !strings.Contains(got, c.want) {
			t.Errorf("%q: exit %d, %q; want %q", c.line, code, got, c.want)
		}
	}
}

func TestSettingsTakeTheirTurn(t *testing.T) {
	const config = "registry = 'top'\nsrun-arg = ['a', 'b']\n[cluster.lab]\nregistry = 'lab'\n[cluster.far]\nregistry = 'far'"
	for _, c := range []struct{ variable, line, want string }{
		{"env", "list -r flag --srun-arg c", `"flag" false ["c"]`},
		{"env", "list --cluster far", `"env" false ["a" "b"]`},
		{"", "list --cluster far", `"far"`},
		{"", "list", `"lab"`},
		{"", "list --scheduler local", `"top"`},
		{"", "list --cluster typo", "[cluster.typo]; using the top-level settings\n\"top\""},
	} {
		t.Setenv("BERTH_REGISTRY", c.variable)
		if code, got := execute(t, config, show, strings.Fields(c.line)...); code != exit.OK || !strings.Contains(got, c.want) {
			t.Errorf("%q: exit %d, %q; want %q", c.line, code, got, c.want)
		}
	}
}

func TestAProfileOutranksTheTopForTheSchedulerToo(t *testing.T) {
	scheduler := func(c *Context) error { fmt.Print(c.Flags.String("scheduler")); return nil }
	for line, want := range map[string]string{
		"list": "slurm", "list --cluster laptop": "local", "list --cluster laptop --scheduler slurm": "slurm",
	} {
		if _, got := execute(t, "[cluster.laptop]\nscheduler = 'local'", scheduler, strings.Fields(line)...); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAnErrorSaysWhereAFlagThatWasNotTypedComesFrom(t *testing.T) {
	refuse := func(*Context) error { return exit.Hint(exit.Partial.Errorf("--registry is bad"), "mend it") }
	t.Setenv("BERTH_REGISTRY", "x")
	for line, want := range map[string]string{
		"list":      "berth: --registry is bad (--registry comes from BERTH_REGISTRY)\nhint: mend it\n",
		"list -r y": "berth: --registry is bad\nhint: mend it\n",
	} {
		if code, got := execute(t, "srun-arg = ['a']", refuse, strings.Fields(line)...); code != exit.Partial || got != want {
			t.Errorf("%s: exit %d, %q", line, code, got)
		}
	}
}

func TestATildeIsTheHomeWhereNoShellCouldExpandIt(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for _, c := range []struct{ config, line, want string }{
		{"registry = '~/a'", "list", `"/home/me/a"`},
		{"", "list --registry=~/a/", `"/home/me/a/"`},
		{"", "list -r=~", `"/home/me"`},
		{"", "list --registry ~/quoted", `"~/quoted"`},
		{"", "list --registry=~a --srun-arg=~/a", `"~a" false ["~/a"]`},
	} {
		if _, got := execute(t, c.config, show, strings.Fields(c.line)...); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q %s: got %s, want %s", c.config, c.line, got, c.want)
		}
	}
}

func TestHelpAndVersionAreAlsoWords(t *testing.T) {
	for line, want := range map[string]string{
		"help": "COMMANDS:", "help copy": "wait for TIME (default: 1h)", "--help copy": "--srun-arg VALUE  ", "version": "berth version ",
	} {
		if code, got := execute(t, "", show, strings.Fields(line)...); code != exit.OK || !strings.Contains(got, want) {
			t.Errorf("%s: exit %d, %q", line, code, got)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"30", "1h0m30s", "10m0.5s", "1H", "-1", "NaN"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		var first, again duration
		if first.Set(typed) != nil || first == 0 {
			return
		}
		if err := again.Set(first.String()); err != nil || again != first || first < 0 {
			t.Errorf("%q is shown as %q, which is %d and not %d: %v", typed, &first, again, first, err)
		}
	})
}

func FuzzArrange(f *testing.F) {
	f.Add("a --dir -- -j --dir=x -- b --dir", true)
	f.Fuzz(func(t *testing.T, line string, runsProgram bool) {
		words := strings.Split(line, " ")
		command := Command{Name: "c", RunsProgram: runsProgram, Flags: []urfave.Flag{&urfave.StringFlag{Name: "dir"}}}
		arranged, passed := command.arrange(words)
		if len(arranged)-1+len(passed) > len(words) || !slices.Equal(passed, words[len(words)-len(passed):]) {
			t.Errorf("%q became %q and %q", words, arranged, passed)
		}
	})
}

func TestOwnFailuresDoNotLookLikeTheProgramsCodes(t *testing.T) {
	fail := func(*Context) error { return errors.New("broke") }
	for command, want := range map[string]exit.Code{"list": exit.Failed, "run": exit.Internal} {
		if code, got := execute(t, "", fail, command); code != want || got != "berth: broke\n" {
			t.Errorf("%s: exit %d, %q", command, code, got)
		}
	}
}

func TestTablesKeepCellsAsText(t *testing.T) {
	table := func(*Context) error { return PrintTable([]string{"A", "B"}, [][]string{{"x\ty\n", "\x1b"}}) }
	if _, got := execute(t, "", table, "list"); got != "A       B\nx\\ty\\n  \\x1b\n" {
		t.Errorf("got %q", got)
	}
}

func TestASignalCancelsTheCommandButNohupHolds(t *testing.T) {
	signal.Ignore(syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	_, got := execute(t, "", func(c *Context) error {
		if !signal.Ignored(syscall.SIGHUP) {
			return errors.New("SIGHUP is no longer ignored")
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		<-c.Done()
		return context.Cause(c)
	}, "list")
	if !strings.Contains(got, "terminated") {
		t.Errorf("got %q", got)
	}
}
