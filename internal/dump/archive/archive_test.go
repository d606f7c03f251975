package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type failer interface{ Fatalf(string, ...any) }

// unpack reads with the standard library, which shares no code with the writer's gzip.
func unpack(t failer, packed []byte) map[string]string {
	inflated, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatalf("%v", err)
	}
	files := map[string]string{}
	for entries := tar.NewReader(inflated); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil || header.Typeflag != tar.TypeReg {
			t.Fatalf("%+v: %v", header, err)
		}
		content, _ := io.ReadAll(entries)
		files[header.Name] = string(content)
	}
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func pack(t failer, folder string, files map[string][]byte) (chunks []Chunk) {
	packer := NewPacker(folder, 64, func(chunk Chunk) error {
		chunks = append(chunks, Chunk{bytes.Clone(chunk.Data), chunk.Files})
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := packer.Add(File{name, int64(len(files[name])), time.Now()}, func(out io.Writer) error {
			_, err := out.Write(files[name])
			return err
		}); err != nil {
			t.Fatalf("%v", err)
		}
	}
	_ = packer.Flush()
	return chunks
}

func TestSendersThatInterleaveAndStopAnywhereGiveWholeFiles(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		var out bytes.Buffer
		writer := NewWriter(&out, dir)
		folders := []string{"a", "b"}
		files, chunks, inlets, want := map[string][]byte{}, map[string][]Chunk{}, map[string]*Inlet{}, map[string]string{}
		for _, name := range rapid.SliceOfN(rapid.StringMatching(`[a-z\\\n\x{e9}]{1,120}`), 0, 3).Draw(t, "names") {
			files[SafeName(name+"\xff")] = noise(rapid.SampledFrom([]int{0, 1, 512, 513, 300 << 10, pieceBytes}).Draw(t, "size"))
		}
		for _, folder := range folders {
			chunks[folder], inlets[folder] = pack(t, folder, files), writer.Inlet(folder)
			defer inlets[folder].Close()
		}
		for _, folder := range rapid.SliceOfN(rapid.SampledFrom(folders), 0, 40).Draw(t, "turns") {
			if len(chunks[folder]) == 0 {
				continue
			}
			if err := inlets[folder].Take(chunks[folder][0]); err != nil {
				t.Fatal(err)
			}
			for _, file := range chunks[folder][0].Files {
				want[folder+"/"+file.Name] = string(files[file.Name])
			}
			chunks[folder] = chunks[folder][1:]
		}
		if err := writer.Close(); err != nil || !maps.Equal(unpack(t, out.Bytes()), want) {
			t.Fatalf("the archive differs from the pieces that were whole: %v", err)
		}
	})
}

func rawPiece(headers ...tar.Header) []byte {
	var piece bytes.Buffer
	compressor := gzip.NewWriter(&piece)
	entries := tar.NewWriter(compressor)
	for _, header := range headers {
		header.Format, header.Mode, header.ModTime = tar.FormatGNU, 0o600, time.Unix(1, 0)
		_ = entries.WriteHeader(&header)
	}
	compressor.Close()
	return piece.Bytes()
}

func TestASenderCannotLeaveItsFolder(t *testing.T) {
	listing := func(name string) []File { return []File{{Name: name, Modified: time.Unix(1, 0)}} }
	honest, stray := tar.Header{Name: "n01/log"}, tar.Header{Name: "n02/log"}
	for name, chunk := range map[string]Chunk{
		"an honest piece":   {rawPiece(honest), listing("log")},
		"a listed escape":   {rawPiece(tar.Header{Name: "n01/../log"}), listing("../log")},
		"an absolute name":  {rawPiece(tar.Header{Name: "n01//etc/x"}), listing("/etc/x")},
		"backslashes":       {rawPiece(tar.Header{Name: `n01/..\x`}), listing(`..\x`)},
		"another name":      {rawPiece(stray), listing("log")},
		"a link":            {rawPiece(tar.Header{Name: "n01/log", Typeflag: tar.TypeSymlink, Linkname: "/etc"}), listing("log")},
		"an unlisted entry": {rawPiece(honest, stray), listing("log")},
		"a second stream":   {append(rawPiece(honest), rawPiece(stray)...), listing("log")},
		"missing content":   {rawPiece(tar.Header{Name: "n01/log", Size: 9}), []File{{"log", 9, time.Unix(1, 0)}}},
		"a cut stream":      {rawPiece(honest)[:len(rawPiece(honest))-4], listing("log")},
	} {
		var out bytes.Buffer
		writer := NewWriter(&out, t.TempDir())
		err := writer.Inlet("n01").Take(chunk)
		if accepted := err == nil && out.Len() > 0; accepted != (name == "an honest piece") || writer.Err() != nil {
			t.Errorf("%s: %v, with %d bytes written", name, err, out.Len())
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteIsTheArchivesFailure(t *testing.T) {
	writer := NewWriter(fullDisk{}, t.TempDir())
	_ = writer.Add("top", "a", []byte("a"))
	if err := writer.Close(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
}

func FuzzTake(f *testing.F) {
	f.Add(rawPiece(tar.Header{Name: "n01/log"}), "log", int64(0))
	f.Fuzz(func(t *testing.T, data []byte, name string, size int64) {
		var out bytes.Buffer
		writer := NewWriter(&out, "")
		_ = writer.Inlet("n01").Take(Chunk{data, []File{{name, size, time.Unix(1, 0)}}})
		_ = writer.Close()
		for name := range unpack(t, out.Bytes()) {
			if !strings.HasPrefix(name, "n01/") || slices.Contains(strings.Split(name, "/"), "..") {
				t.Errorf("the archive has %q", name)
			}
		}
	})
}
