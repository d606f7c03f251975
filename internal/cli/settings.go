package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/backend"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/settings"
)

// applySettings gives each flag that is a setting, and is not on the command line, its value from the environment
// or a settings file. It then chooses the scheduler.
func (c *Context) applySettings(flags []urfave.Flag) error {
	c.origins = map[string]string{}
	if err := c.fill(flags, settings.FromEnvironment); err != nil {
		return err
	}
	files, err := settings.Load(settings.Paths()...)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	profile, err := c.profile(files)
	if err != nil {
		return err
	}
	if err := c.fill(flags, func(key string) settings.Value { return files.Lookup(profile, key) }); err != nil {
		return err
	}
	c.Scheduler, err = backend.Named(c.Flags.String("scheduler"))
	return exit.Usage.Wrap(err)
}

// fill gives the settings that have no value yet the one from this source.
func (c *Context) fill(flags []urfave.Flag, source func(key string) settings.Value) error {
	for _, flag := range flags {
		key := flag.Names()[0]
		if !settings.IsKey(key) || c.Flags.IsSet(key) {
			continue
		}
		value := source(key)
		for _, item := range value.Items {
			option := optionOf(flag)
			if err := c.Flags.Set(key, option.expandHome(item)); err != nil {
				return exit.Usage.Errorf("%s: %s: %q: %w", value.Origin, key, item, option.explain(err))
			}
			c.origins[key] = value.Origin
		}
	}
	return nil
}

// profile is the name of the section that applies, which need not exist.
func (c *Context) profile(files settings.Files) (string, error) {
	if !files.HasProfiles() {
		return "", nil
	}
	if name := c.Flags.String("cluster"); name != "" {
		if !files.HasProfile(name) {
			c.Logf("no settings file has a profile [cluster.%s]; using the top-level settings", name)
		}
		return name, nil
	}
	// The scheduler names the default profile, so no profile has a say in which one is asked.
	name := c.Flags.String("scheduler")
	if top := files.Lookup("", "scheduler").Items; name == "" && len(top) > 0 {
		name = top[0]
	}
	scheduler, err := backend.Named(name)
	if err != nil {
		return "", exit.Usage.Wrap(err)
	}
	return scheduler.Cluster(c)
}

// nameOrigins adds to an error where each flag that it blames came from, if the user did not type it.
func (c *Context) nameOrigins(err error) error {
	if err == nil {
		return nil
	}
	blamed := regexp.MustCompile(`--[a-z-]+`).FindAllString(err.Error(), -1)
	for _, key := range slices.Sorted(maps.Keys(c.origins)) {
		if slices.Contains(blamed, dashed(key)) {
			err = fmt.Errorf("%w (--%s comes from %s)", err, key, c.origins[key])
		}
	}
	return err
}
