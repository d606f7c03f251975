// Package heads is the logic of berth-head, and tells other commands where the registry is.
package heads

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// Flag is --registry.
func Flag() urfave.Flag {
	return &urfave.StringFlag{
		Name: "registry", Usage: "the registry's `FOLDER`, on a shared filesystem", DefaultText: "one per user and cluster",
		TakesFile: true,
	}
}

// Dir is the registry's folder, given the value of [Flag] and the scheduler's name for the cluster.
func Dir(flagValue, cluster string) (string, error) {
	if flagValue == "" {
		return defaultDir(cluster)
	}
	// No shell has seen a value from a settings file. Taken as a relative path, it would split the registry.
	if rest, ok := strings.CutPrefix(flagValue, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if strings.ContainsAny(flagValue[:1], "~$") {
		return "", exit.Hint(exit.Usage.Errorf("the registry %q is not a path", flagValue), "begin it with / or ~/")
	}
	return filepath.Abs(flagValue)
}

func defaultDir(cluster string) (string, error) {
	if !headnodes.IsName(cluster) {
		return "", exit.Usage.Errorf("the cluster's name %q is not a plain name", cluster)
	}
	root, err := state.Root()
	if err != nil {
		return "", err
	}
	// Left to the registry, these folders would be the group's if a group's folder held them.
	parent := filepath.Join(root, "registry")
	return filepath.Join(parent, cluster), os.MkdirAll(parent, 0o700)
}

// A site is the registry that a command line names, as seen from this cluster.
type site struct {
	*headnodes.Registry
	dir     string
	cluster string
}

func open(c *cli.Context) (site, error) {
	cluster, err := c.Scheduler.Cluster(c)
	if err != nil {
		return site{}, err
	}
	dir, err := Dir(c.Flags.String("registry"), cluster)
	return site{headnodes.Open(dir, c.Scheduler), dir, cluster}, err
}

// jobName is how a run's job is written in tables and on the command line.
func (s site) jobName(run scheduler.Run) string {
	if run.Cluster == s.cluster {
		return string(run.Job)
	}
	return run.Cluster + ":" + string(run.Job)
}

func (s site) describe(entry headnodes.Entry) string {
	owner := entry.Owner
	owner.Job = scheduler.JobID(s.jobName(owner))
	return fmt.Sprintf("%v (head %s, instance %d)", owner, entry.Head, entry.Instance)
}

// Explain adds the exit code and the remedy to an error of the registry in dir.
func Explain(err error, dir string) error {
	if _, damaged := errors.AsType[*headnodes.DamageError](err); damaged {
		return exit.Hint(err, "run: berth-head repair --registry %s", shellescape.Quote(dir))
	}
	if _, newer := errors.AsType[*headnodes.VersionError](err); newer {
		return exit.Hint(err, "upgrade berth, or choose another --registry")
	}
	switch {
	case errors.Is(err, headnodes.ErrNoFreeNode):
		return exit.Hint(exit.NoFreeNodes.Wrap(err),
			`submit again with --exclude="$(berth-head list --heads --registry %s)"`, shellescape.Quote(dir))
	case errors.Is(err, headnodes.ErrBadRequest):
		return exit.Usage.Wrap(err)
	case errors.Is(err, os.ErrPermission):
		return exit.Hint(err, "a group's registry needs a folder of that group with mode 2770, on a filesystem with hard links")
	case errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return exit.Hint(err, "name a folder that has room, and that all nodes share, with --registry or BERTH_REGISTRY")
	}
	return err
}

// onRegistry runs a command's work on its registry.
func onRegistry(c *cli.Context, work func(site) error) error {
	s, err := open(c)
	if err != nil {
		return err
	}
	return Explain(work(s), s.dir)
}
