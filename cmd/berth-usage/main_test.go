package main

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/berth-hpc/berth/internal/usage"
)

func decode[T any](t *testing.T, encoded string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(encoded), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, encoded)
	}
	return value
}

func snapshots(t *testing.T, encoded string) []usage.Snapshot {
	t.Helper()
	return decode[[]usage.Snapshot](t, encoded)
}

// near fails the test unless a figure is known and within 5% of the truth.
func near(t *testing.T, what string, got usage.Figure, want float64) {
	t.Helper()
	t.Logf("%s: %s against %.3f (%+.1f%%)", what, got, want, 100*(got.Value/want-1))
	if !got.Known || math.Abs(got.Value-want) > 0.05*want {
		t.Errorf("%s is %q, want %.3f within 5%%", what, got, want)
	}
}
