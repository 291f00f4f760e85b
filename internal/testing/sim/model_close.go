package sim

import (
	"iter"
	"slices"
	"time"
)

func (m *model) deadline(c *closing) instant { return c.begin.at.add(m.options.Shutdown) }

// rush returns when order and limit give way for c (C6). Half the whole is half
// of what is left after the wait for dependents.
func (m *model) rush(c *closing) window {
	o, deadline := m.options, m.deadline(c)
	from := func(start instant) instant {
		return deadline.add(-min(o.CloseTimeout+min(o.grace(), time.Second), (deadline.time()-start.time())/2))
	}
	return window{from(c.begin.at), from(m.start(c))}
}

// leastCatchUp is how long Close may wait for the observer, even past its bound (D2).
const leastCatchUp = 100 * time.Millisecond

func (m *model) checkBounds() *Breach {
	for _, c := range m.closings {
		deadline := m.deadline(c)
		if m.mayAwaitObserver(c) {
			deadline = deadline.add(leastCatchUp)
		}
		if c.end.at > deadline {
			return breach("C6", "%v must return by %v, and does at %v", c, deadline, c.end.at)
		}
	}
	return nil
}

// checkFrozen judges a run whose last Close had to do without the clock (C6).
func (m *model) checkFrozen() *Breach {
	if m.stuck {
		return breach("C6", "a close outlasts its bound on a clock that stands still")
	}
	for _, l := range m.leases {
		if l.hasImpl() && len(l.closes) == 0 {
			return breach("C1", "%s is never closed on a clock that stands still", l.name)
		}
	}
	return nil
}

// findFate checks that l was closed, and notes when and from whom.
func (m *model) findFate(l *lease) *Breach {
	f := &fate{}
	m.fates[l] = f
	if !l.hasImpl() {
		f.shown = window{m.asked(l).lo, never}
		for _, c := range m.closings {
			if m.covers(c, l) {
				f.shown.hi = min(f.shown.hi, c.end.at)
			}
		}
		m.noteTakeOver(l)
		return nil
	}
	if b := m.countCloses(l); b != nil {
		return b
	}
	first := l.closes[0]
	n := len(l.closes)
	if i := slices.IndexFunc(l.closes, func(c *call) bool { return c.closing != first.closing }); i >= 0 {
		n = i
	}
	if b := m.findFirstEffort(l, l.closes[:n]); b != nil {
		return b
	}
	f.shown = f.turn
	m.noteTakeOver(l)
	return m.findSecondEffort(l, l.closes[n:])
}

func (m *model) findFirstEffort(l *lease, calls []*call) *Breach {
	f, owner, start := m.fates[l], calls[0].closing, calls[0].begin.at
	if !l.accepted() {
		f.effort = m.addEffort(l, nil, calls, start.add(m.options.Shutdown))
		if len(l.renews) > 0 {
			return breach("R1", "is renewed although it was refused")
		}
		if start != l.register.begin.at || l.register.end.at != f.finish {
			return breach("R1", "is refused, so its Close must start at once and be awaited until %v", f.finish)
		}
		return nil
	}
	switch claimed := m.claimed(l); {
	case owner == nil || owner.precedes(l.register) && owner.matches(l) && m.start(owner) < claimed.lo:
		return breach("C3", "is closed without the context values of a call that could close it")
	case start < claimed.lo || m.start(owner) < claimed.lo:
		return breach("C5", "is closed at %v by %v, and it or a dependent is in use until %v", start, owner, claimed.lo)
	case owner.begin.at > claimed.hi:
		return breach("C5", "is left open until %v, and nothing holds it after %v", owner, claimed.hi)
	}
	f.effort = m.addEffort(l, owner, calls, m.deadline(owner))
	return m.findTurn(l, owner.begin.at)
}

// findSecondEffort checks that the tracker's Close makes one call for a lease
// that an earlier close has left open, and for no other (C8).
func (m *model) findSecondEffort(l *lease, calls []*call) *Breach {
	f := m.fates[l]
	last, uncapped := f.last(), m.options.CloseRetries == noCap
	if len(calls) == 0 {
		if uncapped && last.failed() && m.surelyHandedOn(f.effort) {
			return breach("C8", "is left open at %v, and Close does not try again", last.over)
		}
		return nil
	}
	owner := calls[0].closing
	if !uncapped || !last.mayHaveFailed() || owner == nil || !owner.all || calls[0].begin.at < last.over {
		return breach("C1", "is closed again at %v, by another call", calls[0].begin.at)
	}
	if len(calls) > 1 {
		return breach("C8", "gets %d more calls from %v, not one", len(calls), owner)
	}
	f.second = m.addEffort(l, owner, calls, m.deadline(owner))
	f.second.latest = f.second.finish
	return nil
}

// surelyHandedOn reports whether e ended in time for the tracker's Close to follow it.
func (m *model) surelyHandedOn(e *effort) bool {
	began := e.lease.register.begin.at
	if e.owner != nil {
		began = m.start(e.owner)
	}
	return e.latest < m.final() || began < m.final() &&
		!slices.ContainsFunc(m.closings, func(c *closing) bool {
			return c.all && c.begin.at == m.final() && (c.from != caller{} || m.rush(c).lo <= e.latest)
		})
}

// findTurn allows for the grace between l's turn, which is not before the given
// instant, and its Close call.
func (m *model) findTurn(l *lease, notBefore instant) *Breach {
	if len(l.renews) == 0 {
		return nil
	}
	f, last := m.fates[l], l.renews[len(l.renews)-1]
	start := f.close.begin
	// Without a grace, nothing orders two calls that start at one instant.
	if last.begin.seq > start.seq && (last.begin.at > start.at || m.options.grace() > 0 && start.at < f.deadline) {
		return breach("C1", "is renewed at %v, after its Close", last.begin.at)
	}
	if last.end.at >= start.at && !f.owner.within(last) {
		f.turn.lo = min(start.at, max(notBefore, last.begin.at, start.at.add(-m.options.grace())))
	}
	return nil
}

// noteTakeOver ends the time in which references give l when another lease takes its address.
func (m *model) noteTakeOver(l *lease) {
	f := m.fates[l]
	for _, next := range m.leases {
		if next == l || next.addr != l.addr || !next.accepted() || next.register.precedes(l.register) {
			continue
		}
		f.shown.lo = min(f.shown.lo, next.register.begin.at)
		if l.register.precedes(next.register) {
			f.shown.hi = min(f.shown.hi, next.register.begin.at)
		}
	}
}

// checkCalls judges the contexts of e's calls, and that all are made before its owner returns.
func (m *model) checkCalls(e *effort) *Breach {
	for _, a := range e.attempts {
		if a.ctxDone < a.over {
			return breach("C3", "the context of its Close ends at %v, before the timeout", a.ctxDone)
		} else if a.end.at > a.over && a.ctxDone > a.over {
			return breach("C4", "the context of its Close does not end at %v", a.over)
		}
	}
	// A retry that starts at the deadline is abandoned at once, and nothing can make
	// its first line run before the tracker returns.
	if last := e.last(); e.owner != nil && last.begin.seq > e.owner.end.seq && (!last.retry || last.begin.at != e.deadline) {
		return breach("C6", "is closed after %v has returned", e.owner)
	}
	return nil
}

// checkTurn judges the time of e's first call: neither too early nor too late.
func (m *model) checkTurn(e *effort) *Breach {
	if e.owner == nil {
		return nil
	}
	l, owner, start, rush := e.lease, e.owner, e.close.begin.at, m.rush(e.owner)
	if e.turn.lo > rush.hi {
		return breach("C6", "its turn comes at %v, and every turn is due by %v", e.turn, rush)
	}
	for at := range m.lapses(m.start(owner), e.turn.lo) {
		if !m.mustWait(e, at) {
			return breach("C4", "nothing holds up its close at %v, and its turn comes at %v", at, e.turn)
		}
	}
	if start >= rush.lo {
		return nil
	}
	ready := owner.begin.at
	for _, o := range m.efforts {
		if o.lease == l || !o.lease.names(l) || m.dependsOn(l, o.lease) {
			continue
		}
		// User code cannot wait for the closes of others, which may wait for it.
		if o.owner == owner || o.owner != nil && owner.from == (caller{}) && o.lease.register.precedes(owner.span) && o == m.fates[o.lease].effort {
			if !o.endsBefore(e.close.begin) {
				return breach("C5", "is closed at %v, before %s, which depends on it", start, o.lease.name)
			}
			ready = max(ready, o.finish)
		}
	}
	for _, a := range e.attempts {
		if running := m.runningBeside(e, a); running >= m.options.Concurrency && a.begin.at < rush.lo {
			return breach("C4", "is closed at %v, beside %d others", a.begin.at, running)
		}
	}
	if len(l.renews) > 0 && e == m.fates[l].effort {
		last := l.renews[len(l.renews)-1]
		graceEnd := min(max(ready, last.begin.at).add(m.options.grace()), rush.lo)
		if last.end.seq > e.close.begin.seq && start < graceEnd && !m.closesFrom(last) {
			return breach("C2", "is closed at %v, and its Renew has grace until %v", start, graceEnd)
		}
	}
	return nil
}

// lapses yields from, and each later instant before until at which a reason to
// wait may lapse. A wait needs a reason at all of them.
func (m *model) lapses(from, until instant) iter.Seq[instant] {
	return func(yield func(instant) bool) {
		if from >= until || !yield(from) {
			return
		}
		for _, e := range m.efforts {
			for _, a := range e.attempts {
				if from < a.over && a.over < until && !yield(a.over) {
					return
				}
			}
		}
	}
}

// closesFrom reports whether c asked for the close of its own lease.
func (m *model) closesFrom(c *call) bool { return m.fates[c.lease].owner.within(c) }

// mustWait reports whether the limit, or a close under way of a dependent or of
// the lease itself, holds up e at the given instant.
func (m *model) mustWait(e *effort, at instant) bool {
	busy := 0
	for _, o := range m.efforts {
		if o == e || at >= o.latest || e.owner.within(o.close) {
			continue
		}
		if o.holdsPlace(at) {
			busy++
		}
		// A close that has its own reason to wait passes that on.
		begun := at >= o.turn.lo || o.owner != e.owner && o.owner != nil && o.owner.begin.at <= at
		if busy >= m.options.Concurrency || begun && (o.lease == e.lease || m.dependsOn(o.lease, e.lease)) {
			return true
		}
	}
	return false
}

// checkReturns judges when each close method returned: after all that it had
// to wait for, and no later.
func (m *model) checkReturns() *Breach {
	for _, c := range m.closings {
		latest := m.start(c)
		for _, e := range m.efforts {
			l, own := e.lease, e.owner == c
			covered := e.owner != nil && m.covers(c, l) && (c.all || e == m.fates[l].effort)
			if (own || covered) && c.end.at < min(e.finish, m.deadline(c)) {
				return breach("C1", "%v returns at %v, and the close of %s lasts until %v", c, c.end.at, l.name, e.finish)
			}
			if own || l.register.begin.seq < c.end.seq && m.concerns(c, l) && !m.waitsFor(e, c.from.call) {
				latest = max(latest, e.latest)
			}
		}
		// A placeholder has a turn too, which shows in no call.
		for _, l := range m.leases {
			if !l.hasImpl() && m.concerns(c, l) && slices.ContainsFunc(m.closings, func(o *closing) bool {
				return o != c && o.begin.at <= m.start(c) && c.end.at <= o.end.at
			}) {
				latest = c.end.at
			}
		}
		if c.end.at > latest && !m.mayAwaitObserver(c) {
			rule := "C4"
			if c.from != (caller{}) {
				rule = "R4"
			}
			return breach(rule, "%v has nothing to wait for after %v, and returns at %v", c, latest, c.end.at)
		}
	}
	return nil
}

// concerns reports whether c may wait for another's close of l: c names it, or
// may be closing something that it depends on.
func (m *model) concerns(c *closing, l *lease) bool {
	return c.matches(l) || slices.ContainsFunc(m.leases, func(input *lease) bool {
		return m.dependsOn(l, input) && (c.matches(input) || input.accepted() && m.asked(input).lo <= c.begin.at)
	})
}

// waitsFor reports whether e waits for c, which may be nil.
func (m *model) waitsFor(e *effort, c *call) bool {
	if c == nil || !c.lease.accepted() || e.owner == nil {
		return false
	}
	if i := slices.Index(c.lease.renews, c); i >= 0 && i+1 < len(c.lease.renews) {
		return false // no close waits for a Renew that a retry has followed
	}
	own := m.fates[c.lease]
	return e == own.effort && own.owner.begin.at <= c.begin.at || e.owner == own.owner && e.owner.all && m.dependsOn(c.lease, e.lease)
}

func (m *model) mayAwaitObserver(c *closing) bool {
	o := m.options
	return c.all && !c.withinObserver() && (o.Observer == slowObserver || o.Observer == stuckObserver || o.InObserver != Callback{})
}
