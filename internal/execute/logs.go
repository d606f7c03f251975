package execute

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
)

// A logFile takes one node's stdout and stderr as they come. A nil one takes nothing.
type logFile struct {
	path string
	// Where open files run short, all logs share one mutex, and each is open only during a write.
	mutex *sync.Mutex
	brief bool
	file  *os.File
}

// createLogs begins NODE.log anew for each node. With no folder, all logs are nil.
func createLogs(dir string, names []string) ([]*logFile, error) {
	logs := make([]*logFile, len(names))
	if dir == "" {
		return logs, nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, exit.Usage.Errorf("--out-dir: %w", err)
	}
	brief, shared, taken := len(names) > remote.OpenFileLimit()/8, new(sync.Mutex), map[string]bool{}
	for rank, name := range names {
		if taken[name] { // two parts of a job can share a node
			name = fmt.Sprintf("%s.%d", name, rank)
		}
		taken[name] = true
		logs[rank] = &logFile{path: filepath.Join(dir, name+".log"), mutex: shared, brief: brief}
		if !brief {
			logs[rank].mutex = new(sync.Mutex)
		}
		if err := os.WriteFile(logs[rank].path, nil, 0o666); err != nil {
			return nil, exit.Usage.Errorf("--out-dir: %w", err)
		}
	}
	return logs, nil
}

func (l *logFile) write(data []byte) (err error) {
	if l == nil || len(data) == 0 {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file == nil {
		if l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err != nil {
			return err
		}
	}
	if _, err = l.file.Write(data); l.brief {
		return errors.Join(err, l.close())
	}
	return err
}

// close must not run beside write.
func (l *logFile) close() error {
	if l == nil || l.file == nil {
		return nil
	}
	defer func() { l.file = nil }()
	return l.file.Close()
}

func nameLogs(paths []string) string {
	const most = 8
	if len(paths) > most {
		return fmt.Sprintf("see %s and %d more logs", strings.Join(paths[:most], " "), len(paths)-most)
	}
	return "see " + strings.Join(paths, " ")
}
