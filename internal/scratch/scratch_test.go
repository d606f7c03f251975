package scratch

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func acquire(t *testing.T, folder Folder) *Lease {
	t.Helper()
	lease, err := Acquire(folder)
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func newFolder(t *testing.T) Folder {
	dir := t.TempDir()
	return Folder{Path: PathFor(rand.Text()), Target: dir + "/a/temp", SpillDir: dir + "/spill", SaveTo: dir + "/saved"}
}

func write(t *testing.T, path string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("work"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

const artifacts = "/ray/session_2027/artifacts/"

func TestAFolderLastsUntilItsLastUserHasGone(t *testing.T) {
	folder := newFolder(t)
	first, second := acquire(t, folder), acquire(t, folder)
	Sweep()
	if _, err := first.Release(true); err != nil || !slices.Contains(List(), folder) || !exists(folder.Target) {
		t.Fatalf("the folder went while it was in use: %v", err)
	}
	second.file.Close() // as a kill would
	Sweep()
	for _, path := range []string{folder.Path, folder.Path + leaseSuffix, folder.Target, folder.SpillDir} {
		if exists(path) {
			t.Errorf("%s is left", path)
		}
	}
}

func TestTheDriversFilesAreSavedOnlyAfterAFailure(t *testing.T) {
	for _, succeeded := range []bool{true, false} {
		folder := newFolder(t)
		lease := acquire(t, folder)
		write(t, folder.Path+artifacts+"search/working_dirs/trial/driver_artifacts/model")
		write(t, folder.Path+artifacts+"search/driver_artifacts/result.json")
		if saved, err := lease.Release(succeeded); saved != folder.SaveTo || err != nil {
			t.Fatalf("saved to %q: %v", saved, err)
		}
		if !exists(folder.SaveTo+"/search/working_dirs/trial/driver_artifacts/model") ||
			exists(folder.SaveTo+"/search/driver_artifacts/result.json") == succeeded {
			t.Errorf("succeeded=%v: the wrong files were saved", succeeded)
		}
	}
}

func TestWorkThatCannotBeSavedStays(t *testing.T) {
	folder := newFolder(t)
	lease := acquire(t, folder)
	model := folder.Path + artifacts + "working_dirs/model"
	write(t, model)
	write(t, filepath.Join(folder.Path, TokenFile))
	write(t, folder.SaveTo)
	if _, err := lease.Release(true); err == nil || !exists(model) || exists(filepath.Join(folder.Path, TokenFile)) {
		t.Fatalf("want an error, the work kept and the token gone; got %v", err)
	}
	os.Remove(folder.SaveTo)
	if Sweep(); !exists(folder.SaveTo+"/working_dirs/model") || exists(folder.Path) {
		t.Error("the next sweep did not finish the job")
	}
}
