// Package joblog writes to a job's own output file, for news that no command is left to print.
package joblog

import (
	"os"

	"github.com/berth-hpc/berth/internal/exit"
)

// A File is the path of a job's output. It is empty if the job has none.
type File string

// Open never creates the file: one that the user has deleted stays so.
func (f File) Open() (*os.File, error) { return os.OpenFile(string(f), os.O_WRONLY|os.O_APPEND, 0) }

// Tell adds a line of berth-ray's, if it can.
func (f File) Tell(line error) {
	if log, err := f.Open(); err == nil {
		exit.Print(log, "berth-ray", line)
		log.Close()
	}
}
