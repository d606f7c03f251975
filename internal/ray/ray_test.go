package ray

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/resources"
)

func TestTheHeadsValuesGoOverTheOthers(t *testing.T) {
	settings, err := Given{"num-cpus": {"8"}, "head-num-cpus": {"0"}, "labels": {"a=1,b=1"}, "head-labels": {"b=2"}}.Settings()
	head, worker := settings.ResourcesFor(true), settings.ResourcesFor(false)
	if cpus, set := head.Quantities[resources.CPU]; err != nil || !set || cpus != 0 || worker.Quantities[resources.CPU] != 8 ||
		head.Labels["a"] != "1" || head.Labels["b"] != "2" || worker.Labels["b"] != "1" {
		t.Errorf("head %v, worker %v, %v", head, worker, err)
	}
}

func TestRayArgsThatBerthMustKnowAreRefused(t *testing.T) {
	for arg, allowed := range map[string]bool{
		"--min-worker-port=20000": true, "--system-config={}": true,
		"--num-cpus=1": false, "--temp-dir=/x": false, "--port": false, "--address=a:1": false, "value": false,
	} {
		if _, err := (Given{"head-ray-arg": {arg}}).Settings(); (err == nil) != allowed {
			t.Errorf("%s: %v", arg, err)
		}
	}
}

func TestAccessPointsAtOneClusterAndPastProxies(t *testing.T) {
	env := []string{"RAY_AUTH_TOKEN=other", "RAY_ADDRESS=auto", "HTTPS_PROXY=http://proxy", "no_proxy=.example.org"}
	env = Access(env, netip.MustParseAddrPort("[fd00::1]:25009"), "/tmp/token", []string{"n01", "fd00::1"}).Apply(env)
	for name, want := range map[string]string{
		"RAY_AUTH_TOKEN": "", "RAY_ADDRESS": "[fd00::1]:25009", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": "/tmp/token",
		"NO_PROXY": ".example.org,127.0.0.1,fd00::1,localhost,n01",
	} {
		if got := proc.Getenv(env, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestApplyingADifferenceGivesTheOtherEnvironment(t *testing.T) {
	environments := rapid.SliceOf(rapid.StringMatching(`[A-D]=[xy=]?`))
	rapid.Check(t, func(t *rapid.T) {
		from, to := proc.Compact(environments.Draw(t, "from")), environments.Draw(t, "to")
		sorted := func(env []string) string { return strings.Join(slices.Sorted(slices.Values(env)), " ") }
		if got, want := sorted(Difference(from, to).Apply(from)), sorted(proc.Compact(to)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
