package dump

import (
	"os"
	"testing"
)

func TestAKillWouldLeaveNoDraft(t *testing.T) {
	dir := t.TempDir()
	draft, err := NewDraft(dir+"/d.tar.gz", false)
	if err != nil {
		t.Fatal(err)
	}
	defer draft.Discard()
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("the folder has %v", entries)
	}
}
