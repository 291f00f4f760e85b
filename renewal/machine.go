package renewal

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/tally"
)

// machine makes every decision about one lease. It takes a message and the
// time, and returns what to do; it has no clock, lock or goroutine.
type machine struct {
	req       Request
	startedAt time.Duration // of the latest call
	notBefore time.Duration // no call starts earlier: the least interval, or a retry's wait
	history   *history      // nil until there is something to report
	id        uint32        // selects the jitter
	calling   bool          // a call has not returned
	givenUp   bool          // that call was cancelled, and has already been counted as a failure
	lost      bool
	halted    bool // no further call may start
}

// An effect is what the driver must do after a message.
type effect struct {
	cancel  error     // cancel the call in flight, with this cause
	event   EventKind // announce this; for EventRenewing, start a call
	elapsed time.Duration
	next    time.Time
	diags   []tally.Item
}

// A reply is how a call ended. Its diagnostics are already this package's own copies.
type reply struct {
	next    *Request
	diags   []tally.Item
	failed  bool
	crashed bool
	cause   error // why the call's context was cancelled, if it was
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
		at = alarm.Add(m.startedAt, p.Timeout)
	} else if m.pending() {
		at = max(alarm.Add(now.Elapsed, m.req.RenewAt.Sub(now.Wall)), m.notBefore)
	}
	if m.expiring() {
		at = min(at, alarm.Add(now.Elapsed, m.req.ExpiresAt.Sub(now.Wall)))
	}
	return at
}

// lapse loses the lease if it has expired or its context has ended with the
// given cause. The supervisor calls it before every other message, so that the
// outcome does not depend on which goroutine takes the lock first.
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
	m.record().lapse = why
	return effect{event: EventLost, diags: tally.Items(why)}
}

// tick times out the call in flight, or starts the one that is due.
func (m *machine) tick(p *policy, now alarm.Instant) effect {
	switch {
	case m.awaited():
		if now.Elapsed-m.startedAt < p.Timeout {
			return effect{}
		}
		m.givenUp = true
		e := m.fail(p, now, tally.Items(
			fault(FaultTimeout, "Renewal timed out", fmt.Sprintf("Renew did not return within %s.", p.Timeout)),
		))
		e.cancel = fmt.Errorf("renewal timed out after %s: %w", p.Timeout, context.DeadlineExceeded)
		return e
	case !m.pending() || now.Elapsed < m.notBefore || now.Wall.Before(m.req.RenewAt):
		return effect{}
	case m.calling:
		return m.fail(p, now, tally.Items(
			fault(FaultTimeout, "Renewal still running", "A retry could not start, because the Renew call that timed out has not returned."),
		))
	}
	m.calling, m.givenUp = true, false
	m.startedAt, m.notBefore = now.Elapsed, alarm.Add(now.Elapsed, p.MinInterval)
	return effect{event: EventRenewing}
}

// returned takes the outcome of the call in flight, however late.
func (m *machine) returned(p *policy, now alarm.Instant, r reply) effect {
	m.calling = false
	switch {
	case !r.failed:
		return m.succeed(p, now, r)
	case m.givenUp:
		if !r.crashed {
			r.diags = tally.WithoutEchoes(r.diags, r.cause)
		}
		m.record().Add(r.diags)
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
		m.history.MadeGood()
		m.history.streak = 0
	}
	if len(r.diags) > 0 {
		m.record().Add(r.diags)
	}
	if m.lost {
		return effect{}
	}
	// This also ends the wait for a retry, if the success came after its timeout.
	m.notBefore = alarm.Add(m.startedAt, p.MinInterval)
	e := effect{event: EventRenewed, elapsed: now.Elapsed - m.startedAt, next: next.RenewAt, diags: r.diags}
	if p.outage != 0 {
		m.slowDownIfPast(p, now, &e)
	}
	return e
}

const (
	// The interval after past times doubles from this, or from MinInterval if longer.
	firstPastInterval = 100 * time.Millisecond
	// One or two past times in a row may be a slow call or a short lease.
	pastTimesToWarn = 3
)

// slowDownIfPast delays the next call if successes keep asking for it at once.
func (m *machine) slowDownIfPast(p *policy, now alarm.Instant, e *effect) {
	if m.req.RenewAt.IsZero() || m.req.RenewAt.After(now.Wall) {
		if m.history != nil {
			m.history.pastTimes = 0
		}
		return
	}
	h := m.record()
	h.pastTimes++
	if h.pastTimes == 1 {
		return
	}
	wait := min(p.Doubled(max(p.MinInterval, firstPastInterval), h.pastTimes-1), m.left(now)/2)
	m.notBefore = max(m.notBefore, alarm.Add(now.Elapsed, wait))
	e.next = now.Wall.Add(m.notBefore - now.Elapsed)
	if h.pastTimes == pastTimesToWarn && !h.warnedPast {
		h.warnedPast = true
		warning := fault(FaultProvider, "Renewal time in the past", fmt.Sprintf(
			"Renew keeps asking for the next renewal at a time that has passed, so the interval grows, up to %s. Check the clocks of this machine and the server.", p.MaxBackoff))
		warning.Severity = hcl.DiagWarning
		h.Add(tally.Items(warning))
		e.diags = append(e.diags, tally.Items(warning)...)
	}
}

// left returns the time until the lease expires, or alarm.Never.
func (m *machine) left(now alarm.Instant) time.Duration {
	if !m.expiring() {
		return alarm.Never
	}
	return m.req.ExpiresAt.Sub(now.Wall)
}

func (m *machine) fail(p *policy, now alarm.Instant, diags []tally.Item) effect {
	h := m.record()
	h.Add(diags)
	if m.lost {
		return effect{}
	}
	if h.streak == 0 {
		h.failingSince = now.Elapsed
	}
	h.streak++
	h.failures++
	e := effect{event: EventLost, elapsed: now.Elapsed - m.startedAt, diags: diags}
	patience := m.patience(p, now)
	if m.halted || patience <= 0 {
		m.lost = true
		return e
	}
	wait := p.RetryWait(h.streak, m.left(now), uint64(m.id)<<32|uint64(h.failures))
	wait = min(wait, max(patience, p.MinInterval))
	m.notBefore = alarm.Add(now.Elapsed, wait)
	e.event, e.next = EventRetrying, now.Wall.Add(wait)
	return e
}

// patience returns for how much longer a failed renewal may be tried again. An
// expiry needs no such limit, because it loses the lease by itself.
func (m *machine) patience(p *policy, now alarm.Instant) time.Duration {
	switch {
	case m.history.streak <= p.retries, p.outage > 0 && m.expiring():
		return alarm.Never
	case p.outage > 0:
		return p.outage - (now.Elapsed - m.history.failingSince)
	}
	return 0
}

// record returns the history, which it makes on first use.
func (m *machine) record() *history {
	if m.history == nil {
		m.history = new(history)
	}
	return m.history
}
