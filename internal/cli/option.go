package cli

import (
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/settings"
)

// An option is a flag as its help shows it.
type option struct {
	// spellings have their dashes.
	spellings []string
	// value stands for the flag's value, as in FILE. It is empty for a switch.
	value         string
	usage, preset string
	// variable is empty unless the flag is a setting.
	variable string
}

func optionOf(flag urfave.Flag) (o option) {
	for _, name := range flag.Names() {
		o.spellings = append(o.spellings, dashed(name))
	}
	if documented, ok := flag.(urfave.DocGenerationFlag); ok {
		o.usage = strings.ReplaceAll(documented.GetUsage(), "`", "")
		if documented.TakesValue() {
			o.value, o.preset = "VALUE", strings.Trim(documented.GetDefaultText(), `"`)
			if quoted := strings.Split(documented.GetUsage(), "`"); len(quoted) > 2 {
				o.value = quoted[1]
			}
		}
	}
	if repeats, ok := flag.(urfave.DocGenerationSliceFlag); ok && repeats.IsSliceFlag() {
		o.usage += "; may be repeated"
	}
	if key := flag.Names()[0]; settings.IsKey(key) {
		o.variable = settings.Variable(key)
	}
	return o
}

// optionsOf leaves out hidden flags.
func optionsOf(flags []urfave.Flag) (options []option) {
	for _, flag := range flags {
		if visible, ok := flag.(urfave.VisibleFlag); !ok || visible.IsVisible() {
			options = append(options, optionOf(flag))
		}
	}
	return options
}

// optionNamed is the zero option if no flag has that name.
func optionNamed(flags []urfave.Flag, name string) option {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return optionOf(flag)
		}
	}
	return option{}
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func (o option) synopsis() string {
	return strings.TrimSpace(strings.Join(o.spellings, ", ") + " " + o.value)
}

func (o option) meaning() string {
	if o.preset == "" {
		return o.usage
	}
	return o.usage + " (default: " + o.preset + ")"
}

// helpLine is a flag's line in --help.
func helpLine(flag urfave.Flag) string {
	o := optionOf(flag)
	return o.synopsis() + "\t" + o.meaning()
}

// expandHome is for a path that no shell could expand. Left alone, it would make a folder named "~".
func (o option) expandHome(value string) string {
	home, err := os.UserHomeDir()
	if err != nil || !slices.Contains([]string{"FILE", "DIR", "FOLDER", "PATH"}, o.value) || !strings.HasPrefix(value+"/", "~/") {
		return value
	}
	return home + value[1:]
}
