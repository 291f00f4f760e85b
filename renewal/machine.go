package renewal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/tally"
)

// machine makes every decision about one lease. It takes a message and the
// time, and returns what to do; it has no clock, lock or goroutine.
type machine struct {
	req       Request
	startedAt time.Duration // of the latest call
	limit     time.Duration // how long that call may take
	needed    time.Duration // the longest that a success has taken
	notBefore time.Duration // no call starts earlier: the least interval, or a retry's wait
	history   *history      // nil until there is something to report
	id        uint32        // selects the jitter

	// Calls are numbered from 1.
	calls    uint32 // the latest to start
	answered uint32 // the one that req came from
	decider  uint32 // the one that is to show whether the lease outlived a suspension; else 0

	awaited bool // the latest call is in flight, and has not been given up
	timely  bool // req came before its expiry, and the wall clock has not jumped past that
	lost    bool
	halted  bool // no further call may start
}

// An effect is what the driver must do after a message.
type effect struct {
	cancel  error     // cancel the call in flight, with this cause
	event   EventKind // announce this, unless it is noEvent; for EventRenewing, start a call
	elapsed time.Duration
	next    time.Time
	diags   []tally.Item
}

// suspension is how overdue a tick must be to show more than a late timer.
const suspension = 500 * time.Millisecond

// noEvent is the zero EventKind, which a Supervisor never sends.
const noEvent = EventRegistered

// A reply is how a call ended. Its diagnostics are already this package's own copies.
type reply struct {
	number    uint32
	startedAt time.Duration
	next      Request
	diags     []tally.Item
	crashed   bool
	cause     error // why the call's context was cancelled, if it was
}

var (
	errOvertaken = errors.New("an earlier call has renewed the lease")
	errSuspended = errors.New("the process was suspended")
)

func (m *machine) active() bool   { return !m.lost && !m.halted }
func (m *machine) pending() bool  { return m.active() && !m.req.RenewAt.IsZero() }
func (m *machine) expiring() bool { return m.active() && !m.req.ExpiresAt.IsZero() && m.decider == 0 }

// cancellable reports whether the end of the lease's context would change anything.
func (m *machine) cancellable() bool { return m.pending() || m.awaited && !m.halted }

// take makes req the lease's request.
func (m *machine) take(now alarm.Instant, req Request) {
	m.req, m.timely = req, now.Wall.Before(req.ExpiresAt)
}

// left returns the time until the lease expires, or alarm.Never.
func (m *machine) left(now alarm.Instant) time.Duration {
	if !m.expiring() {
		return alarm.Never
	}
	return m.req.ExpiresAt.Sub(now.Wall)
}

// nextTick returns when tick next has something to do.
func (m *machine) nextTick(now alarm.Instant) time.Duration {
	switch {
	case m.awaited:
		return alarm.Add(m.startedAt, m.limit)
	case m.pending():
		return max(alarm.Add(now.Elapsed, m.req.RenewAt.Sub(now.Wall)), m.notBefore)
	}
	return alarm.Never
}

// deadline returns when tick or lapse next has something to do.
func (m *machine) deadline(now alarm.Instant) time.Duration {
	return min(m.nextTick(now), alarm.Add(now.Elapsed, m.left(now)))
}

// jumped tells the machine that the wall clock has moved by itself, as when the
// computer has slept. Nothing here can have renewed the lease meanwhile.
func (m *machine) jumped(now alarm.Instant) { m.timely = m.timely && m.left(now) > 0 }

// lapse loses the lease if it has expired or its context has ended with the
// given cause. The supervisor calls it before every other message, so that the
// outcome does not depend on which goroutine takes the lock first.
func (m *machine) lapse(now alarm.Instant, cause error) (e effect) {
	left := m.left(now)
	switch {
	case left <= 0 && m.timely && cause == nil && m.nextTick(now) < now.Elapsed+min(left, -suspension):
		// A tick was due before the expiry and never came, so this process was
		// suspended. Another may have renewed the lease: ask once.
		m.decider, m.notBefore = m.calls+1, now.Elapsed
		cause = errSuspended
	case left <= 0:
		e = m.lose(m.expiry())
	case m.pending() && cause != nil:
		e = m.lose(fault.Error(FaultCancelled, "Renewal cancelled", fmt.Sprintf("The lease is no longer renewed: %v.", cause)))
	}
	if cause != nil && m.awaited {
		m.awaited, e.cancel = false, cause
	}
	return e
}

func (m *machine) expiry() *hcl.Diagnostic {
	return fault.Error(FaultExpired, "Lease expired",
		fmt.Sprintf("The lease was not renewed before it expired at %s.", m.req.ExpiresAt.UTC().Format(time.RFC3339)))
}

func (m *machine) lose(why *hcl.Diagnostic) effect {
	m.lost = true
	m.record().lapse = why
	return effect{event: EventLost, diags: tally.Items(why)}
}

// tick gives up the call in flight, or starts the one that is due.
func (m *machine) tick(p *policy, now alarm.Instant) effect {
	if m.nextTick(now) > now.Elapsed {
		return effect{}
	}
	if m.awaited {
		m.awaited = false
		// A limit below the Timeout differs for each call, and naming it would keep repeats from folding.
		detail := "Renew was given up, to leave time for another call before the lease expires."
		if m.limit == p.Timeout {
			detail = fmt.Sprintf("Renew did not return within %s.", p.Timeout)
		}
		e := m.fail(p, now, tally.Items(fault.Error(FaultTimeout, "Renewal timed out", detail)))
		e.cancel = fmt.Errorf("renewal timed out after %s: %w", m.limit.Round(time.Millisecond), context.DeadlineExceeded)
		return e
	}
	m.calls++
	m.awaited, m.limit = true, p.CallTime(m.left(now), m.needed)
	m.startedAt, m.notBefore = now.Elapsed, alarm.Add(now.Elapsed, p.MinInterval)
	return effect{event: EventRenewing}
}

// returned takes the reply of a call, however late.
func (m *machine) returned(p *policy, now alarm.Instant, r reply) effect {
	awaited := m.awaited && r.number == m.calls
	if awaited {
		m.awaited = false
	}
	failed := slices.ContainsFunc(r.diags, isError)
	switch {
	case failed && awaited:
		return m.fail(p, now, r.diags)
	case !failed && r.number > m.answered:
		return m.succeed(p, now, r)
	}
	// The call was given up, so it decides nothing. Only what it says is kept.
	if !r.crashed {
		r.diags = tally.WithoutEchoes(slices.DeleteFunc(r.diags, isInterruption), r.cause)
	}
	h := m.record()
	h.Add(r.diags)
	if h.streak == 0 && !m.lost {
		h.madeGood()
	}
	return effect{}
}

func (m *machine) succeed(p *policy, now alarm.Instant, r reply) effect {
	if r.next.Private == nil {
		r.next.Private = m.req.Private
	}
	m.take(now, r.next)
	m.answered = r.number
	if m.history != nil && !m.lost {
		m.history.madeGood()
		m.history.streak = 0
	}
	if len(r.diags) > 0 {
		m.record().Add(r.diags)
	}
	if m.lost || r.number < m.decider && m.pending() && !m.timely {
		return effect{} // an answer from before a suspension is too old to decide
	}
	took := now.Elapsed - r.startedAt
	if r.number >= m.decider {
		m.needed = max(m.needed, took)
	}
	// This also ends the wait for a retry, if the success came after its timeout.
	m.decider, m.notBefore = 0, alarm.Add(m.startedAt, p.MinInterval)
	e := effect{event: EventRenewed, elapsed: took, next: m.req.RenewAt, diags: r.diags}
	if m.awaited {
		// A retry is in flight, with private data that is now out of date.
		m.awaited, e.cancel = false, errOvertaken
	}
	m.slowDownIfPast(p, now, &e)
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
	if !m.pending() || m.req.RenewAt.After(now.Wall) {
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
	wait := min(pacing.Backoff{First: max(p.MinInterval, firstPastInterval), Longest: p.MaxBackoff}.Wait(h.pastTimes), m.left(now)/2)
	m.notBefore = max(m.notBefore, alarm.Add(now.Elapsed, wait))
	e.next = now.Wall.Add(m.notBefore - now.Elapsed)
	if h.pastTimes == pastTimesToWarn && !h.warnedPast {
		h.warnedPast = true
		warning := fault.Warning(FaultProvider, "Renewal time in the past", fmt.Sprintf(
			"Renew keeps asking for the next renewal at a time that has passed, so the interval grows, up to %s. Check the clocks of this machine and the server.", p.MaxBackoff))
		h.Add(tally.Items(warning))
		e.diags = append(e.diags, tally.Items(warning)...)
	}
}

func (m *machine) fail(p *policy, now alarm.Instant, diags []tally.Item) effect {
	h := m.record()
	h.Add(diags)
	if h.streak == 0 {
		h.failingSince = now.Elapsed
	}
	h.streak++
	h.failures++
	if !m.active() {
		return effect{}
	}
	e := effect{event: EventLost, elapsed: now.Elapsed - m.startedAt, diags: diags}
	if m.decider != 0 {
		e.diags = append(e.diags, m.lose(m.expiry()).diags...)
		return e
	}
	patience := m.patience(p, now)
	if patience <= 0 || slices.ContainsFunc(diags, isFinal) {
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
	case p.retries != 0 && m.history.streak > p.retries:
		return 0
	case m.expiring():
		return alarm.Never
	}
	return p.outage - (now.Elapsed - m.history.failingSince)
}

// record returns the history, which it makes on first use.
func (m *machine) record() *history {
	if m.history == nil {
		m.history = new(history)
	}
	return m.history
}
