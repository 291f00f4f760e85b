package redact

import (
	"cmp"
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

// Secrets is a set of values to keep out of text. The zero value is empty, and
// it is safe for concurrent use.
type Secrets struct {
	whole *Secrets // of which this is a scope, and whose lock guards it

	// Most runs print no foreign text, so secrets wait here until one does.
	pending      []addition
	pendingTexts []string
	indexed      map[string]bool
	forgotten    bool

	// The rest is used only in the whole set.
	mu      sync.Mutex
	waiting map[*Secrets]bool      // the scopes that have secrets pending
	texts   map[string]int         // how many secrets have each form
	lengths map[string]map[int]int // how many forms have each length, by their first minLength bytes
}

type addition struct{ val, public cty.Value }

// lock locks the whole set and returns it.
func (s *Secrets) lock() *Secrets {
	whole := cmp.Or(s.whole, s)
	whole.mu.Lock()
	if whole.texts == nil {
		whole.waiting, whole.texts, whole.lengths = map[*Secrets]bool{}, map[string]int{}, map[string]map[int]int{}
	}
	return whole
}

// Scope returns a view of s whose additions last until forget is called, so that
// a long run need not keep every secret that it ever had.
func (s *Secrets) Scope() (scope *Secrets, forget func()) {
	scope = &Secrets{whole: cmp.Or(s.whole, s)}
	return scope, func() {
		whole := scope.lock()
		defer whole.mu.Unlock()
		for secret := range scope.indexed {
			whole.count(secret, -1)
		}
		delete(whole.waiting, scope)
		scope.pending, scope.pendingTexts, scope.indexed, scope.forgotten = nil, nil, nil, true
	}
}

// Add records the strings and numbers of val that are under a mark, apart from
// those that public holds unmarked. public may be cty.NilVal.
func (s *Secrets) Add(val, public cty.Value) {
	whole := s.lock()
	defer whole.mu.Unlock()
	if !s.forgotten {
		s.pending, whole.waiting[s] = append(s.pending, addition{val, public}), true
	}
}

// AddText records secrets that are not values, such as private data.
func (s *Secrets) AddText(texts ...string) {
	whole := s.lock()
	defer whole.mu.Unlock()
	if !s.forgotten {
		s.pendingTexts, whole.waiting[s] = append(s.pendingTexts, texts...), true
	}
}

// Texts returns every secret in each form in which Scrub looks for it.
func (s *Secrets) Texts() []string {
	whole := s.lock()
	defer whole.mu.Unlock()
	whole.index()
	return slices.Sorted(maps.Keys(whole.texts))
}

// Scrub replaces each secret in text, also where it is escaped or encoded.
func (s *Secrets) Scrub(text string) string {
	whole := s.lock()
	defer whole.mu.Unlock()
	whole.index()

	var out strings.Builder
	done := 0 // text before this is written or hidden
	for i := 0; i+minLength <= len(text); i++ {
		for n := range whole.lengths[text[i:i+minLength]] {
			end := i + n
			if end <= done || end > len(text) || whole.texts[text[i:end]] == 0 {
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

// index makes the pending secrets of every scope searchable.
func (s *Secrets) index() {
	for scope := range s.waiting {
		for _, a := range scope.pending {
			public := map[string]bool{}
			if a.public != cty.NilVal {
				leaves(a.public, false, func(text string, marked bool) { public[text] = public[text] || !marked })
			}
			leaves(a.val, false, func(text string, marked bool) {
				if marked && !public[text] {
					s.indexFor(scope, text)
				}
			})
		}
		for _, text := range scope.pendingTexts {
			s.indexFor(scope, text)
		}
		scope.pending, scope.pendingTexts = nil, nil
	}
	clear(s.waiting)
}

func (s *Secrets) indexFor(scope *Secrets, secret string) {
	if len(secret) < minLength || scope.indexed[secret] {
		return
	}
	if scope.indexed == nil {
		scope.indexed = map[string]bool{}
	}
	scope.indexed[secret] = true
	s.count(secret, 1)
	for _, part := range jsonStrings(secret) {
		s.indexFor(scope, part)
	}
}

// count adds each form of a secret to the index, or with -1 takes it out.
func (s *Secrets) count(secret string, change int) {
	for _, form := range forms(secret) {
		if len(form) < minLength {
			continue
		}
		start := form[:minLength]
		if s.lengths[start] == nil {
			s.lengths[start] = map[int]int{}
		}
		adjust(s.texts, form, change)
		adjust(s.lengths[start], len(form), change)
		if len(s.lengths[start]) == 0 {
			delete(s.lengths, start)
		}
	}
}

func adjust[K comparable](counts map[K]int, key K, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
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
