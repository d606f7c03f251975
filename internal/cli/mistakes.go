package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
)

func seeHelp(c *urfave.Context, err error) error {
	return exit.Hint(exit.Usage.Wrap(err), "see '%s --help'", c.Command.HelpName)
}

// commandMistake is the error for a command line that names no command.
func (a App) commandMistake(args urfave.Args) error {
	var names []string
	for _, c := range a.visible() {
		names = append(names, c.Name)
	}
	err := exit.Usage.Errorf("no command given")
	if args.Present() {
		err = exit.Usage.Errorf("unknown command %q", args.First())
	}
	if meant := text.Closest(args.First(), names); meant != "" {
		return exit.Hint(err, "did you mean '%s %s'?", a.Name, meant)
	}
	last := len(names) - 1
	return exit.Hint(err, "choose %s or %s; see '%s --help'", strings.Join(names[:last], ", "), names[last], a.Name)
}

func flagBeforeCommand(c *urfave.Context, _ error, _ bool) error {
	return exit.Hint(exit.Usage.Errorf("flags go after the command"), "see '%s --help'", c.App.Name)
}

// flagMistake rewords an error of Go's flag package, which has them only as text and spells each flag with one dash.
func (c Command) flagMistake(parsed *urfave.Context, err error, _ bool) error {
	badValue := regexp.MustCompile(`^invalid (?:boolean )?value (".*") for (?:flag )?-([\w-]+): (.*)$`)
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		return c.unknownFlag(parsed, name)
	}
	if name, ok := strings.CutPrefix(err.Error(), "flag needs an argument: -"); ok {
		err = fmt.Errorf("%s needs a value", dashed(name))
	} else if parts := badValue.FindStringSubmatch(err.Error()); parts != nil {
		quoted, name, cause := parts[1], parts[2], errors.New(parts[3])
		err = fmt.Errorf("%s: %s: %w", dashed(name), quoted, optionNamed(c.allFlags(), name).explain(cause))
	}
	return seeHelp(parsed, err)
}

func (c Command) unknownFlag(parsed *urfave.Context, name string) error {
	var names, hints []string
	for _, flag := range parsed.Command.VisibleFlags() {
		names = append(names, flag.Names()[0])
	}
	if meant := text.Closest(name, names); meant != "" {
		hints = append(hints, "did you mean "+dashed(meant)+"?")
	}
	if !c.RunsProgram && strings.Contains(c.Args, "-- ") {
		hints = append(hints, fmt.Sprintf("options to pass on go after --, as in '%s %s'", parsed.Command.HelpName, c.Args))
	}
	err := fmt.Errorf("unknown flag %s", dashed(name))
	if hints == nil {
		return seeHelp(parsed, err)
	}
	return exit.Hint(exit.Usage.Wrap(err), "%s", strings.Join(hints, " If not: "))
}

// explain replaces the flag package's "parse error", which only switches and integers give.
func (o option) explain(err error) error {
	switch {
	case err.Error() != "parse error":
		return err
	case o.value == "":
		return errors.New("not true or false")
	}
	return errors.New("not a count such as 4")
}
