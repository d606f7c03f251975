package cli

import (
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/settings"
)

// applySettings gives each flag that is a setting, and is not on the command line, its value from the environment
// or a settings file.
func (c *Context) applySettings(flags []urfave.Flag) error {
	var keys []string
	for _, flag := range flags {
		if key := flag.Names()[0]; settings.IsKey(key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		variable := settings.Variable(key)
		if value := os.Getenv(variable); value != "" {
			if err := c.setDefault(key, settings.Value{Items: []string{value}, Origin: variable}); err != nil {
				return err
			}
		}
	}
	files, err := settings.Load(settings.Paths()...)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	// The scheduler names the default profile, so it is chosen before a profile can change it.
	if err := c.setDefault("scheduler", files.Lookup("", "scheduler")); err != nil {
		return err
	}
	if err := c.chooseScheduler(); err != nil {
		return err
	}
	profile, err := c.profile(files)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := c.setDefault(key, files.Lookup(profile, key)); err != nil {
			return err
		}
	}
	return c.chooseScheduler()
}

func (c *Context) profile(files settings.Files) (string, error) {
	if name := c.Flags.String("cluster"); name != "" {
		if len(files.Profiles()) > 0 && !files.HasProfile(name) {
			c.Logf("no settings file has a profile [cluster.%s]; using the top-level settings", name)
		}
		return name, nil
	}
	if len(files.Profiles()) == 0 {
		return "", nil
	}
	return c.Scheduler.Cluster(c)
}

func (c *Context) setDefault(key string, value settings.Value) error {
	if c.Flags.IsSet(key) {
		return nil
	}
	for _, item := range value.Items {
		if err := c.Flags.Set(key, item); err != nil {
			return exit.Usage.Errorf("%s: bad value %q for %s: %w", value.Origin, item, key, err)
		}
	}
	return nil
}
