package renewal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/prio"
)

// A Lease is one renewing actor. It is safe for concurrent use.
type Lease struct {
	supervisor *Supervisor
	renewer    Renewer

	// What Live reads without the lock.
	ctx       context.Context
	liveUntil atomic.Int64 // in Unix microseconds, or one of the constants below
	watched   atomic.Bool  // the end of ctx would lose the lease

	// Guarded by the supervisor's lock.
	stopped bool
	machine
	queued prio.Entry[time.Duration, *Lease]
	call   *call // the latest, until it returns
	watch  *watch
}

const (
	notLive  = math.MinInt64
	noExpiry = math.MaxInt64
)

var errStopped = errors.New("the lease was stopped")

// Live reports whether the lease is neither lost nor halted nor stopped. It
// never waits for Renew, and does not allocate unless it finds the lease lost.
func (l *Lease) Live() bool {
	until := l.liveUntil.Load()
	if until == notLive {
		return false
	}
	// The timer may be late, by up to a minute after the machine slept, so
	// look at the context and the clock too.
	if (!l.watched.Load() || l.ctx.Err() == nil) && (until == noExpiry || l.supervisor.clock.Now().UnixMicro() < until) {
		return true
	}
	l.supervisor.mu.Lock()
	defer l.supervisor.mu.Unlock()
	l.update(func(alarm.Instant) {})
	return l.active()
}

// publish stores what Live needs to answer without the lock.
func (l *Lease) publish() {
	switch {
	case !l.active():
		l.liveUntil.Store(notLive)
	case l.expiring():
		l.liveUntil.Store(l.req.ExpiresAt.UnixMicro())
	default:
		l.liveUntil.Store(noExpiry)
	}
	// A lost lease stays watched, for a Live that has just read the old liveUntil.
	l.watched.Store(!l.active() || l.pending() && l.watch != nil)
}

// update brings the lease up to the present, and then changes it. It needs the lock.
func (l *Lease) update(change func(now alarm.Instant)) {
	s := l.supervisor
	now := s.now()
	s.lapse(l, now)
	change(now)
	s.reschedule(l, now)
	s.arm(now)
}

// Times returns when the next Renew is due, retries included, and when the lease
// expires. Each is zero if there is none.
func (l *Lease) Times() (renewAt, expiresAt time.Time) {
	l.supervisor.mu.Lock()
	defer l.supervisor.mu.Unlock()
	if l.pending() {
		renewAt = l.req.RenewAt
		if now := l.supervisor.alarm.Now(); l.notBefore-now.Elapsed > max(renewAt.Sub(now.Wall), 0) {
			renewAt = now.Wall.Add(l.notBefore - now.Elapsed)
		}
	}
	return renewAt, l.req.ExpiresAt
}

// Lose makes the lease lost for a cause that only the caller can see, such as
// the end of a tunnel's connection. It does nothing unless the lease is live.
func (l *Lease) Lose(cause error) {
	why := fault.Error(FaultProvider, "Lease lost", fmt.Sprintf("The lease no longer works: %v.", cause))
	l.supervisor.mu.Lock()
	defer l.supervisor.mu.Unlock()
	l.update(func(now alarm.Instant) {
		if l.active() {
			l.supervisor.apply(l, now, l.lose(why))
		}
	})
}

// Halt keeps any further Renew from starting. It does not block, and may be called
// again. [Lease.Stop] must still follow, and halts by itself: Halt is only for a
// caller that wants to do its own waiting for a Renew in flight.
//
// It returns a channel that is closed when the Renew in flight has returned.
// That is nil if there is nothing to wait for: no call is in flight, or ctx
// comes from that very call.
func (l *Lease) Halt(ctx context.Context) <-chan struct{} {
	l.supervisor.mu.Lock()
	if !l.halted {
		l.update(func(alarm.Instant) { l.halted = true })
	}
	c := l.call
	l.supervisor.mu.Unlock()
	if c == nil || ctx.Value(c) != nil {
		return nil
	}
	return c.idle
}

// Stop ends renewal. It waits for a Renew in flight until ctx ends, so that
// new private data is not lost. Then it cancels that call and leaves it behind,
// with a warning that the private data may be stale.
//
// It returns the latest private data and all the lease's diagnostics. Failures
// are errors if the lease was lost and no later success made them good, and
// otherwise warnings. Repeats are folded with a count, and beyond 16 distinct
// warnings or errors the rest are only counted. A second call returns the same
// private data and no diagnostics.
func (l *Lease) Stop(ctx context.Context) (private []byte, diags hcl.Diagnostics) {
	if idle := l.Halt(ctx); idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
	s := l.supervisor
	s.mu.Lock()
	running := false
	if c := l.call; c != nil {
		l.update(func(now alarm.Instant) {
			if c.ended.Load() {
				s.deliver(c, now)
				return
			}
			running, l.awaited = c.taken.Swap(true), false
			c.cancel(errStopped)
			c.release()
		})
	}
	private, history, lost := l.req.Private, l.history, l.lost
	l.history, l.stopped = nil, true
	s.mu.Unlock()
	// These copies grow with the data, so they are made without the lock.
	private, diags = slices.Clone(private), history.report(lost)
	if running {
		d := fault.Warning(FaultTimeout, "Renewal still running at close",
			"Renew had not returned when its grace ended, so Close may have been given stale private data.")
		fault.ExtraOf(d).Wrapped = fault.StillRenewing{}
		diags = append(diags, d)
	}
	return private, diags
}
