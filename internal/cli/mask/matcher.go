package mask

import (
	"slices"
	"sort"

	"github.com/coregx/ahocorasick"
)

// anchorLength is how much of each secret the automaton looks for. It takes
// about a kilobyte for each byte of its patterns, so the rest is compared apart.
const anchorLength = 8

// A matcher finds a fixed set of secrets.
type matcher struct {
	secrets []string // sorted
	known   map[string]bool
	anchors *ahocorasick.Automaton // nil without secrets
	lengths [][]int                // of the secrets that begin with each anchor
	starts  *prefilter
}

// A span is where a secret stands in a text.
type span struct{ start, end int }

func newMatcher(secrets []string) *matcher {
	slices.Sort(secrets)
	m := &matcher{secrets: slices.DeleteFunc(slices.Compact(secrets), func(s string) bool { return s == "" }), known: map[string]bool{}}
	var anchors []string
	for _, secret := range m.secrets {
		m.known[secret] = true
		anchor := secret[:min(len(secret), anchorLength)]
		if len(anchors) == 0 || anchors[len(anchors)-1] != anchor {
			anchors, m.lengths = append(anchors, anchor), append(m.lengths, nil)
		}
		if lengths := &m.lengths[len(anchors)-1]; !slices.Contains(*lengths, len(secret)) {
			*lengths = append(*lengths, len(secret))
		}
	}
	if len(anchors) > 0 {
		// It fails only for an empty pattern, or for none.
		m.anchors, _ = ahocorasick.NewBuilder().AddStrings(anchors).Build()
		m.starts = newPrefilter(anchors)
	}
	return m
}

// find returns how much of text is decided, which is up to the first place where
// a secret may begin that more text would complete, and the secrets that begin
// in that part, in order. If the text has ended, all of it is decided.
func (m *matcher) find(text []byte, ended bool) (spans []span, decided int) {
	decided = len(text)
	if m.anchors == nil {
		return nil, decided
	}
	holdFrom := func(start int) {
		if !ended && start < decided && m.beginsSecret(text[start:]) {
			decided = start
		}
	}
	for start := m.starts.next(text, 0); start < len(text); start = m.starts.next(text, start+1) {
		for _, anchor := range m.anchors.FindAllOverlapping(text[start:min(start+anchorLength, len(text))]) {
			if anchor.Start > 0 {
				continue // Its own turn comes.
			}
			for _, length := range m.lengths[anchor.PatternID] {
				if end := start + length; end > len(text) {
					holdFrom(start)
				} else if m.known[string(text[start:end])] {
					spans = append(spans, span{start, end})
				}
			}
		}
	}
	// The automaton says nothing of an anchor that is cut short.
	for start := max(len(text)-anchorLength+1, 0); start < len(text); start++ {
		holdFrom(start)
	}
	return slices.DeleteFunc(spans, func(s span) bool { return s.start >= decided }), decided
}

// beginsSecret reports whether tail is the start of a longer secret.
func (m *matcher) beginsSecret(tail []byte) bool {
	i := sort.Search(len(m.secrets), func(i int) bool { return m.secrets[i] > string(tail) })
	return i < len(m.secrets) && len(m.secrets[i]) > len(tail) && m.secrets[i][:len(tail)] == string(tail)
}
