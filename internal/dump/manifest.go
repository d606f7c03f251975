package dump

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/berth-hpc/berth/internal/dump/collect"
	"github.com/berth-hpc/berth/internal/dump/findings"
	"github.com/berth-hpc/berth/internal/dump/redact"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/version"
	"github.com/berth-hpc/berth/scheduler"
)

// A manifest accounts for everything that is not in the archive as it was on the nodes.
type manifest struct {
	Version  string    `json:"berth_version"`
	Created  time.Time `json:"created"`
	Occasion string    `json:"occasion,omitempty"`
	// Without lists the parts that were turned off, and Notes is about the files beside the nodes' folders.
	Without []collect.Part `json:"without"`
	Notes   []collect.Note `json:"notes"`
	Nodes   []*account     `json:"nodes"`
}

// An account is what one node gave.
type account struct {
	Name    string          `json:"name"`
	Job     scheduler.JobID `json:"job,omitempty"`
	Head    bool            `json:"head"`
	Folder  string          `json:"folder"`
	Session string          `json:"session,omitempty"`
	Files   int             `json:"files"`
	Bytes   int64           `json:"bytes"`
	Error   string          `json:"error,omitempty"`
	Notes   []collect.Note  `json:"notes"`

	awaited  map[string]bool
	findings []findings.Finding
}

func (a *account) add(message collect.Message) {
	if a.awaited == nil {
		a.awaited = map[string]bool{}
	}
	for _, name := range message.Planned {
		a.awaited[name] = true
	}
	for _, file := range message.Files {
		a.Files, a.Bytes = a.Files+1, a.Bytes+file.Size
		delete(a.awaited, file.Name)
	}
	for _, note := range message.Notes {
		if note.Status == collect.Failed {
			delete(a.awaited, note.Path)
		}
	}
	a.Session, a.Notes = cmp.Or(a.Session, message.Session), append(a.Notes, message.Notes...)
	if len(message.Findings) > 0 {
		a.findings = message.Findings
	}
}

func newManifest(d Dump, jobs jobs, outcomes []fleet.Outcome[*account], secrets *redact.Secrets) manifest {
	m := manifest{
		Version: version.String(), Created: time.Now().Truncate(time.Second), Occasion: secrets.Text(d.Occasion),
		Without: append([]collect.Part{}, d.Without...), Notes: []collect.Note{},
	}
	for _, job := range jobs {
		if job.err != nil && d.Has(collect.JobRecord) {
			m.Notes = append(m.Notes, collect.Note{Path: jobFile, Status: collect.Failed, Reason: secrets.Text(job.err.Error())})
		}
	}
	for _, outcome := range outcomes {
		a := outcome.Value
		if outcome.Err != nil {
			a.Error = secrets.Text(outcome.Err.Error())
		}
		a.Notes = append([]collect.Note{}, a.Notes...)
		for _, name := range slices.Sorted(maps.Keys(a.awaited)) {
			a.Notes = append(a.Notes, collect.Note{Path: name, Status: collect.Failed, Reason: "it did not arrive"})
		}
		m.Nodes = append(m.Nodes, a)
	}
	return m
}

func (m manifest) encode() []byte {
	encoded, _ := json.MarshalIndent(m, "", "  ") // it holds only strings, numbers and this moment's time
	return append(encoded, '\n')
}
