package builtin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// arrivalTime is how long a request is given to reach Vault, which takes the use
	// before it does the work.
	arrivalTime = time.Second
	// lastUsePatience bounds the wait to learn whether the last use may be spent.
	lastUsePatience = 5 * time.Second
)

var errLastUse = errors.New("the token has one use left")

// A useCounter keeps count for a token with num_uses, of which every request
// spends one. The last use ends the token and all its leases, so that is left to
// a Close. Only a request that spends a use tells how many there are.
type useCounter struct {
	mu       sync.Mutex
	begun    int // requests, less those that spent no use
	inFlight int
	limit    int                  // the token is spent when begun reaches it; zero for no limit
	leases   map[string]time.Time // when each was asked for, by ID, until its Close begins

	pausedUntil time.Time     // Opens wait for the look
	changed     chan struct{} // nil unless somebody waits
}

// await is called with c.mu held. It reports whether done came true before the deadline.
func (c *useCounter) await(ctx context.Context, deadline time.Time, done func() bool) bool {
	if done() {
		return true
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for !done() && ctx.Err() == nil {
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return done()
}

// wake is called with c.mu held.
func (c *useCounter) wake() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *useCounter) isNearlySpent() bool { return c.limit > 0 && c.begun+1 >= c.limit }

// isKeptForNewer reports whether only the last use is left, and a lease that was asked for after that time is in use.
func (c *useCounter) isKeptForNewer(asked time.Time) bool {
	return c.begun+1 == c.limit && slices.ContainsFunc(slices.Collect(maps.Values(c.leases)), asked.Before)
}

// begin counts a request. It refuses the last use to an optional one, and to an
// Open unless that can end no lease, not even one that is on its way. Among
// Closes it belongs to the newest lease's, since that lease may be the others'
// successor. When a run ends, that Close is not long in coming.
func (c *useCounter) begin(ctx context.Context, r vaultRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.opens {
		c.await(ctx, c.pausedUntil, func() bool { return c.pausedUntil.IsZero() })
		c.await(ctx, time.Now().Add(lastUsePatience), func() bool { return !c.isNearlySpent() || c.inFlight == 0 })
	}
	if !r.closes.IsZero() && !c.await(ctx, time.Now().Add(lastUsePatience), func() bool { return !c.isKeptForNewer(r.closes) }) {
		return false
	}
	if c.isNearlySpent() && (r.optional || r.opens && (c.inFlight > 0 || len(c.leases) > 0)) {
		return false
	}
	c.begun++
	c.inFlight++
	return true
}

// end takes the result of a request that begin has counted.
func (c *useCounter) end(r vaultRequest, answer *vaultAnswer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.wake()
	c.inFlight--
	switch {
	case isTurnedAway(err):
		c.begun--
	case err == nil && r.opens && !r.isUnwrap() && answer.LeaseID != "":
		if c.leases == nil {
			c.leases = map[string]time.Time{}
		}
		c.leases[answer.LeaseID] = answer.sent
	}
}

// forget notes that the Close of a lease has begun.
func (c *useCounter) forget(leaseID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.leases, leaseID)
	c.wake()
}

// pause lets the requests in flight reach Vault and holds back further Opens, so
// that a look is not left in doubt which of them it has counted.
func (c *useCounter) pause(ctx context.Context) (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pausedUntil = time.Now().Add(2 * arrivalTime)
	c.await(ctx, time.Now().Add(arrivalTime), func() bool { return c.inFlight == 0 })
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pausedUntil = time.Time{}
		c.wake()
	}
}

// count returns how many uses have been spent, and how many are left.
func (c *useCounter) count() (spent, left int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit > 0 {
		left = max(1, c.limit-c.begun)
	}
	return c.begun, left
}

// setLeft records how many uses were left once that many had been spent.
func (c *useCounter) setLeft(left, spent int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = 0
	if left != 0 {
		c.limit = spent + left
	}
}
