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

const (
	tableBits = 14
	lowerCase = 0x2020202020202020
	// wordBytes are read at once, and hold the beginnings of stride keywords.
	wordBytes = 8
	stride    = wordBytes - MinKeyword + 1
)

// A Sieve holds keywords by the hash of their first bytes.
type Sieve struct {
	// groupOf is 0 for a hash that no keyword has. Hashes share a group only if there are too many.
	groupOf [1 << tableBits]uint8
	groups  [1 << 8][][]byte
}

// New returns a sieve whose keywords match in any case of their ASCII letters.
func New(keywords ...string) *Sieve {
	s := new(Sieve)
	for i, keyword := range keywords {
		group := &s.groupOf[hash(wordAt([]byte(keyword)))]
		if *group == 0 {
			*group = uint8(1 + i%(len(s.groups)-1))
		}
		s.groups[*group] = append(s.groups[*group], []byte(keyword))
	}
	return s
}

func wordAt(text []byte) uint64 {
	var word [wordBytes]byte
	copy(word[:], text)
	return binary.LittleEndian.Uint64(word[:]) | lowerCase
}

// hash is that of a word's first three bytes, since the multiplication shifts the others out.
func hash(word uint64) uint32 {
	const golden = 0x3779b1 << 8
	return uint32(word) * golden >> (32 - tableBits)
}

// Find yields the offsets at which a keyword begins.
func (s *Sieve) Find(text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; at < len(text); at += stride {
			var word uint64
			at, word = s.skip(text, at)
			for i := at; i < min(at+stride, len(text)); i, word = i+1, word>>8 {
				if group := s.groupOf[hash(word)]; group != 0 && beginsWithAny(text[i:], s.groups[group]) && !yield(i) {
					return
				}
			}
		}
	}
}

// skip returns the next word in which a keyword may begin, or the last. Nearly all of a search is spent here, so it
// has one branch for each word.
func (s *Sieve) skip(text []byte, at int) (int, uint64) {
	for t := &s.groupOf; at <= len(text)-wordBytes; at += stride {
		w := binary.LittleEndian.Uint64(text[at:at+wordBytes]) | lowerCase
		if t[hash(w)]|t[hash(w>>8)]|t[hash(w>>16)]|t[hash(w>>24)]|t[hash(w>>32)]|t[hash(w>>40)] != 0 {
			return at, w
		}
	}
	return at, wordAt(text[at:])
}

func beginsWithAny(text []byte, keywords [][]byte) bool {
	for _, keyword := range keywords {
		last := len(keyword) - 1
		if last < len(text) && text[last]|0x20 == keyword[last]|0x20 && bytes.EqualFold(text[:last+1], keyword) {
			return true
		}
	}
	return false
}
