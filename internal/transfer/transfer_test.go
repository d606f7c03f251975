package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// snapshot describes all that a copy must keep.
func snapshot(root string) map[string]string {
	found := map[string]string{}
	check(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		link, _ := os.Readlink(path)
		var content []byte
		if info.Mode().IsRegular() {
			content = must(os.ReadFile(path))
		}
		found[strings.TrimPrefix(path, root)] = fmt.Sprintf("%v %d %q %x", info.Mode(), info.ModTime().UnixNano(), link, sha256.Sum256(content))
		return nil
	}))
	return found
}

func drawTree(t *rapid.T, root string) {
	check(os.Mkdir(root, 0o755))
	folders := []string{root}
	for i := range rapid.IntRange(0, 12).Draw(t, "entries") {
		name := rapid.SampledFrom([]string{"a", "a b", "-", "\xff\n", "..a", strings.Repeat("x", 250)}).Draw(t, "name")
		path := filepath.Join(rapid.SampledFrom(folders).Draw(t, "folder"), fmt.Sprint(name, i))
		switch rapid.IntRange(0, 3).Draw(t, "kind") {
		case 0:
			check(os.Mkdir(path, 0o750))
			folders = append(folders, path)
		case 1:
			check(os.Symlink(rapid.SampledFrom([]string{"..", "/nowhere", "a0"}).Draw(t, "link"), path))
		default:
			size := rapid.SampledFrom([]int{0, 1, 999, chunkSize, chunkSize + 1, 3*chunkSize + 7}).Draw(t, "size")
			check(os.WriteFile(path, bytes.Repeat([]byte("0123456"), size)[i%2*size:][:size], 0o600))
			check(os.Chmod(path, fs.FileMode(rapid.IntRange(0o400, 0o777).Draw(t, "mode"))))
			check(os.Chtimes(path, time.Time{}, time.Unix(rapid.Int64Range(1, 2e9).Draw(t, "time"), 123)))
		}
	}
}

func archiveOf(path string) *Archive { return must(Scan(context.Background(), sourceAt("", path))) }

func streamOf(archive *Archive, offset int64) []byte {
	var stream bytes.Buffer
	check(archive.writeFrom(&stream, offset, 3))
	return stream.Bytes()
}

// unpackInto is the receiving end of a pull.
func unpackInto(root string, stream []byte) (Totals, error) { return unpackAs(true, root, stream) }

// sharedDisk makes the tests' folders count as shared.
type sharedDisk struct{ disk }

func (sharedDisk) isLocal(string) bool { return false }

func unpackAs(alone bool, root string, stream []byte) (Totals, error) {
	u := &unpacker{to: sharedDisk{}, root: root, alone: alone, progress: func(int64) {}}
	return u.unpack(context.Background(), bytes.NewReader(stream))
}

func TestACopyEqualsItsSourceFromAnyOffset(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		drawTree(r, dir+"/tree")
		archive := archiveOf(dir + "/tree")
		stream := streamOf(archive, 0)
		cut := rapid.IntRange(0, len(stream)).Draw(r, "cut")
		if !bytes.Equal(streamOf(archive, int64(cut)), stream[cut:]) {
			r.Fatalf("the stream from %d differs", cut)
		}
		for range 2 { // the second time over the first
			must(unpackAs(rapid.Bool().Draw(r, "alone"), dir+"/copy", stream))
			if diff := cmp.Diff(snapshot(dir+"/tree"), snapshot(dir+"/copy/tree")); diff != "" {
				r.Fatal(diff)
			}
		}
	})
}

func TestAStreamCutShortLeavesOnlyWholeFiles(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		drawTree(r, dir+"/tree")
		stream := streamOf(archiveOf(dir+"/tree"), 0)
		check(os.Mkdir(dir+"/copy", 0o700))
		cut := rapid.IntRange(0, len(stream)-1).Draw(r, "cut")
		if _, err := unpackAs(rapid.Bool().Draw(r, "alone"), dir+"/copy", stream[:cut]); !errors.Is(err, errCutShort) {
			r.Fatalf("got %v", err)
		}
		source := snapshot(dir)
		for name, state := range snapshot(dir + "/copy") {
			if source[name] == "" || state[0] != 'd' && state != source[name] {
				r.Fatalf("%q is %s, not %s", name, state, source[name])
			}
		}
	})
}

func TestManyWritersOfOneDestination(t *testing.T) {
	dir := t.TempDir()
	for i := range 40 {
		check(os.MkdirAll(fmt.Sprint(dir, "/tree/", i%5), 0o755))
		check(os.WriteFile(fmt.Sprint(dir, "/tree/", i%5, "/", i), bytes.Repeat([]byte{byte(i)}, i*9999), 0o644))
	}
	stream := streamOf(archiveOf(dir+"/tree"), 0)
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if _, err := unpackAs(i < 6, dir+"/copy", stream); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if diff := cmp.Diff(snapshot(dir+"/tree"), snapshot(dir+"/copy/tree")); diff != "" {
		t.Fatal(diff)
	}
}

func TestTheSourceItselfIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	check(os.Mkdir(dir+"/tree", 0o755))
	check(os.WriteFile(dir+"/tree/log", []byte("old"), 0o644))
	for source, into := range map[string]string{"/tree": "", "/tree/log": "/tree", "/tree/.": "/tree"} {
		stream := streamOf(archiveOf(dir+source), 0)
		check(os.WriteFile(dir+"/tree/log", []byte("newer than "+source), 0o644))
		before := snapshot(dir)
		if totals := must(unpackInto(dir+into, stream)); !totals.Untouched || !cmp.Equal(before, snapshot(dir)) {
			t.Errorf("%s was written to: %+v", source, totals)
		}
	}
}

func TestAFileThatChangesIsLeftOutUnlessItOnlyGrew(t *testing.T) {
	for change, want := range map[string]string{"before+": "before", "BEFORE": "", "less": ""} {
		dir := t.TempDir()
		check(os.Mkdir(dir+"/tree", 0o755))
		check(os.WriteFile(dir+"/tree/a", []byte("before"), 0o644))
		check(os.Chtimes(dir+"/tree/a", time.Time{}, time.Unix(1, 0)))
		check(os.WriteFile(dir+"/tree/b", []byte("other"), 0o644))
		archive := archiveOf(dir + "/tree")
		streamOf(archive, 0)
		check(os.WriteFile(dir+"/tree/a", []byte(change), 0o644))
		must(unpackInto(dir+"/copy", streamOf(archive, 0)))
		got, _ := os.ReadFile(dir + "/copy/tree/a")
		if string(got) != want || errors.Is(archive.Missed(), errChanged) != (want == "") || string(must(os.ReadFile(dir+"/copy/tree/b"))) != "other" {
			t.Errorf("after %q: copied %q, missed %v", change, got, archive.Missed())
		}
	}
}

func TestTwoSourcesOfOneNameAreRefused(t *testing.T) {
	first, second := t.TempDir()+"/same", t.TempDir()+"/same"
	check(errors.Join(os.WriteFile(first, nil, 0o644), os.WriteFile(second, nil, 0o644)))
	if _, err := Scan(t.Context(), sourceAt("", first), sourceAt("", second)); err == nil || !strings.Contains(err.Error(), `both be copied to "same"`) {
		t.Fatalf("got %v", err)
	}
}

func forge(entries ...Entry) []byte {
	var stream []byte
	for _, e := range append(entries, Entry{}) {
		if stream = append(stream, e.encode()...); e.Path != "" && e.Mode.IsRegular() {
			stream = append(stream, whole)
		}
	}
	return stream
}

// FuzzUnpack holds a pull to its folder, where earlier pulls have left links that lead out.
func FuzzUnpack(f *testing.F) {
	link, folder := fs.ModeSymlink|0o777, fs.ModeDir|0o777
	for _, entries := range [][]Entry{
		{{Path: "../outside/new"}},
		{{Path: "..", Mode: folder}},
		{{Path: ".", Mode: folder}, {Path: "a/../../outside/new"}},
		{{Path: "l", Mode: link, Link: "../outside"}, {Path: "l/new"}},
		{{Path: "l", Mode: link, Link: "../outside"}, {Path: "l", Mode: folder}, {Path: "l/new"}},
		{{Path: "l", Mode: folder}, {Path: "l", Mode: link, Link: "../outside"}, {Path: "l/new"}},
		{{Path: "old/new"}},
		{{Path: "old", Mode: folder, origin: origin{named: true}}, {Path: "old/new"}},
		{{Path: "oldfile", origin: origin{named: true}}},
		{{Path: "setuid", Mode: fs.ModeSetuid | 0o755}},
		{{Path: "device", Mode: fs.ModeDevice}},
	} {
		f.Add(forge(entries...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		dir := t.TempDir()
		check(errors.Join(os.Mkdir(dir+"/outside", 0o700), os.WriteFile(dir+"/outside/file", []byte("kept"), 0o600), os.Mkdir(dir+"/into", 0o700),
			os.Symlink("../outside", dir+"/into/old"), os.Symlink("../outside/file", dir+"/into/oldfile")))
		outside := func() map[string]string {
			all := snapshot(dir + "/outside")
			all["parent"] = fmt.Sprint(len(must(os.ReadDir(dir))), must(os.Stat(dir)).Mode())
			return all
		}
		before := outside()
		_, _ = unpackInto(dir+"/into", stream)
		if diff := cmp.Diff(before, outside()); diff != "" {
			t.Fatal(diff)
		}
		if info, err := os.Lstat(dir + "/into/setuid"); err == nil && info.Mode()&fs.ModeSetuid != 0 {
			t.Fatal("set-user-id was kept")
		}
	})
}

func TestAnAbsolutePathIsRefused(t *testing.T) {
	outside := t.TempDir() + "/new"
	if _, err := unpackInto(t.TempDir(), forge(Entry{Path: outside})); err == nil || !strings.Contains(err.Error(), "outside the destination") {
		t.Fatalf("got %v", err)
	}
}
