package sieve

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFindAgreesWithAPlainSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keywords := rapid.SliceOfN(rapid.StringMatching(`[ab_ ]{3,5}`), 1, 6).Draw(t, "keywords")
		text := rapid.StringMatching(`[abAB_ \x00\x7f]{0,200}`).Draw(t, "text") + "\n"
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
