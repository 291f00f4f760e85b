package builtin

import (
	"cmp"
	"sync"
)

// holdings are the leases that a host has from this process, and has not begun
// to close. An Open may be given one of them again, which must then not be
// closed under its job. The zero value is empty.
type holdings[L lease] struct {
	mu sync.Mutex
	// byOrigin has one entry for a lease and for the successors that repeat it,
	// since only the last of those gets a Close.
	byOrigin map[string]*holding[L]
	origins  map[alias]string
}

// An alias is the latest identity of a lease, which a Renew may have changed.
type alias struct{ issuer, identity string }

type holding[L lease] struct {
	alias alias
	// postponed has, by closer, what failed Opens gave with the same origin.
	// Those may be this lease or others, so they are closed after it.
	postponed map[string]record[L]
}

// origin returns the Origin for a lease that an Open has given.
func (h *holdings[L]) origin(l L) string {
	s := l.status()
	h.mu.Lock()
	defer h.mu.Unlock()
	return cmp.Or(h.origins[alias{s.issuer, s.identity}], digest(s.identity))
}

// note records a lease that was opened or renewed.
func (h *holdings[L]) note(r record[L]) {
	s := r.Lease.status()
	if s.noClose {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byOrigin == nil {
		h.byOrigin, h.origins = map[string]*holding[L]{}, map[alias]string{}
	}
	held, latest := h.byOrigin[r.Origin], alias{s.issuer, s.identity}
	if held == nil {
		held = &holding[L]{alias: latest, postponed: map[string]record[L]{}}
		h.byOrigin[r.Origin] = held
	}
	delete(h.origins, held.alias)
	held.alias, h.origins[latest] = latest, r.Origin
}

// postpone takes over the lease of a failed Open, if it may be one that is held.
func (h *holdings[L]) postpone(r record[L]) (taken bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.byOrigin[r.Origin]
	if held != nil {
		held.postponed[r.Lease.status().closer] = r
	}
	return held != nil
}

// release forgets a lease whose Close has begun, and returns those to close after it.
func (h *holdings[L]) release(r record[L]) (postponed map[string]record[L]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.byOrigin[r.Origin]
	if held == nil {
		return nil
	}
	delete(h.byOrigin, r.Origin)
	delete(h.origins, held.alias)
	delete(held.postponed, r.Lease.status().closer) // That would be the same Close again.
	return held.postponed
}
