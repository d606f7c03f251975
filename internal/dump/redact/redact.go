// Package redact removes secrets from what goes into a diagnostic archive.
//
// It knows a secret by its value, which it learns from token files, variables and options, or by its shape.
package redact

import (
	"slices"
	"strings"
	"sync"

	"github.com/berth-hpc/berth/internal/dump/redact/sieve"
)

const (
	// Removed stands for a secret in text that berth writes itself.
	Removed = "[removed]"
	// Reach is the longest secret that its shape gives away. A part of a text is masked as the whole would be if it
	// comes with this much on either side.
	Reach = 16 << 10
	// minKnown spares short values, such as "true", which would blot out ordinary words.
	minKnown = 8
)

// Secrets are the known values. Once they are all added, several goroutines may use them.
type Secrets struct {
	values []string
	// keywords finds the values and the shapes in one pass, however many values there are.
	keywords func() *sieve.Sieve
}

var shapesOnly = sieveFor(nil)

func sieveFor(values []string) func() *sieve.Sieve {
	return sync.OnceValue(func() *sieve.Sieve { return sieve.New(slices.Concat(shapeKeywords(), values)...) })
}

// Add makes a value known. Each line of it counts alone, since logs escape line breaks.
func (s *Secrets) Add(value string) {
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= minKnown && !strings.HasPrefix(line, "-----") && !slices.Contains(s.values, line) {
			s.values = append(s.values, line)
			s.keywords = sieveFor(s.values)
		}
	}
}

// Learn adds the secrets among a process's variables or arguments.
func (s *Secrets) Learn(words []string) {
	for i := range words {
		if _, secret := split(words, i); secret != "" {
			s.Add(secret)
		}
	}
}

// split parts a variable or an argument into what may be shown and what its name, or the option before it, marks
// as secret.
func split(words []string, i int) (shown, secret string) {
	word := words[i]
	if i > 0 && isName(words[i-1]) && strings.HasPrefix(words[i-1], "-") && !strings.HasPrefix(word, "--") && isSecret(words[i-1], true) {
		return "", word
	}
	if name, value, found := strings.Cut(word, "="); found && isName(name) && isSecret(name, true) && name != "--startup-token" {
		return name + "=", value
	}
	return word, ""
}

func isName(word string) bool { return skip([]byte(word), 0, inName) == len(word) }

// Words cleans a process's variables or arguments.
func (s *Secrets) Words(words []string) []string {
	clean := make([]string, len(words))
	for i := range words {
		shown, secret := split(words, i)
		if clean[i] = s.Text(shown); secret != "" {
			clean[i] += Removed
		}
	}
	return clean
}

// Text puts [Removed] in the place of each secret.
func (s *Secrets) Text(text string) string {
	spans := s.find([]byte(text))
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var clean strings.Builder
	done := 0
	for i, secret := range spans {
		if secret.start > done || i == 0 {
			clean.WriteString(text[done:secret.start] + Removed)
		}
		done = max(done, secret.end)
	}
	return clean.String() + text[done:]
}

// Mask overwrites each secret with asterisks, so that a file keeps its size and its lines.
func (s *Secrets) Mask(text []byte) {
	for _, secret := range s.find(text) {
		if string(text[secret.start:secret.end]) == Removed {
			continue
		}
		for i := secret.start; i < secret.end; i++ {
			if text[i] != '\n' {
				text[i] = '*'
			}
		}
	}
}

func (s *Secrets) find(text []byte) (found []span) {
	keywords := shapesOnly
	if s.keywords != nil {
		keywords = s.keywords
	}
	shapeEnd := 0
	for at := range keywords().Find(text) {
		for _, value := range s.values {
			if startsWith(text[at:], value) {
				found = append(found, span{at, at + len(value)})
			}
		}
		// The end of one secret may be the name of the next. Looking any deeper inside would take quadratic time.
		if at < shapeEnd-2*maxName {
			continue
		}
		if shape := shapeAt(text, at); shape.end > shape.start {
			found, shapeEnd = append(found, shape), max(shapeEnd, shape.end)
		}
	}
	return found
}
