package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/berth-hpc/berth/internal/ray/node"
	"github.com/berth-hpc/berth/internal/resources"
)

func TestATicketBuysTheCookieOnce(t *testing.T) {
	g := &gate{port: 1, pass: "pass", ticket: "first", inside: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTeapot)
	})}
	for _, c := range []struct {
		method, target, cookie, site string
		want                         int
	}{
		{"GET", "/", "", "", http.StatusForbidden},
		{"GET", "/?ticket=", "berth-1=", "", http.StatusForbidden},
		{"GET", "/?ticket=first", "", "", http.StatusSeeOther},
		{"GET", "/?ticket=first", "", "", http.StatusForbidden},
		{"GET", "/api", "berth-1=pass", "", http.StatusTeapot},
		{"GET", "/api", "berth-2=pass", "", http.StatusForbidden},
		{"POST", "/api", "berth-1=pass", "same-origin", http.StatusTeapot},
		{"POST", "/api", "berth-1=pass", "same-site", http.StatusForbidden},
	} {
		request, response := httptest.NewRequestWithContext(t.Context(), c.method, c.target, nil), httptest.NewRecorder()
		request.Header.Set("Cookie", c.cookie)
		request.Header.Set("Sec-Fetch-Site", c.site)
		if g.ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%v: got %d", c, response.Code)
		}
	}
}

func TestFindingsAreGroupedAndOtherVersionsFail(t *testing.T) {
	var all results
	for i, version := range []string{"2.54", "2.52", "2.54"} {
		all.add(fmt.Sprint("n", i),
			node.Finding{Check: node.RayCheck, Verdict: node.Passed, Detail: version}, node.Finding{Check: "ports", Verdict: node.Passed})
	}
	all.requireOneVersion(node.RayCheck)
	var got []string
	for _, r := range all {
		got = append(got, fmt.Sprintf("%s %s %v %s", r.Check, r.Verdict, r.Nodes, r.Detail))
	}
	if want := []string{"ray ok [n0 n2] 2.54", "ray failed [n1] 2.52, but n0 has 2.54", "ports ok [n0 n1 n2] "}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNodesThatAreAlikeShareARow(t *testing.T) {
	resolved := func(name string, cpus int64) resources.Resolved {
		return resources.Resolved{
			Node: name, Resources: resources.Quantities{"CPU": cpus}, Labels: resources.Labels{"A": "b"},
			Sources: map[string]string{"CPU": "job", "GPU": "job", "A": "flag"},
		}
	}
	const want = "[[CPU n[1,3] 4 job] [CPU n2 2 job] [GPU n[1-3] 0 job] [label A n[1-3] b flag]]"
	if got := fmt.Sprint(resourceRows([]resources.Resolved{resolved("n1", 4), resolved("n2", 2), resolved("n3", 4)})); got != want {
		t.Errorf("got %s", got)
	}
}
