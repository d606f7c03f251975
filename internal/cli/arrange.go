package cli

import "strings"

// asFlags turns the commands "help [COMMAND]" and "version" into the flags that do their work.
func asFlags(args []string) []string {
	if len(args) == 0 {
		return args
	}
	switch args[0] {
	case "help", "--help", "-h":
		if len(args) > 1 {
			return []string{args[1], "--help"}
		}
		return []string{"--help"}
	case "version":
		return []string{"--version"}
	}
	return args
}

// arrange moves flags before operands, which the flag parser needs and people do not expect, and takes off the
// words that are passed on: those after "--", or a program and its arguments.
func (c Command) arrange(args []string) (arranged, passed []string) {
	flags := c.allFlags()
	arranged = []string{c.Name}
	var operands []string
	for i := 0; i < len(args) && passed == nil; i++ {
		switch arg := args[i]; {
		case arg == "--":
			passed = args[i+1:]
		case len(arg) > 1 && arg[0] == '-':
			spelling, value, joined := strings.Cut(arg, "=")
			option := optionNamed(flags, strings.TrimLeft(spelling, "-"))
			switch {
			case joined:
				arranged = append(arranged, spelling+"="+option.expandHome(value))
			case option.value == "":
				arranged = append(arranged, arg)
			case i+1 == len(args):
				return append(arranged, arg), nil // the parser must not take an operand for the missing value
			default:
				i++
				arranged = append(arranged, arg, args[i])
			}
		case c.RunsProgram:
			passed = args[i:]
		default:
			operands = append(operands, arg)
		}
	}
	return append(arranged, operands...), passed
}
