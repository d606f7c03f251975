package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func fileOf(cluster string, job scheduler.JobID) File {
	return File{scheduler.Run{Cluster: cluster, Job: job, UID: os.Getuid()}, "a,b"}
}

func TestOneWriterWins(t *testing.T) {
	jobs, file := Jobs(filepath.Join(t.TempDir(), "jobs")), fileOf("odd/name,1", "7")
	var winners atomic.Int32
	var writing sync.WaitGroup
	for range 20 {
		writing.Go(func() {
			if err := jobs.Create(file, []byte("secret")); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	if content, err := jobs.Read(file); winners.Load() != 1 || string(content) != "secret" || !slices.Equal(jobs.List(), []File{file}) {
		t.Errorf("%d winners left %v with %q, %v", winners.Load(), jobs.List(), content, err)
	}
}

func TestOpenFolderIsClosed(t *testing.T) {
	jobs := Jobs(t.TempDir())
	if err := errors.Join(os.Chmod(string(jobs), 0o777), jobs.Create(fileOf("c", "1"), nil)); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(string(jobs)); info.Mode().Perm() != 0o700 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestAnotherUsersFilesAreRefused(t *testing.T) {
	jobs, file := Jobs(t.TempDir()), fileOf("c", "1")
	if errors.Join(jobs.Create(file, nil), os.Chown(jobs.Path(file), 42002, -1), os.Chown(string(jobs), 42002, -1)) != nil {
		t.Skip("only root can give a file away")
	}
	if _, err := jobs.Read(file); err == nil || jobs.Create(fileOf("c", "2"), nil) == nil {
		t.Error("another user's folder was used")
	}
}

func TestSweepRemovesOnlyWhatIsOver(t *testing.T) {
	here, _ := scheduler.Local{}.Current()
	jobs, own, foreign := Jobs(t.TempDir()), File{here.Run, "a"}, fileOf("zoo", "99999999")
	for _, file := range []File{own, foreign, fileOf(here.Cluster, "99999999")} {
		if err := jobs.Create(file, nil); err != nil {
			t.Fatal(err)
		}
	}
	if jobs.Sweep(t.Context(), scheduler.Local{}, here.Run); !slices.Equal(jobs.List(), []File{own, foreign}) {
		t.Errorf("left %v", jobs.List())
	}
}

func FuzzName(f *testing.F) {
	f.Add("a,b/%", "7")
	f.Fuzz(func(t *testing.T, cluster, job string) {
		file := fileOf(cluster, scheduler.JobID(job))
		if got, ok := parseName(filepath.Base(Jobs("/").Path(file))); !ok || got != file {
			t.Errorf("%v came back as %v", file, got)
		}
	})
}
