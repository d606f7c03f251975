package proc

import (
	"os"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/exit"
)

func TestAMissingProgramComesWithTheLikelyFix(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/train.py", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"train.py": "its interpreter", "python train.py": "separate words", "nonesuch": ""} {
		_, err := LookPath(name, []string{"PATH=/nonexistent"}, dir)
		_, hint, _ := strings.Cut(exit.Describe(err), "hint: ")
		if exit.CodeOf(err, exit.Failed) != exit.NotFound || !strings.Contains(hint, want) || want == "" && hint != "" {
			t.Errorf("%s: %s", name, exit.Describe(err))
		}
	}
}
