package collect

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/dump/archive"
)

const token = "TOKENVALUE0123456789"

var onlyLogs = []Part{Packages, Processes, Environment, Limits, Cgroup, GPUs, Interfaces, Disks}

// A session is a folder of logs, and what a dump made of it.
type session struct {
	*testing.T
	dir   string
	files map[string]string
	order []string
	notes map[string]Note
}

func newSession(t *testing.T, logs map[string]string) *session {
	s := &session{T: t, dir: t.TempDir()}
	for name, content := range logs {
		s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
		s.must(os.WriteFile(s.path(name), []byte(content), 0o600))
	}
	return s
}

func (s *session) path(name string) string { return filepath.Join(s.dir, LogsDir, name) }

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// dump calls meanwhile with each message's number: 0 comes after the listing and before any reading.
func (s *session) dump(contents Contents, meanwhile func(message int)) {
	s.Helper()
	contents.SessionDir, contents.Without = s.dir, slices.Concat(onlyLogs, contents.Without)
	s.files, s.notes, s.order = map[string]string{}, map[string]Note{}, nil
	var out bytes.Buffer
	writer := archive.NewWriter(&out, s.TempDir())
	inlet, count := writer.Inlet("n"), 0
	defer inlet.Close()
	s.must(run(s.Context(), Request{Contents: contents, Folder: "n", Nodes: 64}, []string{"RAY_AUTH_TOKEN=" + token}, func(message Message) error {
		for _, note := range message.Notes {
			s.notes[strings.TrimPrefix(note.Path, "logs/")] = note
		}
		if count++; meanwhile != nil {
			meanwhile(count - 1)
		}
		return inlet.Take(message.Chunk)
	}))
	s.must(writer.Close())
	inflated, err := gzip.NewReader(&out)
	s.must(err)
	for entries := tar.NewReader(inflated); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		s.must(err)
		content, _ := io.ReadAll(entries)
		name := strings.TrimPrefix(header.Name, "n/logs/")
		s.files[name], s.order = string(content), append(s.order, name)
	}
}

func (s *session) noted(name string, status Status, reason string) {
	s.Helper()
	if note := s.notes[name]; note.Status != status || !strings.Contains(note.Reason, reason) {
		s.Errorf("%s: the note is %+v, want %s: %s", name, note, status, reason)
	}
}

func (s *session) holds(names ...string) {
	s.Helper()
	if !slices.Equal(s.order, names) {
		s.Errorf("the archive has %q, want %q", s.order, names)
	}
}

func TestOddFilesAreNotedAndLinksStayInside(t *testing.T) {
	s := newSession(t, map[string]string{"a.log": "a", "raylet.out": "r", "old.log.gz": "z", "new\nline\xff": "n", token + ".x": "", "../inner": "i"})
	outside := newSession(t, map[string]string{"secret": "private"})
	s.must(errors.Join(syscall.Mkfifo(s.path("fifo"), 0o600), os.Symlink(outside.path("secret"), s.path("file-link")),
		os.Symlink(outside.dir, s.path("folder-link")), os.Symlink("../inner", s.path("inner-link")), os.Symlink(".", s.path("loop")),
		os.Symlink("../../"+filepath.Base(outside.dir)+"/logs/secret", s.path("relative-link"))))
	s.dump(Contents{}, nil)
	s.holds("raylet.out", "a.log", "[removed].x", "inner-link", "new%0Aline%FF")
	s.noted("fifo", Skipped, "not a regular file")
	s.noted("old.log.gz", Skipped, "compressed")
	for _, link := range []string{"file-link", "folder-link", "relative-link", "loop"} {
		s.noted(link, Skipped, "not followed")
	}
}

func TestFilesThatChangeMeanwhile(t *testing.T) {
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	s := newSession(t, map[string]string{"a-halfway": string(noise), "grows": "12", "shrinks": "1234", "vanishes": "1", "fifo": "1", "link": "1"})
	s.dump(Contents{}, func(message int) {
		switch message {
		case 0:
			s.must(errors.Join(os.WriteFile(s.path("grows"), []byte("1234"), 0), os.Truncate(s.path("shrinks"), 2),
				os.Remove(s.path("vanishes")), os.Remove(s.path("fifo")), syscall.Mkfifo(s.path("fifo"), 0o600),
				os.Remove(s.path("link")), os.Symlink("/etc/passwd", s.path("link"))))
		case 1:
			s.must(os.Truncate(s.path("a-halfway"), 0))
		}
	})
	s.holds("a-halfway", "grows", "shrinks")
	if halfway := s.files["a-halfway"]; s.files["grows"] != "12" || s.files["shrinks"] != "12" ||
		halfway[:100] != string(noise[:100]) || !strings.HasSuffix(halfway, strings.Repeat("\x00", 2<<20)) {
		t.Errorf("wrong content: %q and %q", s.files["grows"], s.files["shrinks"])
	}
	s.noted("a-halfway", Cut, "shrank while")
	s.noted("shrinks", Cut, "shrank after")
	s.noted("vanishes", Failed, "no such file")
	s.noted("fifo", Failed, "no longer a regular file")
	s.noted("link", Failed, "escapes")
}

func TestAHugeLogKeepsItsEndsAndNoPartOfASecret(t *testing.T) {
	const kept = 2 * stepBytes
	// Wherever a step or a cut falls, it runs through a secret.
	line := token + " password=HUNTERHUNTERHUNTER\n"
	s := newSession(t, map[string]string{"huge": "first\n" + strings.Repeat(line, 4*kept/len(line)) + "last\n"})
	s.dump(Contents{MaxFileBytes: 2 * kept}, nil)
	huge := s.files["huge"]
	if !strings.HasPrefix(huge, "first\n") || !strings.HasSuffix(huge, "last\n") || len(huge) > 2*kept || !strings.Contains(huge, "left out") {
		t.Errorf("%d bytes, from %.20q", len(huge), huge)
	}
	if at := strings.IndexAny(huge, "TOKENHUR"); at >= 0 {
		t.Errorf("part of a secret is at byte %d", at)
	}
	s.noted("huge", Cut, "first and last")
}

func TestPartsAndExclusions(t *testing.T) {
	s := newSession(t, map[string]string{"debug_state.txt": "", "worker-1.out": "", "core-worker-1.log": "", "events/a": ""})
	s.dump(Contents{Exclude: []string{"worker", `events/.*`}}, nil)
	s.holds("debug_state.txt", "core-worker-1.log")
	s.noted("events/a", Skipped, "--exclude")
	s.dump(Contents{Without: []Part{Logs}}, nil)
	s.holds("debug_state.txt")
	s.dump(Contents{Without: []Part{DebugState}}, nil)
	s.holds("worker-1.out", "core-worker-1.log", "events/a")
}

func TestShortOfRoomTheDaemonsLogsComeFirst(t *testing.T) {
	logs := map[string]string{"raylet.out": strings.Repeat("r", 1<<20)}
	for i := range 30 {
		logs[fmt.Sprintf("a-%02d.log", i)] = strings.Repeat("w", 100<<10)
	}
	s := newSession(t, logs)
	s.dump(Contents{MaxBytes: 1 << 20}, nil)
	if len(s.order) != len(logs) || len(s.files["raylet.out"]) < 5*len(s.files["a-00.log"]) {
		t.Errorf("%d files, and %d bytes of raylet.out", len(s.order), len(s.files["raylet.out"]))
	}
	s.dump(Contents{MaxBytes: 32 << 10}, nil)
	s.holds("raylet.out", "a-00.log")
	s.noted("a-29.log", Skipped, "no room")
}

func TestFitStaysInItsRoomAndCutsOnlyWhenItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var logs []log
		var whole, used int64
		for _, size := range rapid.SliceOf(rapid.Int64Range(0, 1<<24)).Draw(t, "sizes") {
			logs, whole = append(logs, log{size: size, rank: len(logs)}), whole+size+entryBytes
		}
		room := rapid.Int64Range(1, 1<<27).Draw(t, "room")
		for _, log := range logs[:fit(logs, room, 1<<40)] {
			used += log.keep + entryBytes
		}
		if used > room || whole <= room && used != whole {
			t.Fatalf("%d of %d bytes are kept in a room of %d", used, whole, room)
		}
	})
}

func TestPackagesAreListedWithoutTheirURLsSecrets(t *testing.T) {
	s := newSession(t, map[string]string{
		"a/B-1.dist-info/METADATA":        "Metadata-Version: 2.1\r\nName: B\r\nVersion: 1\r\n",
		"a/B-1.dist-info/direct_url.json": `{"url": "https://host/b.whl?x=signed", "vcs_info": {"commit_id": "abc"}}`,
		"b/b-2.dist-info/METADATA":        "Name: b\nVersion: 2\n",
		"b/c.egg-info":                    "Version: 4\n\nName: in the description\n",
		"b/a.egg-info":                    "Name: a\nVersion: 3\n",
	})
	if got, want := freeze([]string{s.path("a"), s.path("b")}), []string{"a==3", "B==1  # https://host/b.whl abc"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add("Name: a\r\nVersion: 1\r\n\r\nName: b")
	f.Fuzz(func(t *testing.T, content string) {
		name, version := parseMetadata(strings.NewReader(content))
		if strings.Contains(name+version, "\n") || !strings.Contains(content, name) || !strings.Contains(content, version) {
			t.Errorf("got %q and %q", name, version)
		}
	})
}

func TestAKillWithNoLimitNamesNone(t *testing.T) {
	if with, without := killsFact(1, 1<<30), killsFact(1, 0); !strings.HasSuffix(with, "limit is 1.0 GiB") || strings.Contains(without, "limit") {
		t.Errorf("got %q and %q", with, without)
	}
}
