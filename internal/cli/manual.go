package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/settings"
	"github.com/berth-hpc/berth/internal/version"
)

// generateFlag makes a binary describe itself, so that the manual and the completions cannot drift from the flags.
const generateFlag = "--generate"

func (a App) generate(what string) error {
	generators := map[string]func() string{
		"bash": a.bash, "zsh": a.zsh, "fish": a.fish, "man": a.man, "markdown": a.markdown, "settings": settingsTable,
	}
	generator, ok := generators[what]
	if !ok {
		return exit.Usage.Errorf("%s %q: choose bash, zsh, fish, man, markdown or settings", generateFlag, what)
	}
	_, err := fmt.Print(generator())
	return err
}

func (a App) visible() []Command {
	return slices.DeleteFunc(slices.Clone(a.Commands), func(c Command) bool { return c.Hidden })
}

// prose keeps help text from being taken for Markdown.
func prose(help string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "|", `\|`, "[", `\[`, "`", "\\`").Replace(help)
}

func sentence(summary string) string { return strings.ToUpper(summary[:1]) + prose(summary[1:]) + "." }

// describe writes a section for each command, in which list shows its flags.
func (a App) describe(list func([]option) string) string {
	var page strings.Builder
	for _, c := range a.visible() {
		fmt.Fprintf(&page, "### %s %s\n\n%s\n\n```\n%s\n```\n\n", a.Name, c.Name,
			sentence(c.Summary), strings.TrimSpace(a.Name+" "+c.Name+" [FLAGS] "+c.Args))
		if c.Help != "" {
			fmt.Fprintf(&page, "%s\n\n", prose(c.Help))
		}
		if options := optionsOf(c.Flags); len(options) > 0 {
			page.WriteString(list(options))
		}
		if c.Example != "" {
			fmt.Fprintf(&page, "Example:\n\n```\n%s\n```\n\n", c.Example)
		}
	}
	return page.String()
}

func flagTable(options []option) string {
	table := "| Flag | Meaning | Default | Setting |\n|---|---|---|---|\n"
	for _, o := range options {
		if o.variable != "" {
			o.variable = "`" + o.variable + "`"
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", strings.ReplaceAll(o.synopsis(), "|", `\|`), prose(o.usage), prose(o.preset), o.variable)
	}
	return table + "\n"
}

func (a App) markdown() string {
	return fmt.Sprintf("## %s\n\n%s\n\n%s", a.Name, sentence(a.Summary), a.describe(flagTable))
}

func settingsTable() string {
	page := "## Flags of every command\n\n" + flagTable(optionsOf(Command{}.allFlags())) +
		"A TIME is written as `90s`, `5m` or `1h30m`. A bare number is seconds.\n\n" +
		"## Settings\n\n| Key | Variable | In a file |\n|---|---|---|\n"
	for _, key := range settings.Keys() {
		page += fmt.Sprintf("| `%s` | `%s` | %s |\n", key, settings.Variable(key), settings.Shape(key))
	}
	return page
}

func flagList(options []option) (list string) {
	for _, o := range options {
		list += fmt.Sprintf("**%s**\n: %s", prose(o.synopsis()), prose(o.meaning()))
		if o.variable != "" {
			list += " (setting: " + o.variable + ")"
		}
		list += "\n\n"
	}
	return list
}

func (a App) man() string {
	page := string(md2man.Render(fmt.Appendf(nil, `%% "%s" "1" "" "berth %s" "berth"

# NAME

%s - %s

# COMMANDS

%s# FLAGS OF EVERY COMMAND

%sA TIME is written as 90s, 5m or 1h30m. A bare number is seconds.

# SETTINGS

A flag that is a setting takes its value from the command line, or else from its variable, or else from its name as a
key in ~/.config/berth/config.toml or /etc/berth/config.toml.

# SEE ALSO

The manual is in share/doc/berth, beside the bin folder that holds this program.
`, strings.ToUpper(a.Name), version.String(), a.Name, prose(a.Summary), a.describe(flagList), flagList(optionsOf(Command{}.allFlags())))))
	// Hyphens would break flags and variables. md2man turns them off too early, before the title turns them on.
	return strings.Replace(page, "\n.SH", "\n.nh\n.SH", 1)
}
