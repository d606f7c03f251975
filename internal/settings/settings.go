// Package settings reads the variables and TOML files that give flags their defaults.
package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
)

const maxFileBytes = 64 << 10

// A Value is a setting as its flag takes it, with the place that it came from.
type Value struct {
	Items  []string
	Origin string
}

// FromEnvironment reads a setting's variable. One that is unset or empty has no items.
func FromEnvironment(key string) Value {
	if value := os.Getenv(Variable(key)); value != "" {
		return Value{[]string{value}, Variable(key)}
	}
	return Value{}
}

type section map[string]Value

// Files holds the sections of all files by profile name, with "" for the top. Earlier files win.
type Files map[string]section

// Paths lists the settings files, the user's first.
func Paths() []string {
	const site = "/etc/berth/config.toml"
	dir, err := os.UserConfigDir()
	if err != nil {
		return []string{site}
	}
	return []string{filepath.Join(dir, "berth", "config.toml"), site}
}

// Load reads the files that exist.
func Load(paths ...string) (Files, error) {
	files := Files{}
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		err = files.read(file, path)
		file.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return files, nil
}

// Lookup finds a key in the profile, or else at the top. A key that is set nowhere has no items.
func (f Files) Lookup(profile, key string) Value {
	if value, ok := f[strings.ToLower(profile)][key]; ok {
		return value
	}
	return f[""][key]
}

// HasProfiles reports whether any file has a [cluster.NAME] section. A file that was read has a top, even an empty one.
func (f Files) HasProfiles() bool { return len(f) > 1 }

// HasProfile reports whether any file has the section [cluster.name].
func (f Files) HasProfile(name string) bool { return f[strings.ToLower(name)] != nil }

// A document is TOML of a shape that is not yet known.
type document = map[string]any

func (f Files) read(file io.Reader, path string) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("larger than %d bytes", maxFileBytes)
	}
	var top document
	if err := toml.Unmarshal(data, &top); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return exit.Hint(fmt.Errorf("line %d: %w", line, err),
				`write key = "text", key = 4 or key = true, with plain quotes and spaces`)
		}
		return err
	}
	named := map[string]bool{"": true}
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if canonical(key) != "cluster" {
			continue
		}
		profiles, ok := top[key].(document)
		if !ok {
			return fmt.Errorf("%q must be a section such as [cluster.NAME]; choose a profile with --cluster", key)
		}
		if err := f.addProfiles(profiles, path, named); err != nil {
			return err
		}
		delete(top, key)
	}
	return f.add("", top, path)
}

// addProfiles takes the sections below [cluster]. named has the profiles that this file has had so far.
func (f Files) addProfiles(profiles document, path string, named map[string]bool) error {
	for _, spelled := range slices.Sorted(maps.Keys(profiles)) {
		body, ok := profiles[spelled].(document)
		if !ok {
			return fmt.Errorf("%q must be in a section such as [cluster.NAME]", spelled)
		}
		name := strings.ToLower(spelled)
		if named[name] {
			return fmt.Errorf("the profile name %q is empty or used twice", spelled)
		}
		named[name] = true
		if err := f.add(name, body, fmt.Sprintf("%s [cluster.%s]", path, spelled)); err != nil {
			return fmt.Errorf("[cluster.%s]: %w", spelled, err)
		}
	}
	return nil
}

func (f Files) add(profile string, body document, origin string) error {
	added := section{}
	for _, spelled := range slices.Sorted(maps.Keys(body)) {
		key := canonical(spelled)
		if !IsKey(key) || key == "cluster" {
			return unknownKey(spelled, body[spelled])
		}
		if _, twice := added[key]; twice {
			return fmt.Errorf("the key %q is set twice", key)
		}
		items, err := flagValues(keys[key], body[spelled])
		if err != nil {
			return fmt.Errorf("%q: %w", spelled, err)
		}
		added[key] = Value{items, origin}
	}
	maps.Copy(added, f[profile])
	f[profile] = added
	return nil
}

func unknownKey(spelled string, value any) error {
	err := fmt.Errorf("unknown key %q", spelled)
	meant := text.Closest(strings.TrimLeft(strings.TrimPrefix(canonical(spelled), "berth"), "-"), Keys())
	if meant != "" && meant != "cluster" {
		return exit.Hint(err, "did you mean %s?", meant)
	}
	if _, isSection := value.(document); isSection {
		return exit.Hint(err, "a profile begins with [cluster.NAME], with a NAME that has dots in quotes")
	}
	return exit.Hint(err, "not every flag is a setting; the reference and the man pages mark those that are")
}
