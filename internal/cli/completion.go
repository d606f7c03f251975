package cli

import (
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// The completions are lists of words. Asking the binary at each tab could run a program that follows "--".

func (a App) bash() string {
	var names []string
	var cases strings.Builder
	for _, c := range a.visible() {
		var words []string
		for _, o := range optionsOf(c.allFlags()) {
			words = append(words, o.spellings[0])
		}
		names = append(names, c.Name)
		fmt.Fprintf(&cases, "\t\t%s) words='%s --help' ;;\n", c.Name, strings.Join(words, " "))
	}
	return fmt.Sprintf(`_%[1]s() {
	local word=${COMP_WORDS[COMP_CWORD]} words=
	if ((COMP_CWORD == 1)); then
		words='%[3]s --help --version'
	elif [[ $word == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *' -- '* ]]; then
		case ${COMP_WORDS[1]} in
%[4]s		esac
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _%[1]s %[2]s
`, strings.ReplaceAll(a.Name, "-", "_"), a.Name, strings.Join(names, " "), &cases)
}

func (a App) zsh() string {
	var commands []string
	var cases strings.Builder
	for _, c := range a.visible() {
		var words []string
		for _, o := range optionsOf(c.allFlags()) {
			words = append(words, o.spellings[0]+":"+o.usage)
		}
		commands = append(commands, c.Name+":"+c.Summary)
		fmt.Fprintf(&cases, "\t%s) choices=(%s) ;;\n", c.Name, shellescape.QuoteCommand(words))
	}
	return fmt.Sprintf(`#compdef %s
local -a choices
if ((CURRENT == 2)); then
	choices=(%s)
elif [[ $PREFIX == -* ]] && ((${words[(i)--]} >= CURRENT)); then
	case $words[2] in
%s	esac
fi
if (($#choices)); then _describe choice choices; else _files; fi
`, a.Name, shellescape.QuoteCommand(commands), &cases)
}

func (a App) fish() string {
	var script strings.Builder
	for _, c := range a.visible() {
		fmt.Fprintf(&script, "complete -c %s -n __fish_use_subcommand -f -a %s -d %s\n", a.Name, c.Name, shellescape.Quote(c.Summary))
		for _, o := range optionsOf(c.allFlags()) {
			fmt.Fprintf(&script, "complete -c %s -n '__fish_seen_subcommand_from %s' -l %s -d %s", a.Name, c.Name,
				strings.TrimLeft(o.spellings[0], "-"), shellescape.Quote(o.usage))
			if o.value != "" {
				script.WriteString(" -r")
			}
			script.WriteString("\n")
		}
	}
	return script.String()
}
