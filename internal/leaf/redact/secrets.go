package redact

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
)

const (
	// Text shorter than minLength is not looked for, and text shorter than
	// wordLength only as a whole word: it turns up in messages by chance, and
	// the gaps would spoil them and give it away.
	minLength  = 4
	wordLength = 8
)

// Secrets is a growing set of values to keep out of text. The zero value is
// empty, and it is safe for concurrent use.
type Secrets struct {
	mu sync.Mutex
	// Most runs print no foreign text, so values wait here until one does.
	pending      []addition
	pendingTexts []string
	texts        map[string]bool
	lengths      map[string][]int // of the texts, by their first minLength bytes
}

type addition struct{ val, public cty.Value }

// Add records the strings and numbers of val that are under a mark, apart from
// those that public holds unmarked. public may be cty.NilVal.
func (s *Secrets) Add(val, public cty.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, addition{val, public})
}

// AddText records secrets that are not values, such as private data.
func (s *Secrets) AddText(texts ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingTexts = append(s.pendingTexts, texts...)
}

// Texts returns every secret in each form in which Scrub looks for it.
func (s *Secrets) Texts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index()
	return slices.Sorted(maps.Keys(s.texts))
}

// Scrub replaces each secret in text, also where it is escaped or encoded.
func (s *Secrets) Scrub(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index()

	var out strings.Builder
	done := 0 // text before this is written or hidden
	for i := 0; i+minLength <= len(text); i++ {
		for _, n := range s.lengths[text[i:i+minLength]] {
			end := i + n
			if end <= done || end > len(text) || !s.texts[text[i:end]] {
				continue
			}
			if n < wordLength && (isWordByte(text, i-1) || isWordByte(text, end)) {
				continue
			}
			if i >= done { // else it overlaps the last one, and extends it
				out.WriteString(text[done:i])
				out.WriteString(Placeholder)
			}
			done = end
		}
	}
	return out.String() + text[done:]
}

func isWordByte(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

func (s *Secrets) index() {
	if s.texts == nil {
		s.texts, s.lengths = map[string]bool{}, map[string][]int{}
	}
	for _, a := range s.pending {
		public := map[string]bool{}
		if a.public != cty.NilVal {
			leaves(a.public, false, func(text string, marked bool) { public[text] = public[text] || !marked })
		}
		leaves(a.val, false, func(text string, marked bool) {
			if marked && !public[text] {
				s.addSecret(text)
			}
		})
	}
	for _, text := range s.pendingTexts {
		s.addSecret(text)
	}
	s.pending, s.pendingTexts = nil, nil
}

func (s *Secrets) addSecret(secret string) {
	if len(secret) < minLength || s.texts[secret] {
		return
	}
	for _, form := range forms(secret) {
		if len(form) < minLength {
			continue
		}
		s.texts[form] = true
		if start := form[:minLength]; !slices.Contains(s.lengths[start], len(form)) {
			s.lengths[start] = append(s.lengths[start], len(form))
		}
	}
	for _, part := range jsonStrings(secret) {
		s.addSecret(part)
	}
}

// leaves visits each string and number in val as text.
func leaves(val cty.Value, marked bool, visit func(text string, marked bool)) {
	marked = marked || val.IsMarked()
	switch val, _ = val.Unmark(); {
	case !val.IsKnown() || val.IsNull():
	case val.Type() == cty.String:
		visit(val.AsString(), marked)
	case val.Type() == cty.Number:
		visit(val.AsBigFloat().Text('f', -1), marked)
	case val.CanIterateElements():
		for _, element := range val.Elements() {
			leaves(element, marked, visit)
		}
	}
}
