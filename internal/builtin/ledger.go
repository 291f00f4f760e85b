package builtin

import (
	"context"
	"sync"
)

// A ledger is what one process remembers of its leases. No call depends on it,
// but it makes up for two things that hosts do:
//
//   - A Close may arrive during a Renew, which could bring the lease back if it ended last.
//   - A Close may be sent again, and a user's program may fail the second time.
//
// The zero value is empty.
type ledger struct {
	turns[string]
	closed recent[string, bool]
}

func (g *ledger) markClosed(id string) { g.closed.put(id, true) }

func (g *ledger) isClosed(id string) bool {
	closed, _ := g.closed.get(id)
	return closed
}

// turns lets one caller at a time have each key. The zero value is ready to use.
type turns[K comparable] struct {
	mu    sync.Mutex
	taken map[K]chan struct{} // closed on release
}

// acquire waits until no other caller has the key.
func (t *turns[K]) acquire(ctx context.Context, key K) (release func(), err error) {
	for {
		released, mine := t.try(key)
		if mine {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, key)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (t *turns[K]) try(key K) (released chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if released, taken := t.taken[key]; taken {
		return released, false
	}
	if t.taken == nil {
		t.taken = map[K]chan struct{}{}
	}
	t.taken[key] = make(chan struct{})
	return t.taken[key], true
}
