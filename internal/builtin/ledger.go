package builtin

import (
	"context"
	"sync"
)

// closedRemembered is how many closed leases a ledger remembers.
const closedRemembered = 256

// A ledger is what one process remembers of the leases that it has renewed or
// closed. No call depends on it, but it makes up for three things that hosts do:
//
//   - Terraform gives Close the private data from Open, however often Renew has changed it.
//   - A Close may arrive during a Renew, which could bring the lease back if it ended last.
//   - A Close may be sent again, and a user's program may fail the second time.
//
// The zero value is empty.
type ledger[L lease] struct {
	mu      sync.Mutex
	entries map[string]*entry[L]
	closed  []string // IDs, oldest first
}

// An entry belongs to the call that has acquired it.
type entry[L lease] struct {
	id    string
	busy  chan struct{} // holds a token while the entry is acquired
	lease *L            // nil once closed
}

// acquire waits until no other call has the entry for id. If there is no such
// entry, it makes one of fromHost.
func (g *ledger[L]) acquire(ctx context.Context, id string, fromHost *L) (*entry[L], error) {
	g.mu.Lock()
	if g.entries == nil {
		g.entries = map[string]*entry[L]{}
	}
	e := g.entries[id]
	if e == nil {
		e = &entry[L]{id: id, busy: make(chan struct{}, 1), lease: fromHost}
		g.entries[id] = e
	}
	g.mu.Unlock()

	select {
	case e.busy <- struct{}{}:
		return e, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *entry[L]) release() { <-e.busy }

func (g *ledger[L]) markClosed(e *entry[L]) {
	e.lease = nil
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = append(g.closed, e.id)
	if len(g.closed) > closedRemembered {
		delete(g.entries, g.closed[0])
		g.closed = g.closed[1:]
	}
}
