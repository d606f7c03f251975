package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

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
			&urfave.StringFlag{Name: "registry", Aliases: []string{"r"}}, &urfave.IntFlag{Name: "threads-per-core"},
			&urfave.StringSliceFlag{Name: "srun-arg"}, JSONFlag(),
		}
	}
	code := App{Name: "berth", Commands: []Command{
		{Name: "copy", Args: "FILE...", Flags: flags(), Run: run},
		{Name: "run", Args: "PROGRAM", Flags: flags(), RunsProgram: true, Run: run},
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
		{"", "", "no command given"},
		{"", "lsit", `unknown command "lsit"`},
		{"", "--nope", "-nope"},
		{"", "run --nope", "see 'berth run --help'"},
		{"", "copy a --registry", "needs an argument"},
		{"", "list extra", `unexpected argument "extra"`},
		{"", "list --threads-per-core two", `"two"`},
		{"", "list --scheduler pbs", `"pbs"`},
		{"nope = 1", "run true", `config.toml: unknown key "nope"`},
		{"[cluster.lab]\nthreads-per-core = 'two'", "list", `[cluster.lab]: bad value "two"`},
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
