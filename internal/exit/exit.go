// Package exit holds berth's exit codes and the one form in which it reports an error.
package exit

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/scheduler"
)

// A Code is a process's exit status. As an error it ends berth with that status and no message.
type Code int

// The codes are a contract with users' scripts.
const (
	OK          Code = 0
	Failed      Code = 1
	Usage       Code = 2 // bad usage or input; nothing changed
	Partial     Code = 3 // some nodes failed; the others' results are complete
	TryAgain    Code = 75
	Timeout     Code = 124
	Internal    Code = 125 // berth or a node failed, in a command that runs the user's program
	CannotRun   Code = 126
	NotFound    Code = 127
	SignalBase  Code = 128
	NoFreeNodes Code = 129
)

func (c Code) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Err is nil for OK, and c otherwise.
func (c Code) Err() error {
	if c == OK {
		return nil
	}
	return c
}

// Errorf returns an error that ends berth with this code.
func (c Code) Errorf(format string, args ...any) error { return c.Wrap(fmt.Errorf(format, args...)) }

// Wrap gives err this code, in place of any that it had. A nil error stays nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &coded{err, c}
}

type coded struct {
	error
	code Code
}

func (e *coded) Unwrap() error { return e.error }

// CodeOf is the code for err, or fallback if nothing in err decides it.
func CodeOf(err error, fallback Code) Code {
	if err == nil {
		return OK
	}
	if e, ok := errors.AsType[*coded](err); ok {
		return e.code
	}
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	switch {
	case errors.Is(err, scheduler.ErrNoJob), errors.Is(err, scheduler.ErrUnknownJob):
		return Usage
	case errors.Is(err, scheduler.ErrUnavailable) && fallback != Internal:
		// Where the user's program has the other codes, 75 could be mistaken for its own.
		return TryAgain
	}
	return fallback
}

type hinted struct {
	error
	hint string
}

func (e *hinted) Unwrap() error { return e.error }

// Hint adds the fix for an error, which is shown on a line of its own. A nil error stays nil.
func Hint(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return &hinted{err, fmt.Sprintf(format, args...)}
}

const hintPrefix = "\nhint: "

// Describe is err's message with its hint.
func Describe(err error) string {
	if e, ok := errors.AsType[*hinted](err); ok {
		return err.Error() + hintPrefix + e.hint
	}
	return err.Error()
}

// Parse undoes Describe, for an error that crossed the network as text.
func Parse(description string) error {
	message, hint, found := strings.Cut(strings.TrimSpace(description), hintPrefix)
	if !found {
		return errors.New(message)
	}
	return Hint(errors.New(message), "%s", hint)
}

// Print reports err as program's. It prints nothing for nil or a bare Code.
func Print(w io.Writer, program string, err error) {
	if _, silent := err.(Code); err != nil && !silent { //nolint:errorlint // a wrapped Code has a message
		fmt.Fprintf(w, "%s: %s\n", program, text.Block(Describe(err)))
	}
}
