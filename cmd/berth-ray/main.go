// Command berth-ray gives a job a private Ray cluster on all of its nodes.
package main

import (
	"slices"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/berth-hpc/berth/internal/cli"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/heads"
	"github.com/berth-hpc/berth/internal/ray/client"
)

func main() { app().Main() }

func app() cli.App {
	jobAnd := func(flags ...urfave.Flag) []urfave.Flag { return append(fleet.JobFlags(), flags...) }
	return cli.App{Name: "berth-ray", Summary: "a private Ray cluster on a job's nodes", Commands: []cli.Command{
		{
			Name: "run", Summary: "run a program on the job's Ray cluster", Args: "-- PROGRAM [ARG...]",
			Help: "Starts Ray on all of the job's nodes unless it is up, runs the program on the head, and returns its\n" +
				"exit code. The cluster ends with the last run, unless 'start' made it.",
			Example:     "berth-ray run -- python train.py",
			Flags:       slices.Concat(jobAnd(heads.Flag()), client.ClusterFlags(), client.RunFlags()),
			RunsProgram: true, OwnsSignals: true, Run: client.Run,
		},
		{
			Name: "start", Summary: "start a Ray cluster that stays up until 'stop' or the job's end",
			Example: "berth-ray start && berth-ray run -- python a.py && berth-ray run -- python b.py",
			Flags:   slices.Concat(jobAnd(heads.Flag()), client.ClusterFlags()), Run: client.Start,
		},
		{
			Name: "stop", Summary: "stop the job's Ray cluster and its programs, and clean up",
			Example: "berth-ray stop --job 1234", Flags: jobAnd(), Run: client.Stop,
		},
		{
			Name: "env", Summary: "print the variables that point Ray's own tools at the cluster",
			Example: `eval "$(berth-ray env)" && ray status`, Flags: jobAnd(), Run: client.Env,
		},
		{
			Name: "status", Summary: "show the cluster and its nodes",
			Help:    "Exits 1 if no cluster is up.",
			Example: "berth-ray status --job 1234", Flags: jobAnd(cli.JSONFlag()), Run: client.Status,
		},
		{
			Name: "dashboard", Summary: "serve Ray's dashboard here, to you alone",
			Help:    "Prints the ssh command for your own computer, and a link that works once.",
			Example: "berth-ray dashboard --job 1234", Run: client.Dashboard,
			Flags: jobAnd(&urfave.IntFlag{Name: "port", Usage: "listen on `PORT` of this machine's loopback", DefaultText: "a free one"}),
		},
		{
			Name: "resources", Summary: "show what each node would offer to Ray, and why",
			Example: "berth-ray resources --head-num-cpus 0",
			Flags:   slices.Concat(jobAnd(cli.JSONFlag()), client.NodeFlags()), Run: client.Resources,
		},
		{
			Name: "check", Summary: "test in seconds whether Ray can run on the job's nodes", Args: "[-- PROGRAM [ARG...]]",
			Help:    "Starts neither Ray nor the program, which only chooses the Python to test. Exits 1 if a check fails.",
			Example: "salloc --nodes=2 --mem=2G --time=2 berth-ray check",
			Flags:   slices.Concat(jobAnd(cli.JSONFlag(), heads.Flag()), client.NodeFlags()), Run: client.Check,
		},
		{
			Name: "join", Summary: "lend this job's nodes to the Ray cluster of another of your jobs", Args: "JOB",
			Help:    "Returns when that cluster ends. The nodes are drained at preemption or this job's time limit.",
			Example: "sbatch --partition=preemptible --gpus=4 --wrap 'berth-ray join 1234'", Run: client.Join,
			Flags: slices.Concat(jobAnd(cli.DurationFlag("wait", 5*time.Minute, "wait at most `TIME` for the cluster to be up")), client.WorkerFlags()),
		},
	}}
}
