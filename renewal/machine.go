package renewal

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
)

// machine makes every decision about one lease. It takes a message and the
// time, and returns what to do; it has no clock, lock or goroutine.
type machine struct {
	req       Request
	startedAt time.Duration // of the latest call
	notBefore time.Duration // the least interval, or a retry's wait
	history   *history      // nil until there is something to report
	id        uint32        // selects the jitter
	calling   bool          // a call has not returned
	givenUp   bool          // that call was cancelled, and its failure is accounted for
	lost      bool
	halted    bool // no further call may start
}

// An effect is what the driver must do after a message.
type effect struct {
	cancel  error     // cancel the call in flight, with this cause
	event   EventKind // announce this; for EventRenewing, start a call
	elapsed time.Duration
	next    time.Time
	diags   hcl.Diagnostics
}

// A reply is how a call ended. Its diagnostics are already this package's own copies.
type reply struct {
	next  *Request
	diags hcl.Diagnostics
	cause error // why the call's context was cancelled, if it was
}

func (m *machine) active() bool   { return !m.lost && !m.halted }
func (m *machine) pending() bool  { return m.active() && !m.req.RenewAt.IsZero() }
func (m *machine) expiring() bool { return m.active() && !m.req.ExpiresAt.IsZero() }

// awaited reports whether a call is in flight and may still succeed in time.
func (m *machine) awaited() bool { return m.calling && !m.givenUp }

// cancellable reports whether the end of the lease's context would change anything.
func (m *machine) cancellable() bool { return m.pending() || m.awaited() && !m.halted }

// deadline returns when tick or lapse next has something to do.
func (m *machine) deadline(p *policy, now alarm.Instant) time.Duration {
	at := alarm.Never
	if m.awaited() {
		at = alarm.Add(m.startedAt, p.timeout)
	} else if m.pending() {
		at = max(alarm.Add(now.Elapsed, m.req.RenewAt.Sub(now.Wall)), m.notBefore)
	}
	if m.expiring() {
		at = min(at, alarm.Add(now.Elapsed, m.req.ExpiresAt.Sub(now.Wall)))
	}
	return at
}

// lapse loses the lease if it has expired or its context has ended with the
// given cause. It comes before every other message, so that the outcome does
// not depend on whether a timer or a watcher got there first.
func (m *machine) lapse(now alarm.Instant, cause error) (e effect) {
	switch {
	case m.expiring() && !now.Wall.Before(m.req.ExpiresAt):
		e = m.lose(fault(FaultExpired, "Lease expired",
			fmt.Sprintf("The lease was not renewed before it expired at %s.", m.req.ExpiresAt.UTC().Format(time.RFC3339))))
	case m.pending() && cause != nil:
		e = m.lose(fault(FaultCancelled, "Renewal cancelled", fmt.Sprintf("The lease is no longer renewed: %v.", cause)))
	}
	if cause != nil && m.awaited() {
		m.givenUp, e.cancel = true, cause
	}
	return e
}

func (m *machine) lose(why *hcl.Diagnostic) effect {
	m.lost = true
	m.log().lapse = why
	return effect{event: EventLost, diags: hcl.Diagnostics{why}}
}

// tick times out the call in flight, or starts the one that is due.
func (m *machine) tick(p *policy, now alarm.Instant) effect {
	switch {
	case m.awaited():
		if now.Elapsed-m.startedAt < p.timeout {
			return effect{}
		}
		m.givenUp = true
		e := m.fail(p, now, hcl.Diagnostics{
			fault(FaultTimeout, "Renewal timed out", fmt.Sprintf("Renew did not return within %s.", p.timeout)),
		})
		e.cancel = fmt.Errorf("renewal timed out after %s: %w", p.timeout, context.DeadlineExceeded)
		return e
	case !m.pending() || now.Elapsed < m.notBefore || now.Wall.Before(m.req.RenewAt):
		return effect{}
	case m.calling:
		return m.fail(p, now, hcl.Diagnostics{
			fault(FaultTimeout, "Renewal still running", "A retry could not start, because the Renew call that timed out has not returned."),
		})
	}
	m.calling, m.givenUp = true, false
	m.startedAt, m.notBefore = now.Elapsed, alarm.Add(now.Elapsed, p.minInterval)
	return effect{event: EventRenewing}
}

// returned takes the outcome of the call in flight, however late.
func (m *machine) returned(p *policy, now alarm.Instant, r reply) effect {
	m.calling = false
	switch {
	case !r.diags.HasErrors():
		return m.succeed(p, now, r)
	case m.givenUp:
		m.log().add(withoutEchoes(r.diags, r.cause))
		return effect{}
	}
	return m.fail(p, now, r.diags)
}

func (m *machine) succeed(p *policy, now alarm.Instant, r reply) effect {
	var next Request
	if r.next != nil {
		next = *r.next
	}
	if next.Private == nil {
		next.Private = m.req.Private
	}
	m.req = next
	if m.history != nil && !m.lost {
		m.history.madeGood()
	}
	if len(r.diags) > 0 {
		m.log().add(r.diags)
	}
	if m.lost {
		return effect{}
	}
	// A late success may find a retry's wait here.
	m.notBefore = alarm.Add(m.startedAt, p.minInterval)
	return effect{event: EventRenewed, elapsed: now.Elapsed - m.startedAt, next: next.RenewAt, diags: r.diags}
}

func (m *machine) fail(p *policy, now alarm.Instant, diags hcl.Diagnostics) effect {
	h := m.log()
	h.add(diags)
	if m.lost {
		return effect{}
	}
	h.streak++
	h.failures++
	e := effect{event: EventLost, elapsed: now.Elapsed - m.startedAt, diags: diags}
	if m.halted || h.streak > p.retries {
		m.lost = true
		return e
	}
	left := alarm.Never
	if m.expiring() {
		left = m.req.ExpiresAt.Sub(now.Wall)
	}
	wait := p.retryWait(h.streak, left, uint64(m.id)<<32|uint64(h.failures))
	m.notBefore = alarm.Add(now.Elapsed, wait)
	e.event, e.next = EventRetrying, now.Wall.Add(wait)
	return e
}

func (m *machine) log() *history {
	if m.history == nil {
		m.history = new(history)
	}
	return m.history
}
