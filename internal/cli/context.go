package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

// A Context is one call of a command, with its settings applied to its flags.
type Context struct {
	context.Context
	Flags    *urfave.Context
	Operands []string
	// Passed holds the words after "--", or the user's program and its arguments.
	Passed    []string
	Scheduler scheduler.Scheduler

	// origins has the variable or file of each flag that the command line left to one.
	origins map[string]string
}

// Usagef returns an error for a wrong command line.
func (c *Context) Usagef(format string, args ...any) error {
	return seeHelp(c.Flags, fmt.Errorf(format, args...))
}

// Logf tells the user something on stderr, under the program's name.
func (c *Context) Logf(format string, args ...any) {
	exit.Print(os.Stderr, c.Flags.App.Name, fmt.Errorf(format, args...))
}

// JSONFlag is the --json of every command that prints a table.
func JSONFlag() urfave.Flag {
	return &urfave.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

// PrintJSON writes a result to stdout.
func PrintJSON[T any](result T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// PrintTable writes aligned columns to stdout. Whatever a cell holds stays text.
func PrintTable(header []string, rows [][]string) error {
	_, err := os.Stdout.WriteString(text.Table(append([][]string{header}, rows...)))
	return err
}
