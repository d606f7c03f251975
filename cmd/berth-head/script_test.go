package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"berth-head": main}) }

// The scripts need no cluster. Unless they say otherwise, they run in job 7 on two nodes, with an empty registry.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Vars = append(env.Vars, "HOME="+env.WorkDir, "BERTH_SCHEDULER=slurm", "BERTH_REGISTRY="+env.WorkDir+"/registry",
			"SLURM_CLUSTER_NAME=lab", "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[09-10]", "SLURM_JOB_CPUS_PER_NODE=8,1")
		return nil
	}})
}
