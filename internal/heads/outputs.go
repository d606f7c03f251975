package heads

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// outputs are the real paths of files that are each written whole or not at all.
type outputs []string

// checkOutputs finds most paths that cannot be written before anything has changed.
func checkOutputs(paths ...string) (outputs, error) {
	var checked outputs
	for _, path := range paths {
		target, err := checkOutput(path)
		if err != nil {
			return nil, cannotWrite(path, err)
		}
		if target != os.DevNull && slices.Contains(checked, target) {
			return nil, fmt.Errorf("%q is given for two outputs", path)
		}
		checked = append(checked, target)
	}
	return checked, nil
}

func checkOutput(path string) (string, error) {
	if path == os.DevNull {
		return path, nil
	}
	if path == "" || strings.HasSuffix(path, "/") {
		return "", errors.New("not a file's name")
	}
	info, err := os.Stat(path)
	if err == nil {
		// Renaming onto /dev/stdout would replace the job's log.
		if !info.Mode().IsRegular() || isOpenAs(info, os.Stdout) || isOpenAs(info, os.Stderr) {
			return "", errors.New("it is a folder, a device or this command's own output")
		}
		if err := unix.Access(path, unix.W_OK); err != nil {
			return "", err
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return "", err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	dir, name := filepath.Split(path)
	if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
		return "", err
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(dir, name))
}

func isOpenAs(info fs.FileInfo, file *os.File) bool {
	opened, err := file.Stat()
	return err == nil && os.SameFile(info, opened)
}

// write replaces no file until all the contents are written. It does not sync: a crash ends the job that reads them.
func (o outputs) write(contents ...string) error {
	temporaries := map[string]string{}
	for i, path := range o {
		if path == os.DevNull {
			continue
		}
		temporaries[path] = filepath.Join(filepath.Dir(path), ".berth-"+rand.Text())
		defer os.Remove(temporaries[path])
		if err := os.WriteFile(temporaries[path], []byte(contents[i]), 0o666); err != nil {
			return cannotWrite(path, err)
		}
	}
	for _, path := range o {
		if temporary, wanted := temporaries[path]; wanted {
			if err := os.Rename(temporary, path); err != nil {
				return cannotWrite(path, err)
			}
		}
	}
	return nil
}

func cannotWrite(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // its path may be a temporary one
	}
	return fmt.Errorf("cannot write %q: %w", path, err)
}
