// Package text makes strings from users, nodes and files fit to show.
package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/xrash/smetrics"
)

// Line escapes everything that a terminal would act on, line breaks included.
func Line(s string) string { return escape(s, "") }

// Block is Line for text whose line breaks and tabs are meant.
func Block(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Count writes a number with its noun: "1 node", "4 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Closest returns the choice that word is most likely a slip for: one that is a few edits away, or else one that it
// begins. It returns "" if there is none.
func Closest(word string, choices []string) (closest string) {
	word = strings.ToLower(strings.ReplaceAll(word, "_", "-"))
	best := min((len(word)+1)/2, 3) + 1
	for _, choice := range choices {
		if distance := smetrics.WagnerFischer(word, choice, 1, 1, 2); distance < best {
			best, closest = distance, choice
		}
	}
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.HasPrefix(choice, word) }); closest == "" && word != "" && i >= 0 {
		return choices[i]
	}
	return closest
}

// Table aligns rows in columns. Whatever a cell holds stays text.
func Table(rows [][]string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a Builder takes everything
	return out.String()
}
