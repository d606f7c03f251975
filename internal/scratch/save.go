package scratch

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// saveWork moves what Tune's trials wrote to their working folders, which exists nowhere else. The driver's own
// files are saved too unless the program succeeded, because Tune copies them to its storage only now and then.
func (f Folder) saveWork(succeeded bool) (saved string, err error) {
	// The token must not wait on a save that may fail.
	_ = os.Remove(filepath.Join(f.Path, TokenFile))
	root := os.DirFS(f.Path)
	folders, _ := fs.Glob(root, RayDir+"/session_[0-9]*/artifacts")
	for _, artifacts := range folders {
		err = errors.Join(err, fs.WalkDir(root, artifacts, func(path string, entry fs.DirEntry, err error) error {
			relative := strings.TrimPrefix(path, artifacts)
			switch {
			case err != nil:
				return err
			case entry.IsDir() && succeeded && entry.Name() == "driver_artifacts" && !strings.Contains(relative, "/working_dirs/"):
				return fs.SkipDir
			case entry.Type().IsRegular() || entry.Type() == fs.ModeSymlink:
				saved = f.SaveTo
				return move(filepath.Join(f.Path, path), filepath.Join(f.SaveTo, relative), entry)
			}
			return nil
		}))
	}
	return saved, err
}

// move deletes the source only when the copy is whole, so a kill halfway loses nothing.
func move(from, to string, entry fs.DirEntry) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if os.Rename(from, to) == nil {
		return nil
	}
	var err error
	if entry.Type() == fs.ModeSymlink {
		err = copyLink(from, to)
	} else {
		err = copyFile(from, to)
	}
	if err != nil {
		return err
	}
	_ = os.Remove(from) // it is saved; a folder that keeps it is reported when that is deleted
	return nil
}

func copyLink(from, to string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	_ = os.Remove(to) // an earlier, interrupted save may have made it
	return os.Symlink(target, to)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm()|0o200)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// Saved tells the user where the files are.
func Saved(to string) string {
	return "saved the files that trials wrote under Ray's temp folder to " + to
}
