package match

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// A small alphabet makes texts overlap, nest and nearly match.
func TestSetAgreesWithANaiveSearch(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		word := func(n int) string {
			b := make([]byte, n)
			for i := range b {
				b[i] = "aab\xff"[r.IntN(4)]
			}
			return string(b)
		}
		var s Set
		var added []string
		for range 30 {
			if i := r.IntN(2*len(added) + 1); i < len(added) {
				s.Remove(added[i])
				added = slices.Delete(added, i, i+1)
			} else {
				added = append(added, word(2+r.IntN(6)))
				s.Add(added[len(added)-1])
			}
			text := word(r.IntN(40))
			var want []Span
			undecided := len(text)
			for start := range len(text) {
				for _, known := range added {
					switch {
					case len(known) < MinLength:
					case strings.HasPrefix(text[start:], known):
						want = append(want, Span{start, start + len(known)})
					case strings.HasPrefix(known, text[start:]):
						undecided = min(undecided, start)
					}
				}
			}
			inOrder := func(a, b Span) int { return cmp.Or(a.Start-b.Start, a.End-b.End) }
			slices.SortFunc(want, inOrder)
			if got := slices.SortedFunc(s.In([]byte(text)), inOrder); !slices.Equal(got, slices.Compact(want)) {
				t.Fatalf("seed %d: %q in %q: got %v, want %v", seed, added, text, got, want)
			}
			if got := s.Undecided([]byte(text)); got != undecided {
				t.Fatalf("seed %d: %q in %q: undecided from %d, want %d", seed, added, text, got, undecided)
			}
		}
	}
}

func TestRemovedTextsLeaveNothing(t *testing.T) {
	var s Set
	for i := range 100_000 {
		text := fmt.Sprintf("%x-secret", i)
		s.Add(text)
		s.Remove(text)
	}
	if len(s.counts)+len(s.lengths) > 0 || len(s.filter.bits) > 2 {
		t.Errorf("the set keeps %d texts, %d prefixes and a filter of %d words", len(s.counts), len(s.lengths), len(s.filter.bits))
	}
}
