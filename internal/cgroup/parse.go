package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var controllers = []string{"cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids"}

// parseMemberships reads /proc/PID/cgroup as a path for each controller.
func parseMemberships(content string) map[string]string {
	paths := map[string]string{}
	for line := range strings.SplitSeq(content, "\n") {
		// A path with ".." lies outside this cgroup namespace, where no mount reaches.
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && !strings.HasPrefix(fields[2], "/..") {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	return paths
}

// A mount shows the cgroup at root, and those below it, at point.
type mount struct {
	root, point string
	controllers []string
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// parseMounts picks the cgroup mounts from /proc/PID/mountinfo.
func parseMounts(content string) []mount {
	var mounts []mount
	for line := range strings.Lines(content) {
		before, after, _ := strings.Cut(line, " - ")
		where, what := strings.Fields(before), strings.Fields(after)
		if len(where) < 5 || len(what) < 3 || what[0] != "cgroup" && what[0] != "cgroup2" || strings.HasPrefix(where[3], "/..") {
			continue
		}
		m := mount{unescapeMount.Replace(where[3]), unescapeMount.Replace(where[4]), []string{unified}}
		if what[0] == "cgroup" {
			m.controllers = slices.DeleteFunc(strings.Split(what[2], ","), func(option string) bool {
				return !slices.Contains(controllers, option)
			})
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// read bypasses os.File, whose attempts to poll the file would double the cost of a sample.
func read(folder, name string) (string, error) {
	path := filepath.Join(folder, name)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var content strings.Builder
	var chunk [4096]byte
	for {
		n, err := unix.Read(fd, chunk[:])
		if err != nil {
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		} else if n == 0 {
			return content.String(), nil
		}
		content.Write(chunk[:n])
	}
}

// readNumbers reads a file of nothing but numbers. A limit of "max" is an error, like a missing one.
func readNumbers(folder, name string) ([]int64, error) {
	content, err := read(folder, name)
	if err != nil {
		return nil, err
	}
	var numbers []int64
	for word := range strings.FieldsSeq(content) {
		number, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s holds %q, not a number", filepath.Join(folder, name), word)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

func readNumber(folder, name string) (int64, error) {
	numbers, err := readNumbers(folder, name)
	if err != nil {
		return 0, err
	} else if len(numbers) == 0 {
		return 0, fmt.Errorf("%s is empty", filepath.Join(folder, name))
	}
	return numbers[0], nil
}

// readKeys reads the named values from a file of "key value" lines. The first must be there; the others may be 0.
func readKeys(folder, name string, keys ...string) ([]int64, error) {
	content, err := read(folder, name)
	if err != nil {
		return nil, err
	}
	values, found := make([]int64, len(keys)), false
	for line := range strings.SplitSeq(content, "\n") {
		key, word, _ := strings.Cut(line, " ")
		if index := slices.Index(keys, key); index >= 0 {
			if values[index], err = strconv.ParseInt(word, 10, 64); err != nil {
				return nil, fmt.Errorf("%s holds %q, not a number", filepath.Join(folder, name), word)
			}
			found = found || index == 0
		}
	}
	if !found {
		return nil, fmt.Errorf("this kernel has no %s in %s", keys[0], name)
	}
	return values, nil
}
