package redact

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/core/match"
)

// Text shorter than wordLength is looked for only as a whole word. It turns up
// in messages by chance, and the gaps would spoil them and give it away.
const wordLength = 8

// Secrets is a set of values to keep out of text. The zero value is empty, and
// it is safe for concurrent use.
type Secrets struct {
	// A scope has only these two fields.
	whole *Secrets
	scope uint64

	mu        sync.Mutex
	scopes    map[uint64]map[string]bool // the secrets of each scope
	unindexed map[uint64][]string        // those not yet in forms: most runs never search for any
	forms     match.Set
	followers map[*func(Change)]bool
}

// A Change is one step in the history of a set, as plain data for another process.
type Change struct {
	Scope  uint64 // 0 for secrets that are never forgotten
	Texts  []string
	Forget bool // the scope's secrets leave the set
}

// lastScope numbers the scopes of all sets, so that one set can follow several.
var lastScope atomic.Uint64

// lock locks the whole set and returns it.
func (s *Secrets) lock() *Secrets {
	if s.whole != nil {
		s = s.whole
	}
	s.mu.Lock()
	if s.scopes == nil {
		s.scopes, s.unindexed = map[uint64]map[string]bool{0: {}}, map[uint64][]string{}
		s.followers = map[*func(Change)]bool{}
	}
	return s
}

// Scope returns a view of s whose additions last until forget is called, so that
// a long run need not keep every secret that it ever had.
func (s *Secrets) Scope() (scope *Secrets, forget func()) {
	whole := s.lock()
	defer whole.mu.Unlock()
	id := lastScope.Add(1)
	whole.scopes[id] = map[string]bool{}
	return &Secrets{whole: whole, scope: id}, func() { whole.Apply(Change{Scope: id, Forget: true}) }
}

// Add records the strings and numbers of val that are under a mark, apart from
// those that public holds unmarked. public may be cty.NilVal.
func (s *Secrets) Add(val, public cty.Value) {
	texts := leaves(nil, val, false, true)
	if len(texts) > 0 && public != cty.NilVal {
		known := leaves(nil, public, false, false)
		slices.Sort(known)
		texts = slices.DeleteFunc(texts, func(text string) bool {
			_, found := slices.BinarySearch(known, text)
			return found
		})
	}
	s.AddText(texts...)
}

// AddText records secrets that are not values, such as private data.
func (s *Secrets) AddText(texts ...string) {
	whole := s.lock()
	defer whole.mu.Unlock()
	if whole.scopes[s.scope] != nil { // else the scope is forgotten
		whole.add(s.scope, texts)
	}
}

// Follow calls tell with the changes that lead to the present set, and then with
// each further one, until stop is called. tell runs with the set locked, so it
// must only hand the change on.
func (s *Secrets) Follow(tell func(Change)) (stop func()) {
	whole := s.lock()
	defer whole.mu.Unlock()
	for id, secrets := range whole.scopes {
		if len(secrets) > 0 {
			tell(Change{Scope: id, Texts: slices.Collect(maps.Keys(secrets))})
		}
	}
	whole.followers[&tell] = true
	return func() {
		whole.mu.Lock()
		defer whole.mu.Unlock()
		delete(whole.followers, &tell)
	}
}

// Apply makes a change that [Secrets.Follow] told of.
func (s *Secrets) Apply(c Change) {
	whole := s.lock()
	defer whole.mu.Unlock()
	if c.Forget {
		whole.forget(c.Scope)
		return
	}
	if whole.scopes[c.Scope] == nil {
		whole.scopes[c.Scope] = map[string]bool{}
	}
	whole.add(c.Scope, c.Texts)
}

func (s *Secrets) add(scope uint64, texts []string) {
	var added []string
	for _, text := range texts {
		if len(text) >= match.MinLength && !s.scopes[scope][text] {
			s.scopes[scope][text] = true
			added = append(added, text)
		}
	}
	if len(added) > 0 {
		s.unindexed[scope] = append(s.unindexed[scope], added...)
		s.tell(Change{Scope: scope, Texts: added})
	}
}

func (s *Secrets) forget(scope uint64) {
	if scope == 0 || s.scopes[scope] == nil {
		return
	}
	for _, secret := range s.unindexed[scope] {
		delete(s.scopes[scope], secret)
	}
	for secret := range s.scopes[scope] {
		eachForm(secret, s.forms.Remove)
	}
	delete(s.scopes, scope)
	delete(s.unindexed, scope)
	s.tell(Change{Scope: scope, Forget: true})
}

func (s *Secrets) tell(c Change) {
	for tell := range s.followers {
		(*tell)(c)
	}
}

// Texts returns every secret in each form in which Scrub looks for it.
func (s *Secrets) Texts() []string {
	whole := s.lock()
	defer whole.mu.Unlock()
	whole.index()
	return slices.Clone(whole.forms.Texts())
}

// Scrub replaces each secret in text, also where it is escaped or encoded.
func (s *Secrets) Scrub(text string) string {
	whole := s.lock()
	defer whole.mu.Unlock()
	whole.index()
	in := []byte(text)
	spans := slices.DeleteFunc(slices.Collect(whole.forms.In(in)), func(span match.Span) bool {
		return span.End-span.Start < wordLength && (isWordByte(text, span.Start-1) || isWordByte(text, span.End))
	})
	out, _ := match.Replace(nil, in, slices.Values(spans), Placeholder, 0)
	return string(out)
}

func isWordByte(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

// index makes every secret searchable.
func (s *Secrets) index() {
	for _, secrets := range s.unindexed {
		for _, secret := range secrets {
			eachForm(secret, s.forms.Add)
		}
	}
	clear(s.unindexed)
}
