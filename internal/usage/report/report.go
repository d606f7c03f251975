package report

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth-hpc/berth/internal/exit"
)

// A Format writes the report of a recording.
type Format func(ctx context.Context, recording io.Reader, out io.Writer) error

var formats = map[string]Format{"text": Text, "txt": Text, "json": JSON, "csv": CSV, "html": HTML, "htm": HTML}

// notText are extensions that promise a file which a text report would not be. Any other, such as .log, gets text.
var notText = []string{"pdf", "png", "jpg", "jpeg", "svg", "xls", "xlsx", "parquet", "gz", "zip"}

// Options say which report to write.
type Options struct {
	// Recording and Output are paths. "-" is stdin, and "-" or no Output is stdout.
	Recording, Output string
	// Format is by default what Output's extension says, or text.
	Format string
}

// Write makes one report. A file is replaced only by a whole one.
func Write(ctx context.Context, options Options) error {
	name := cmp.Or(options.Format, strings.TrimPrefix(filepath.Ext(options.Output), "."))
	format := formats[strings.ToLower(name)]
	if format == nil && (options.Format != "" || slices.Contains(notText, strings.ToLower(name))) {
		return exit.Usage.Errorf("unknown format %q; choose text, json, csv or html", name)
	} else if format == nil {
		format = Text
	}
	in, err := open(options.Recording)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	defer in.Close()
	err = save(in, options.Output, func(out io.Writer) error {
		buffered := bufio.NewWriterSize(out, 1<<20)
		if err := format(ctx, in, buffered); err != nil {
			return err
		}
		return buffered.Flush()
	})
	if _, damaged := errors.AsType[*Damage](err); damaged {
		return exit.Usage.Errorf("%s: %w", options.Recording, err)
	}
	return err
}

func open(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a recording", path)
	}
	return os.Open(path)
}

func save(in *os.File, path string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(os.Stdout)
	}
	source, _ := in.Stat()
	if target, err := os.Stat(path); err == nil && os.SameFile(source, target) {
		return exit.Usage.Errorf("the report would overwrite the recording %s", path)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() { // a link, a pipe or a device must stay one
		out, err := os.Create(path)
		if err != nil {
			return exit.Usage.Wrap(err)
		}
		return cmp.Or(write(out), out.Close())
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return exit.Usage.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	defer pending.Cleanup() //nolint:errcheck // after a failure there is a better error to report
	if err := write(pending); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
