// Package settings reads the TOML files that give flags their defaults.
package settings

import (
	"encoding/json"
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
)

// MaxFileBytes bounds a settings file.
const MaxFileBytes = 64 << 10

// A Value is a setting as its flag takes it, with the place that it came from.
type Value struct {
	Items  []string
	Origin string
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

// Profiles lists the names of the [cluster.NAME] sections.
func (f Files) Profiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return name == "" })
}

// HasProfile reports whether any file has the section [cluster.name].
func (f Files) HasProfile(name string) bool { return f[strings.ToLower(name)] != nil }

// A document is TOML of a shape that is not yet known.
type document = map[string]any

func (f Files) read(file io.Reader, path string) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if err != nil {
		return err
	}
	if len(data) > MaxFileBytes {
		return fmt.Errorf("larger than %d bytes", MaxFileBytes)
	}
	var top document
	if err := toml.Unmarshal(data, &top); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return fmt.Errorf("line %d: %w", line, err)
		}
		return err
	}
	named := map[string]bool{"": true}
	for key, value := range top {
		if canonical(key) != "cluster" {
			continue
		}
		delete(top, key)
		profiles, ok := value.(document)
		if !ok {
			return fmt.Errorf("%q must be a section such as [cluster.NAME]; choose a profile with --cluster", key)
		}
		for name, body := range profiles {
			profile, ok := body.(document)
			if !ok {
				return fmt.Errorf("%q must be in a section such as [cluster.NAME]", name)
			}
			if named[strings.ToLower(name)] {
				return fmt.Errorf("the profile name %q is empty or used twice", name)
			}
			named[strings.ToLower(name)] = true
			if err := f.add(strings.ToLower(name), profile, fmt.Sprintf("%s [cluster.%s]", path, name)); err != nil {
				return fmt.Errorf("[cluster.%s]: %w", name, err)
			}
		}
	}
	return f.add("", top, path)
}

func (f Files) add(profile string, body document, origin string) error {
	added := section{}
	for _, spelled := range slices.Sorted(maps.Keys(body)) {
		key := canonical(spelled)
		if !IsKey(key) || key == "cluster" {
			return fmt.Errorf("unknown key %q", spelled)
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

func flagValues(shape kind, value any) ([]string, error) {
	switch value := value.(type) {
	case string, int64, float64, bool:
		return []string{fmt.Sprint(value)}, nil
	case []any:
		if shape == list {
			return listValues(value)
		}
	case document:
		if shape == table {
			return tableValue(value)
		}
	}
	return nil, errors.New([...]string{
		single: "must be one string, number or boolean", list: "must be an array of strings", table: "must be a table",
	}[shape])
}

func listValues(elements []any) ([]string, error) {
	var items []string
	for _, element := range elements {
		item, err := flagValues(single, element)
		if err != nil {
			return nil, fmt.Errorf("each element %w", err)
		}
		items = append(items, item...)
	}
	return items, nil
}

func tableValue(entries document) ([]string, error) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if _, err := flagValues(single, entries[name]); err != nil {
			return nil, fmt.Errorf("the value of %.60q %w; put a name that has dots in quotes", name, err)
		}
	}
	encoded, err := json.Marshal(entries)
	return []string{string(encoded)}, err
}
