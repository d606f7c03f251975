package sieve

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMoreKeywordsThanGroups(t *testing.T) {
	var keywords []string
	for i := range 1000 {
		keywords = append(keywords, fmt.Sprintf("%03d\xff", i))
	}
	if found := slices.Collect(New(keywords...).Find([]byte(strings.Join(keywords, "")))); len(found) != len(keywords) {
		t.Errorf("found %d of %d", len(found), len(keywords))
	}
}

func TestFindAgreesWithAPlainSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keywords := rapid.SliceOfN(rapid.StringMatching(`[ab_ ]{3,5}`), 1, 6).Draw(t, "keywords")
		text := rapid.StringMatching(`[abAB_ \x00\x7f]{0,200}`).Draw(t, "text")
		var want []int
		for at := range text {
			if slices.ContainsFunc(keywords, func(k string) bool { return strings.HasPrefix(strings.ToLower(text[at:]), k) }) {
				want = append(want, at)
			}
		}
		if got := slices.Collect(New(keywords...).Find([]byte(text))); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
