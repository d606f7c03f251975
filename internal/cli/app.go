// Package cli is what berth's binaries share: flags, settings, output and the way out of the process.
package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/version"
)

// An App is one binary.
type App struct {
	Name     string
	Summary  string
	Commands []Command
}

// A Command is one subcommand.
type Command struct {
	Name    string
	Summary string
	// Args describes the operands in the help, such as "SRC... DEST". A command without it takes none.
	Args string
	// Help is a paragraph or two, and Example a command line that works as it stands.
	Help    string
	Example string
	Flags   []urfave.Flag
	Hidden  bool
	// RunsProgram marks a command that runs the user's program. The first operand ends berth's flags, and
	// berth's own failures exit 125.
	RunsProgram bool
	// OwnsSignals leaves SIGINT, SIGTERM and SIGHUP to the command. Otherwise they cancel its context.
	OwnsSignals bool
	Run         func(*Context) error
}

// Main runs the app and exits.
func (a App) Main() { os.Exit(int(a.Execute(os.Args[1:]))) }

// Execute runs one command line and reports its error.
func (a App) Execute(args []string) exit.Code {
	fallback := exit.Failed
	var passed []string
	args = asFlags(args)
	if index := slices.IndexFunc(a.Commands, func(c Command) bool { return len(args) > 0 && c.Name == args[0] }); index >= 0 {
		command := a.Commands[index]
		if command.RunsProgram {
			fallback = exit.Internal
		}
		args, passed = command.arrange(args[1:])
	}
	var err error
	if len(args) == 2 && args[0] == generateFlag {
		err = a.generate(args[1])
	} else {
		err = a.build(passed).Run(append([]string{a.Name}, args...))
	}
	exit.Print(os.Stderr, a.Name, err)
	return exit.CodeOf(err, fallback)
}

func (a App) build(passed []string) *urfave.App {
	urfave.FlagStringer = helpLine
	app := &urfave.App{
		Name:                      a.Name,
		HelpName:                  a.Name,
		Usage:                     a.Summary,
		Version:                   version.String(),
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		OnUsageError:              flagBeforeCommand,
		ExitErrHandler:            func(*urfave.Context, error) {},
		Action:                    func(c *urfave.Context) error { return a.commandMistake(c.Args()) },
	}
	for _, command := range a.Commands {
		app.Commands = append(app.Commands, command.build(passed))
	}
	return app
}

func (c Command) build(passed []string) *urfave.Command {
	description := c.Help
	if c.Example != "" {
		description = strings.TrimSpace(description + "\n\nExample:\n  " + c.Example)
	}
	flags := c.allFlags()
	return &urfave.Command{
		Name:            c.Name,
		Usage:           c.Summary,
		ArgsUsage:       c.Args,
		Description:     description,
		Flags:           flags,
		Hidden:          c.Hidden,
		HideHelpCommand: true,
		OnUsageError:    c.flagMistake,
		Action: func(parsed *urfave.Context) error {
			ctx := &Context{Context: parsed.Context, Flags: parsed, Operands: parsed.Args().Slice(), Passed: passed}
			if extra := slices.Concat(ctx.Operands, passed); c.Args == "" && len(extra) > 0 {
				return ctx.Usagef("unexpected argument %q", extra[0])
			}
			if !c.OwnsSignals {
				signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
				if !signal.Ignored(syscall.SIGHUP) { // listening would undo nohup
					signals = append(signals, syscall.SIGHUP)
				}
				var stop context.CancelFunc
				ctx.Context, stop = signal.NotifyContext(ctx.Context, signals...)
				defer stop()
			}
			if err := ctx.applySettings(flags); err != nil {
				return ctx.nameOrigins(err)
			}
			return ctx.nameOrigins(c.Run(ctx))
		},
	}
}

func (c Command) allFlags() []urfave.Flag {
	return append(slices.Clone(c.Flags),
		&urfave.StringFlag{Name: "cluster", Usage: "use the settings of profile `NAME`", DefaultText: "the scheduler's cluster"},
		&urfave.StringFlag{Name: "scheduler", Usage: "`NAME`: slurm or local", DefaultText: "slurm where it is installed"},
	)
}
