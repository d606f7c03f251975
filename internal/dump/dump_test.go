package dump

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth-hpc/berth/internal/dump/archive"
	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/scheduler"
)

func TestEachNodeHasAFolderOfItsOwn(t *testing.T) {
	var nodes []*fleet.Node
	for i, name := range []string{"n01", "n01-head", "n02", "n02", "../x", "me@a:22", "summary.txt", ".."} {
		nodes = append(nodes, &fleet.Node{Node: scheduler.Node{Name: name}, Head: i == 0})
	}
	folders := folderNames(nodes)
	for i, want := range []string{"n01-head", "n01-head.2", "n02", "n02.2", "_x", "me@a_22", "summary.txt.2", "_"} {
		if folders[nodes[i]] != want {
			t.Errorf("%s has the folder %q, want %q", nodes[i].Name, folders[nodes[i]], want)
		}
	}
}

func TestTheManifestNamesWhatDidNotArrive(t *testing.T) {
	a := &account{Name: "n01"}
	a.add(collect.Message{Planned: []string{"a", "b", "c"}})
	a.add(collect.Message{Chunk: archive.Chunk{Files: []archive.File{{Name: "a"}}}, Notes: []collect.Note{{Path: "b", Status: collect.Failed}}})
	m := newManifest(Dump{}, nil, []fleet.Outcome[*account]{{Value: a, Err: errors.New("lost")}}, collect.KnownSecrets())
	want := []collect.Note{{Path: "b", Status: collect.Failed}, {Path: "c", Status: collect.Failed, Reason: "it did not arrive"}}
	if got := m.Nodes[0]; !slices.Equal(got.Notes, want) || got.Error != "lost" || got.Files != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAFileThatAppearsMeanwhileIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dump.tar.gz")
	draft, err := NewDraft(path, false)
	if err := errors.Join(err, os.WriteFile(path, []byte("mine"), 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err = draft.Save(context.Background(), Dump{})
	draft.Discard()
	entries, _ := os.ReadDir(filepath.Dir(path))
	if content, _ := os.ReadFile(path); !errors.Is(err, fs.ErrExist) || string(content) != "mine" || len(entries) != 1 {
		t.Errorf("%v; the folder has %v", err, entries)
	}
}
