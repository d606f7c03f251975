// Package sieve finds a few keywords in much text, in one pass. Regular expressions are a hundred times slower, so
// they look only where a keyword is.
package sieve

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// MinKeyword is the length of the shortest keyword.
const MinKeyword = 3

const tableBits = 14

// A Sieve holds keywords by the hash of their first bytes.
type Sieve struct {
	used     [1 << tableBits]bool
	keywords map[uint32][][]byte
}

// New returns a sieve for ASCII keywords, which match in any letter case.
func New(keywords ...string) *Sieve {
	s := &Sieve{keywords: map[uint32][][]byte{}}
	for _, keyword := range keywords {
		slot := hash(binary.LittleEndian.Uint32([]byte(keyword[:MinKeyword] + " ")))
		s.used[slot] = true
		s.keywords[slot] = append(s.keywords[slot], []byte(keyword))
	}
	return s
}

func hash(word uint32) uint32 {
	const lowerCase, golden = 0x202020, 0x9e3779b1
	return (word | lowerCase) << 8 * golden >> (32 - tableBits)
}

// Find yields the offsets at which a keyword begins. One in the last three bytes is missed.
func (s *Sieve) Find(text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := s.next(text, 0); at >= 0; at = s.next(text, at+1) {
			for _, keyword := range s.keywords[hash(binary.LittleEndian.Uint32(text[at:]))] {
				if !bytes.EqualFold(text[at:min(at+len(keyword), len(text))], keyword) {
					continue
				}
				if !yield(at) {
					return
				}
				break
			}
		}
	}
}

func (s *Sieve) next(text []byte, from int) int {
	used := &s.used
	for at := from; at < len(text)-MinKeyword; at++ {
		if used[hash(binary.LittleEndian.Uint32(text[at:at+4]))] {
			return at
		}
	}
	return -1
}
