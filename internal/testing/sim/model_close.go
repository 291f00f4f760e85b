package sim

import (
	"iter"
	"slices"

	"github.com/tflease/tflease/addrs"
)

func (m *model) deadline(c *closing) instant { return c.begin.at.add(m.options.Shutdown) }

// rush returns when order and limit give way for c (C6).
func (m *model) rush(c *closing) instant {
	o := m.options
	return c.begin.at.add(o.Shutdown - min(o.CloseTimeout+o.Grace, o.Shutdown/2))
}

func (m *model) checkBounds() *Breach {
	for _, c := range m.closings {
		if c.end.at > m.deadline(c) {
			return breach("C6", "%v must return by %v, and does at %v", c, m.deadline(c), c.end.at)
		}
	}
	return nil
}

// findFate checks that l was closed, and notes when and from whom.
func (m *model) findFate(l *lease) *Breach {
	f := &fate{}
	m.fates[l] = f
	if !l.hasImpl() {
		f.gone = window{m.firstClosing(l), never}
		for _, c := range m.closings {
			if c.matches(l) && l.register.precedes(c.span) && c.from == (caller{}) {
				f.gone.hi = min(f.gone.hi, c.end.at)
			}
		}
		m.noteReplacement(l)
		return nil
	}

	if b := m.countCloses(l); b != nil {
		return b
	}
	f.close = l.closes[0]
	f.turn = exactly(f.close.begin.at)
	if !l.accepted() {
		return m.findFateOfRefused(l)
	}

	owner := f.close.closing
	if owner == nil || !owner.matches(l) || owner.precedes(l.register) {
		return breach("C3", "is closed without the context values of a call that could close it")
	}
	// A retry that starts at the deadline is abandoned at once, and nothing can make
	// its first line run before the tracker returns.
	last := l.closes[len(l.closes)-1]
	tied := last != f.close && last.begin.at == m.deadline(owner) && owner.end.at == last.begin.at
	if last.begin.seq > owner.end.seq && !tied {
		return breach("C6", "is closed after %v has returned", owner)
	}
	f.owner = owner
	m.listAttempts(l, m.deadline(owner))
	if b := m.findTurn(l, owner.begin.at); b != nil {
		return b
	}
	f.gone = f.turn
	if !owner.all {
		// Only Close promises to keep up an instance that waits for its turn.
		f.gone.lo = owner.begin.at
	}
	return nil
}

func (m *model) findFateOfRefused(l *lease) *Breach {
	f := m.fates[l]
	if len(l.renews) > 0 {
		return breach("R1", "is renewed although it was refused")
	}
	// Without retries, the contract leaves open whether the bound of a whole Close applies too.
	start, returned := f.close.begin.at, l.register.end.at
	deadline := start.add(m.options.Shutdown)
	if m.options.CloseRetries == 0 && returned != deadline {
		deadline = never
	}
	m.listAttempts(l, deadline)
	if start != l.register.begin.at || returned != f.finish {
		return breach("R1", "is refused, so its Close must start at once and be awaited until %v", f.finish)
	}
	return nil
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
	if last.begin.seq > start.seq && (last.begin.at > start.at || m.options.Grace > 0 && start.at < f.deadline) {
		return breach("C1", "is renewed at %v, after its Close", last.begin.at)
	}
	if last.end.at >= start.at && !f.owner.within(last) {
		f.turn.lo = min(start.at, max(notBefore, last.begin.at, start.at.add(-m.options.Grace)))
	}
	return nil
}

// noteReplacement ends a placeholder's time when another lease takes its address.
func (m *model) noteReplacement(l *lease) {
	f := m.fates[l]
	for _, next := range m.leases {
		if next == l || next.addr != l.addr || !next.accepted() || next.register.precedes(l.register) {
			continue
		}
		f.gone.lo = min(f.gone.lo, next.register.begin.at)
		if l.register.precedes(next.register) {
			f.gone.hi = min(f.gone.hi, next.register.begin.at)
		}
	}
}

// tracked returns the leases that a close method has to close.
func (m *model) tracked(yield func(*lease, *fate) bool) {
	for _, l := range m.leases {
		if l.accepted() && l.hasImpl() && !yield(l, m.fates[l]) {
			return
		}
	}
}

// checkTurn judges the time of l's Close call: neither too early nor too late.
func (m *model) checkTurn(l *lease) *Breach {
	f := m.fates[l]
	if f.close == nil {
		return nil
	}
	for _, a := range f.attempts {
		if a.ctxDone < a.over {
			return breach("C3", "the context of its Close ends at %v, before the timeout", a.ctxDone)
		} else if a.end.at > a.over && a.ctxDone > a.over {
			return breach("C4", "the context of its Close does not end at %v", a.over)
		}
	}
	if !l.accepted() {
		return nil
	}
	owner, start := f.close.closing, f.close.begin.at
	rush := m.rush(owner)
	if f.turn.lo > rush {
		return breach("C6", "its turn comes at %v, and every turn is due by %v", f.turn, rush)
	}

	for at := range m.lapses(owner.begin.at, f.turn.lo) {
		if !m.mustWait(l, at) {
			return breach("C4", "nothing holds up its close at %v, and its turn comes at %v", at, f.turn)
		}
	}

	if start >= rush {
		return nil
	}
	ready := owner.begin.at
	for other, o := range m.tracked {
		if other == l {
			continue
		}
		// User code cannot wait for the closes of others, which may wait for it.
		awaited := o.close.closing == owner || owner.from == caller{} && o.close.closing.precedes(owner.span)
		if owner.all && awaited && slices.Contains(other.op.DependsOn, l.addr.ConfigResource()) && !m.dependsOn(l, other) {
			if !o.endsBefore(f.close.begin) {
				return breach("C5", "is closed at %v, before %s, which depends on it", start, other.name)
			}
			ready = max(ready, o.finish)
		}
	}
	for _, a := range f.attempts {
		if running := len(m.runningBeside(l, a)); running >= m.options.Concurrency && a.begin.at < rush {
			return breach("C4", "is closed at %v, beside %d others", a.begin.at, running)
		}
	}
	if len(l.renews) > 0 {
		last := l.renews[len(l.renews)-1]
		graceEnd := max(ready, last.begin.at).add(m.options.Grace)
		if last.end.seq > f.close.begin.seq && start < graceEnd && !m.closesFrom(last) {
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
		for _, f := range m.tracked {
			for _, a := range f.attempts {
				if from < a.over && a.over < until && !yield(a.over) {
					return
				}
			}
		}
	}
}

// closesFrom reports whether c asked for the close of its own lease.
func (m *model) closesFrom(c *call) bool {
	return slices.ContainsFunc(m.closings, func(cl *closing) bool { return cl.within(c) && cl.matches(c.lease) })
}

// mustWait reports whether the limit, narrowing, or a dependent whose close is
// under way, holds up l at the given instant.
func (m *model) mustWait(l *lease, at instant) bool {
	owner, busy := m.fates[l].close.closing, 0
	for other, o := range m.tracked {
		if other == l || at < o.turn.lo || at >= o.latest || owner.within(o.close) {
			continue
		}
		if o.holdsPlace(at) {
			busy++
		}
		if busy >= m.options.Concurrency || busy > 0 && m.mayBeNarrowed(l, at) || owner.all && m.dependsOn(other, l) {
			return true
		}
	}
	return false
}

// dependsOn reports whether any chain of dependencies may lead from a's
// resource to b's. It is generous: it counts leases that are long closed.
func (m *model) dependsOn(a, b *lease) bool {
	reached := []addrs.ConfigResource{a.addr.ConfigResource()}
	for i := 0; i < len(reached); i++ {
		for _, l := range m.leases {
			if !l.accepted() || l.addr.ConfigResource() != reached[i] {
				continue
			}
			for _, dep := range l.op.DependsOn {
				if dep == b.addr.ConfigResource() {
					return true
				}
				if !slices.Contains(reached, dep) {
					reached = append(reached, dep)
				}
			}
		}
	}
	return false
}

// checkReturns judges when each close method returned: after all that it had
// to wait for, and no later.
func (m *model) checkReturns() *Breach {
	for _, c := range m.closings {
		latest := c.begin.at
		for l, f := range m.tracked {
			own := f.close.closing == c
			if !c.matches(l) || !own && c.end.seq < l.register.begin.seq {
				continue
			}
			if (own || c.from == caller{} && l.register.precedes(c.span)) && c.end.at < min(f.finish, m.deadline(c)) {
				return breach("C1", "%v returns at %v, and the close of %s lasts until %v", c, c.end.at, l.name, f.finish)
			}
			if own || !m.waitsFor(l, c.from.call) {
				latest = max(latest, f.latest)
			}
		}
		// A placeholder has a turn too, which shows in no call.
		for _, l := range m.leases {
			if !l.hasImpl() && c.matches(l) && slices.ContainsFunc(m.closings, func(o *closing) bool {
				return o != c && o.matches(l) && !c.precedes(o.span) && c.end.at <= o.end.at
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

// waitsFor reports whether the close of l waits for c, which may be nil.
func (m *model) waitsFor(l *lease, c *call) bool {
	if c == nil || !c.lease.accepted() {
		return false
	}
	// A Close from user code need not wait for the closes of others.
	owner := m.fates[l].close.closing
	ordered := owner.all && (owner.from == caller{} || owner == m.fates[c.lease].close.closing)
	return c.lease == l || ordered && m.dependsOn(c.lease, l)
}

func (m *model) mayAwaitObserver(c *closing) bool {
	o := m.options
	return c.all && !c.withinObserver() && (o.Observer == slowObserver || o.Observer == stuckObserver || o.InObserver != Callback{})
}
