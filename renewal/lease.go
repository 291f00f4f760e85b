package renewal

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/handover"
)

// A Lease is one renewing actor. It is safe for concurrent use.
type Lease struct {
	supervisor *Supervisor
	renewer    Renewer

	// What Live reads without the lock.
	ctx     context.Context
	expires atomic.Int64 // in Unix microseconds
	status  atomic.Uint32

	// Guarded by the supervisor's lock.
	position int32 // in the queue, from 1; 0 if not there
	machine
	call       *call
	watch      *watch
	prev, next *Lease
}

// The bits of Lease.status.
const (
	statusDead uint32 = 1 << iota
	statusWatched
	statusExpiring
)

var errStopped = errors.New("the lease was stopped")

// Live reports whether the lease is neither lost nor halted nor stopped. It
// never waits for Renew, and does not allocate unless it finds the lease lost.
func (l *Lease) Live() bool {
	status := l.status.Load()
	if status&statusDead != 0 {
		return false
	}
	// The timer may be late, by up to a minute after the machine slept, so
	// look at the context and the clock too.
	if (status&statusWatched == 0 || l.ctx.Err() == nil) &&
		(status&statusExpiring == 0 || l.supervisor.clock.Now().UnixMicro() < l.expires.Load()) {
		return true
	}
	s := l.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	s.lapse(l, now)
	s.reschedule(l, now)
	s.arm(now)
	return l.active()
}

// publish stores what Live needs to answer without the lock.
func (l *Lease) publish() {
	var status uint32
	if !l.active() {
		status |= statusDead
	}
	if l.pending() && l.watch != nil {
		status |= statusWatched
	}
	if l.expiring() {
		status |= statusExpiring
		l.expires.Store(l.req.ExpiresAt.UnixMicro())
	}
	if l.status.Load() != status {
		l.status.Store(status)
	}
}

// Halt is the first half of [Lease.Stop], for a caller that waits in its own
// way: no Renew starts after it. It does not block, and may be called again.
//
// It returns a channel that is closed when the Renew in flight has returned.
// That is nil if there is nothing to wait for: no call is in flight, or ctx
// comes from that very call.
func (l *Lease) Halt(ctx context.Context) <-chan struct{} {
	l.supervisor.mu.Lock()
	idle, callCtx := l.halt()
	l.supervisor.mu.Unlock()
	if idle == nil || ctx.Value(callCtx) != nil {
		return nil
	}
	return idle
}

// halt needs the lock. It returns nil if no call is in flight.
func (l *Lease) halt() (idle <-chan struct{}, callCtx *callContext) {
	if s := l.supervisor; !l.halted {
		now := s.now()
		s.lapse(l, now)
		l.halted = true
		s.reschedule(l, now)
		s.arm(now)
	}
	c := l.call
	if c == nil {
		return nil, nil
	}
	if c.idle == nil {
		c.idle = make(chan struct{})
	}
	return c.idle, c.ctx
}

// Stop ends renewal. It waits for a Renew in flight until ctx ends, so that
// new private data is not lost, then cancels that call and leaves it behind.
//
// It returns the latest private data and all the lease's diagnostics: warnings,
// failures that a retry made good as warnings too, and other failures as
// errors. Repeats are folded with a count, and beyond 16 distinct warnings or
// errors the rest are only counted. A second call returns the same private
// data and no diagnostics.
func (l *Lease) Stop(ctx context.Context) (private []byte, diags hcl.Diagnostics) {
	s := l.supervisor
	s.mu.Lock()
	if idle, _ := l.halt(); idle != nil {
		s.mu.Unlock()
		if idle = l.Halt(ctx); idle != nil {
			select {
			case <-idle:
			case <-ctx.Done():
			}
		}
		s.mu.Lock()
	}
	if c := l.call; c != nil {
		now := s.now()
		if c.ended.Load() {
			s.deliver(c, now)
		} else {
			called := c.taken.Swap(true)
			if stopper, ok := ctx.(handover.Stopper); ok && called {
				stopper.LeftRenewRunning(handover.Token{})
			}
			c.ctx.cancel(errStopped)
			l.release()
			l.calling = false
			s.reschedule(l, now)
		}
		s.arm(now)
	}
	private, history := l.req.Private, l.history
	l.history = nil
	s.mu.Unlock()
	// These copies grow with the data, so they are made without the lock.
	return slices.Clone(private), history.report()
}

// release forgets the call in flight, and wakes whoever waits for it.
func (l *Lease) release() {
	if l.call.idle != nil {
		close(l.call.idle)
	}
	l.call = nil
}
