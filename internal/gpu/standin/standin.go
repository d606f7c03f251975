// Package standin builds a small libnvidia-ml.so.1, so that tests reach NVML through the real binding with no GPU.
package standin

import (
	_ "embed"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed testdata/nvml.c
var source string

// Build puts the library into a folder, for LD_LIBRARY_PATH. An old one has only the functions of the first
// drivers. The library's source lists the variables that steer it.
func Build(t *testing.T, folder string, old bool) {
	t.Helper()
	args := []string{"-shared", "-fPIC", "-o", filepath.Join(folder, "libnvidia-ml.so.1"), "-x", "c", "-"}
	if old {
		args = append(args, "-DOLD")
	}
	compiler := exec.CommandContext(t.Context(), "cc", args...)
	compiler.Stdin = strings.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("build the stand-in for NVML: %v\n%s", err, output)
	}
}
