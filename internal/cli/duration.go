package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"
)

// DurationFlag takes a time such as 90s or 1h30m. A bare number is seconds, as it is for timeout and pdsh.
func DurationFlag(name string, preset time.Duration, usage string) *urfave.GenericFlag {
	return &urfave.GenericFlag{Name: name, Usage: usage, Value: new(duration(preset))}
}

// Duration reads a DurationFlag. It is 0 if the command has no such flag.
func (c *Context) Duration(name string) time.Duration {
	if value, ok := c.Flags.Generic(name).(*duration); ok {
		return time.Duration(*value)
	}
	return 0
}

type duration time.Duration

func (d *duration) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || parsed < 0 {
		return errors.New("not a time such as 30, 90s or 1h30m")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	short := strings.Replace(time.Duration(*d).String(), "m0s", "m", 1)
	if hours, whole := strings.CutSuffix(short, "h0m"); whole {
		return hours + "h"
	}
	return short
}
