package access

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.FixedZone("east", 3600))

func grantFor(owner string) grant {
	return grant{Owner: owner, Key: "ssh-ed25519 AAAA", Expires: noon.Add(time.Hour).UTC()}
}

func TestOtherLinesSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom([]string{"\n", "\r\n", "# berth-job:a", "ssh-ed25519 AAAA me", "\xff", " "})
		original := []byte(strings.Join(rapid.SliceOf(parts).Draw(t, "file"), ""))
		both := grantFor("b").apply(grantFor("a").apply(original, noon), noon)
		if again := grantFor("a").apply(both, noon); !bytes.Equal(again, both) {
			t.Fatalf("repeating changed %q to %q", both, again)
		}
		want := `expiry-time="20300102130000" ssh-ed25519 AAAA berth-job:b` + "\n" + string(original)
		if got := (grant{Owner: "a"}).apply(both, noon); string(got) != want {
			t.Fatalf("revoking one left %q", got)
		}
		for _, got := range [][]byte{grant{}.apply(both, noon), grant{Owner: "c"}.apply(both, noon.Add(2*time.Hour))} {
			if !bytes.Equal(got, original) {
				t.Fatalf("revoking all, or their expiry, left %q", got)
			}
		}
	})
}

func FuzzApply(f *testing.F) {
	f.Add(grantFor("a").apply([]byte("x"), noon))
	f.Fuzz(func(t *testing.T, content []byte) {
		once := grantFor("a").apply(content, noon)
		if twice := grantFor("a").apply(once, noon); !bytes.Equal(once, twice) {
			t.Fatalf("%q became %q", once, twice)
		}
	})
}

func TestEditsAtOnceThroughALink(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	if os.WriteFile(target, []byte("mine"), 0o640) != nil || os.Symlink("target", link) != nil {
		t.Fatal("cannot prepare the files")
	}
	var editing sync.WaitGroup
	for job := range 30 {
		editing.Go(func() {
			if err := edit(t.Context(), link, func(content []byte) []byte { return grantFor(fmt.Sprint(job)).apply(content, noon) }); err != nil {
				t.Error(err)
			}
		})
	}
	editing.Wait()
	content, _ := os.ReadFile(target)
	info, _ := os.Stat(target)
	if left, _ := os.ReadDir(dir); bytes.Count(content, []byte("berth-job:")) != 30 || info.Mode() != 0o640 || len(left) != 2 {
		t.Errorf("the folder has %v, and the file mode %v and\n%s", left, info.Mode(), content)
	}
}

func TestKilledEditorBlocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "keys")
		if err := os.Mkdir(path+".berth-lock", 0o700); err != nil {
			t.Fatal(err)
		}
		err := edit(t.Context(), path, func([]byte) []byte { return []byte("new") })
		if content, _ := os.ReadFile(path); err != nil || string(content) != "new" {
			t.Errorf("got %q, %v", content, err)
		}
	})
}

func TestRepin(t *testing.T) {
	if got := string(repin([]byte("b old\na kept"), []string{"b new\n"})); got != "a kept\nb new\n" {
		t.Errorf("got %q", got)
	}
}
