package slurm

import (
	"strings"
	"testing"

	"github.com/berth-hpc/berth/scheduler"
)

func TestOptionsThatWouldUndoASubmissionAreRefused(t *testing.T) {
	for _, word := range strings.Fields("-N -N2 --nodes --nodes=2 --comment=x --comm --wrap -a1-3 --array : -Mx --clusters=x -W --wait --test-only -Q") {
		if err := (Scheduler{}).CheckOptions([]string{"-pgpu", word}); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%s: %v", word, err)
		}
	}
	if err := (Scheduler{}).CheckOptions(strings.Fields(
		"-A lab -n4 -w n1 --nodelist=n1 --wait-all-nodes=1 --constraint=a --cluster-constraint=x --time 8:00:00 --exclusive --qos=a")); err != nil {
		t.Error(err)
	}
}

func TestAvoidedNodesAddToTheUsersOwn(t *testing.T) {
	for given, want := range map[string]string{
		"--exclusive":  "--exclude=n[1-2] --exclusive",
		"-x a":         "-x a,n[1-2]",
		"-xa":          "-xa,n[1-2]",
		"--exclude=a":  "--exclude=a,n[1-2]",
		"--exclude a":  "--exclude a,n[1-2]",
		"--export=ALL": " --export=ALL",
	} {
		got := strings.Join(sbatchArguments(scheduler.Submission{Options: strings.Fields(given), Avoid: []string{"n1", "n2"}}), " ")
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s", given, got)
		}
	}
}

func FuzzAnOptionsValueIsAPartOfItsWord(f *testing.F) {
	f.Add("--exclude=a=b")
	f.Add("-x")
	f.Fuzz(func(t *testing.T, word string) {
		if value, ok := exclude.match(word); ok && (!strings.HasSuffix(word, value) || word[0] != '-') {
			t.Errorf("%q has the value %q", word, value)
		}
	})
}
