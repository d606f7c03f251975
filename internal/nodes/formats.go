package nodes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/text"
	"github.com/berth-hpc/berth/slurm/hostlist"
)

// Formats are the values of --format.
var Formats = []string{"table", "names", "hostlist", "addresses", "mpi", "deepspeed", "json"}

// render leaves nodes that failed out of the formats that launchers read.
func (l Listing) render(entries []entry) ([]byte, error) {
	switch l.Format {
	case "json":
		content, err := json.MarshalIndent(entries, "", "  ")
		return append(content, '\n'), err
	case "table":
		return []byte(table(entries)), nil
	}
	var lines []string
	for _, e := range entries {
		if e.Error != nil {
			continue
		}
		line, err := l.line(e)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil, nil
	}
	if l.Format == "hostlist" {
		lines = []string{hostlist.Fold(lines)}
	}
	return []byte(strings.Join(lines, "\n") + "\n"), nil
}

func (l Listing) line(e entry) (string, error) {
	count, unit := e.CPUs, "CPUs"
	switch l.Format {
	case "names", "hostlist":
		return e.Node, nil
	case "addresses":
		return *e.Address, nil
	case "deepspeed":
		count, unit = e.GPUs, "GPUs"
	}
	slots := cmp.Or(l.Slots, e.slots, *cmp.Or(count, new(0)))
	if slots == 0 {
		return "", exit.Hint(fmt.Errorf("%s has no %s to count as slots", e.Node, unit), "give a number with --slots")
	}
	if l.Interface != "" {
		return fmt.Sprintf("%s slots=%d", *e.Address, slots), nil
	}
	return fmt.Sprintf("%s slots=%d", e.Node, slots), nil
}

func table(entries []entry) string {
	number := func(n *int) string {
		if n == nil {
			return "-"
		}
		return strconv.Itoa(*n)
	}
	role, answer := map[bool]string{true: "head", false: "worker"}, map[bool]string{true: "yes", false: "no"}
	rows := [][]string{{"NODE", "ROLE", "CPUS", "GPUS", "ADDRESS", "ANSWERS"}}
	for _, e := range entries {
		rows = append(rows, []string{e.Node, role[e.Head], number(e.CPUs), number(e.GPUs), *cmp.Or(e.Address, new("-")), answer[e.Answers]})
	}
	return text.Table(rows)
}
