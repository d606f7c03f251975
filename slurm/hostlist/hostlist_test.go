package hostlist_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-hpc/berth/slurm/hostlist"
)

func ExampleExpand() {
	fmt.Println(hostlist.Expand("n[08-10],gpu7"))
	fmt.Println(hostlist.Expand("n[3-1]"))
	// Output:
	// [n08 n09 n10 gpu7] <nil>
	// [] bad hostlist "n[3-1]": the range "3-1" runs backwards
}

func ExampleFold() {
	fmt.Println(hostlist.Fold([]string{"n08", "n09", "n10", "n12", "gpu7"}))
	// Output: n[08-10,12],gpu7
}

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                         "",
		"n":                        "n",
		"n[8-11]":                  "n8 n9 n10 n11",
		"n[098-101]":               "n098 n099 n100 n101",
		"n[1-003]":                 "n1 n2 n3",
		"n[001-3]":                 "n001 n002 n003",
		"n[9,09,009]":              "n9 n09 n009",
		"n0[8-11]":                 "n08 n09 n010 n011",
		"b04-[09-10]":              "b04-09 b04-10",
		"n[3,1,2,1]":               "n3 n1 n2 n1",
		"b,a,,b":                   "b a b",
		"a\tb\r\nn[1, 2]":          "a b n1 n2",
		"r[1-2]n[1-2]":             "r1n1 r1n2 r2n1 r2n2",
		"n[1-2][3-4]":              "n13 n14 n23 n24",
		"gpu-1-[1-2],gpu-10":       "gpu-1-1 gpu-1-2 gpu-10",
		"10.0.0.[1-2],[1-2]":       "10.0.0.1 10.0.0.2 1 2",
		"n[1-2]-ib":                "n1-ib n2-ib",
		"n1-3":                     "n1-3",
		"n99999999999999999999999": "n99999999999999999999999",
	} {
		if got, err := hostlist.Expand(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %v, %v; want %s", list, got, err, want)
		}
	}
}

func TestExpandRefusesJunkAndExcess(t *testing.T) {
	for _, item := range []string{
		"n[1-3", "n1-3]", "n[3-1]", "n[-1]", "n[1-]", "n[]", "n[1,]", "n[a-c]", "n[+1]", "n[1-5/2]", "n[[1-2]]",
		"n[0-999999999999]", "n[99999999999999999999]", "a[1-999]b[1-999]", "n[1-131072]",
		strings.Repeat("n", hostlist.MaxNameLength) + "[1]", "n[1-99999]" + strings.Repeat("[1]", 999),
	} {
		_, err := hostlist.Expand("fine," + item)
		if syntax, ok := errors.AsType[*hostlist.SyntaxError](err); !ok || syntax.Part != item {
			t.Errorf("%.40q: got %v", item, err)
		}
	}
}

func TestFoldWritesWhatSlurmWrites(t *testing.T) {
	for hosts, want := range map[string]string{
		"":                     "",
		"n3,n1,n2":             "n[3,1-2]",
		"n1,n1,n2":             "n[1,1-2]",
		"n9,n10":               "n[9-10]",
		"n09,n10":              "n[09-10]",
		"n1,n01":               "n[1,01]",
		"listserv01,listserv3": "listserv[01,3]",
		"r1n1,r1n2,r2n1,r2n2":  "r1n[1-2],r2n[1-2]",
		"n[1-2]-ib":            "n1-ib,n2-ib",
		"n[1-65537]":           "n[1-65536,65537]",
	} {
		if names, _ := hostlist.Expand(hosts); hostlist.Fold(names) != want {
			t.Errorf("%q: got %q, want %q", hosts, hostlist.Fold(names), want)
		}
	}
}

func TestExpandUndoesFold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOf(rapid.StringMatching(`(n|n|r1n|9{17})0{0,2}(8|9|10|11|99|100)?(-ib)?`)).Draw(t, "hosts")
		if got, err := hostlist.Expand(hostlist.Fold(hosts)); err != nil || !slices.Equal(got, hosts) {
			t.Fatalf("%q became %q, %v", hostlist.Fold(hosts), got, err)
		}
	})
}

func FuzzExpand(f *testing.F) {
	f.Add("n[08-11,3]x[1-2],b 7")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := hostlist.Expand(list)
		if err != nil {
			return
		}
		if again, err := hostlist.Expand(hostlist.Fold(hosts)); err != nil || !slices.Equal(again, hosts) || len(hosts) > hostlist.MaxHosts {
			t.Errorf("%q gave %d hosts, and folded %d, %v", list, len(hosts), len(again), err)
		}
	})
}
