package heads

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-hpc/berth/headnodes"
	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/scheduler"
)

// maxReapedLines keeps a job's log short.
const maxReapedLines = 3

// ClaimOptions are the flags of "berth-head claim".
type ClaimOptions struct {
	NodesPath, CPUsPath, InstancePath string
	ThreadsPerCore                    int
	JSON, Shell                       bool
}

type answer struct {
	Head     string          `json:"head"`
	Instance int             `json:"instance"`
	Nodes    []string        `json:"nodes"`
	CPUs     []int           `json:"cpus_per_node"`
	Job      scheduler.JobID `json:"job"`
	Registry string          `json:"registry"`
}

// Claim registers the surrounding job and writes the three files.
func Claim(c *cli.Context, options ClaimOptions) error {
	if options.ThreadsPerCore < 1 {
		return c.Usagef("threads-per-core is %d, and must be at least 1", options.ThreadsPerCore)
	}
	if options.JSON && options.Shell {
		return c.Usagef("choose one of --json and --shell")
	}
	job, err := currentJob(c)
	if err != nil {
		return err
	}
	files, err := checkOutputs(options.NodesPath, options.CPUsPath, options.InstancePath)
	if err != nil {
		return exit.Usage.Wrap(err)
	}
	s, err := open(c)
	if err != nil {
		return err
	}
	result, err := s.Claim(c, headnodes.Request{Owner: job.Run, Nodes: job.NodeNames()})
	if err != nil {
		return Explain(err, s.dir)
	}
	if len(result.Reaped) > maxReapedLines {
		c.Logf("removed the entries of %d jobs that have ended", len(result.Reaped))
	} else {
		for _, verdict := range result.Reaped {
			c.Logf("removed %s: %s", s.describe(verdict.Entry), verdict.Detail)
		}
	}
	if result.Doubt != nil {
		c.Logf("kept all other entries, because %v", result.Doubt)
	}
	a := answer{result.Head, result.Instance, result.Nodes, cpusOf(job, result.Nodes, options.ThreadsPerCore), job.Job, s.dir}
	if err = files.write(a.nodesLine(), a.cpusLine(), strconv.Itoa(a.Instance)); err != nil {
		if result.Created {
			err = errors.Join(err, s.Remove(context.WithoutCancel(c), result.Entry))
		}
		return err
	}
	c.Logf("%v has head %s and instance %d", job.Run, a.Head, a.Instance)
	return a.print(options)
}

func currentJob(c *cli.Context) (scheduler.Job, error) {
	job, err := c.Scheduler.Current()
	if errors.Is(err, scheduler.ErrNoJob) {
		return job, exit.Hint(err, "run this in a batch script, or with --scheduler local for this machine alone")
	}
	if err != nil {
		return job, exit.CodeOf(err, exit.Usage).Wrap(err)
	}
	if len(job.Nodes) == 0 { // a session that was adopted into the job knows only its id
		return c.Scheduler.Describe(c, job.Job)
	}
	return job, nil
}

// cpusOf adds up the shares of a node that is in several components of a heterogeneous job.
func cpusOf(job scheduler.Job, names []string, threadsPerCore int) []int {
	threads := make(map[string]int, len(names))
	for _, node := range job.Nodes {
		threads[node.Name] += node.CPUs
	}
	cpus := make([]int, len(names))
	for i, name := range names {
		cpus[i] = max(threads[name]/threadsPerCore, 1)
	}
	return cpus
}

func (a answer) nodesLine() string { return strings.Join(a.Nodes, " ") }
func (a answer) cpusLine() string  { return strings.Trim(fmt.Sprint(a.CPUs), "[]") }

func (a answer) print(options ClaimOptions) (err error) {
	switch {
	case options.JSON:
		err = cli.PrintJSON(a)
	case options.Shell:
		_, err = fmt.Printf("BERTH_HEAD_NODE=%s\nBERTH_INSTANCE=%d\nBERTH_SORTED_NODES=%s\nBERTH_SORTED_CPUS=%s\n",
			shellescape.Quote(a.Head), a.Instance, shellescape.Quote(a.nodesLine()), shellescape.Quote(a.cpusLine()))
	}
	return err
}
