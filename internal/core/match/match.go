// Package match finds known texts within other text. It is the one matcher of
// secrets: in messages, in panics and in a command's output.
package match

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strings"
)

// MinLength is the length of the shortest text that a Set looks for. Anything
// shorter turns up by chance.
const MinLength = 4

// A Set holds the texts to look for. The zero value is empty. It is not safe
// for concurrent use.
type Set struct {
	counts  map[string]int         // how often each text was added
	lengths map[prefix]map[int]int // how many texts of each length begin with a prefix
	filter  filter

	// These are made on demand, and dropped by every change.
	sorted  []string
	longest int
}

// A prefix is the first MinLength bytes of a text.
type prefix uint32

func prefixOf(text []byte) prefix { return prefix(binary.LittleEndian.Uint32(text)) }

// A Span is the place of a match: text[Start:End].
type Span struct{ Start, End int }

// Add adds text, unless it is shorter than MinLength.
func (s *Set) Add(text string) { s.change(text, 1) }

// Remove undoes one Add of text.
func (s *Set) Remove(text string) { s.change(text, -1) }

func (s *Set) change(text string, by int) {
	if len(text) < MinLength {
		return
	}
	if s.counts == nil {
		s.counts, s.lengths = map[string]int{}, map[prefix]map[int]int{}
	}
	p := prefixOf([]byte(text[:MinLength]))
	if s.lengths[p] == nil {
		s.lengths[p] = map[int]int{}
		s.filter.add(p, s.lengths)
	}
	count(s.counts, text, by)
	count(s.lengths[p], len(text), by)
	if len(s.lengths[p]) == 0 {
		delete(s.lengths, p)
	}
	s.sorted = nil
}

func count[K comparable](counts map[K]int, key K, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// Texts returns the set's texts in order. The caller must not change them.
func (s *Set) Texts() []string {
	if s.sorted == nil {
		s.sorted, s.longest = slices.Sorted(maps.Keys(s.counts)), 0
		for _, text := range s.sorted {
			s.longest = max(s.longest, len(text))
		}
	}
	return s.sorted
}

// In yields every match in text, overlapping ones too, in the order of their starts.
func (s *Set) In(text []byte) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for start := s.filter.next(text, 0); start+MinLength <= len(text); start = s.filter.next(text, start+1) {
			for length := range s.lengths[prefixOf(text[start:])] {
				end := start + length
				if end <= len(text) && s.counts[string(text[start:end])] > 0 && !yield(Span{start, end}) {
					return
				}
			}
		}
	}
}

// Undecided returns the first place in text where a match may begin that more
// text would complete, or len(text) if there is none.
func (s *Set) Undecided(text []byte) int {
	sorted := s.Texts()
	from := max(len(text)-s.longest, 0)
	rest := string(text[from:])
	for start := s.filter.next(text, from); start < len(text); start = s.filter.next(text, start+1) {
		tail := rest[start-from:]
		i, whole := slices.BinarySearch(sorted, tail)
		if whole {
			i++
		}
		if i < len(sorted) && strings.HasPrefix(sorted[i], tail) {
			return start
		}
	}
	return len(text)
}

// Replace appends text to out with placeholder in place of each run of
// overlapping spans, which must come in the order of their starts.
//
// A stream is replaced piece by piece. A span may then end beyond text, and over
// says by how much. Pass that as hidden with the next piece, and 0 with the first.
func Replace(out, text []byte, spans iter.Seq[Span], placeholder string, hidden int) (_ []byte, over int) {
	done := hidden
	for span := range spans {
		if span.Start >= len(text) {
			break
		}
		if span.Start >= done {
			out = append(append(out, text[done:span.Start]...), placeholder...)
		}
		done = max(done, span.End)
	}
	return append(out, text[min(done, len(text)):]...), max(done-len(text), 0)
}
