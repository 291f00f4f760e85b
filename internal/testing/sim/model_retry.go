package sim

import (
	"slices"
	"time"
)

// The documented waits before a Close is retried (C4).
const (
	firstCloseBackoff   = 250 * time.Millisecond
	longestCloseBackoff = 2 * time.Second
)

// narrowingDelay is how long the end of a call may take to change how many retries run at once (C9).
const narrowingDelay = time.Millisecond

// An effort is the Close calls that one caller makes for one lease.
type effort struct {
	lease    *lease
	owner    *closing // nil if the lease was refused
	close    *call    // the first
	attempts []attempt
	turn     window  // when it began; the first call may wait for a Renew
	deadline instant // of the owner
	finish   instant // when the last call returned or was abandoned
	latest   instant // that, or the deadline if a retry may have been waiting until then
}

// An attempt is one Close call.
type attempt struct {
	*call
	retry bool
	limit instant // when it was to be abandoned
	over  instant // that, or its return if sooner
}

// A call that ends at its very limit may or may not count as timed out.
func (a attempt) mayHaveTimedOut() bool { return a.end.at >= a.limit }
func (a attempt) mayHaveFailed() bool   { return a.mayHaveTimedOut() || a.failed() }

// failed reports whether the call surely failed in a way that another may make good.
func (a attempt) failed() bool {
	return a.end.at > a.limit || a.returned && !a.succeeded() && !a.final()
}

// overlaps reports whether the tracker surely had both calls running at once.
func (a attempt) overlaps(b attempt) bool {
	return a.begin.seq < b.end.seq && b.begin.seq < a.end.seq && a.begin.at < b.limit && b.begin.at < a.limit
}

func (e *effort) last() attempt { return e.attempts[len(e.attempts)-1] }

// endsBefore reports whether the last Close call was over at the given stamp.
func (e *effort) endsBefore(s stamp) bool {
	last := e.last()
	return s.at >= last.over && (last.over == last.limit || last.end.seq < s.seq)
}

// holdsPlace reports whether the lease may count against the limit at the given instant.
func (e *effort) holdsPlace(at instant) bool {
	return slices.ContainsFunc(e.attempts, func(a attempt) bool {
		return at < a.over && (a.begin.at <= at || !a.retry && e.turn.lo <= at)
	})
}

func (m *model) countCloses(l *lease) *Breach {
	if n := len(l.closes); n == 0 || n > 1 && m.options.CloseRetries == 0 {
		return breach("C1", "got %d Close calls", n)
	}
	return nil
}

func (m *model) addEffort(l *lease, owner *closing, calls []*call, deadline instant) *effort {
	e := &effort{lease: l, owner: owner, close: calls[0], turn: exactly(calls[0].begin.at), deadline: deadline}
	for i, c := range calls {
		limit := min(c.begin.at.add(m.options.CloseTimeout), deadline)
		e.attempts = append(e.attempts, attempt{c, i > 0, limit, min(c.end.at, limit)})
	}
	e.finish, e.latest = e.last().over, e.last().over
	if m.options.CloseRetries != 0 && e.last().mayHaveFailed() && owner != nil {
		e.latest = deadline
	}
	m.efforts = append(m.efforts, e)
	return e
}

// fellows returns the other efforts of e's owner.
func (m *model) fellows(e *effort) (fellows []*effort) {
	for _, o := range m.efforts {
		if o != e && o.owner == e.owner && e.owner != nil {
			fellows = append(fellows, o)
		}
	}
	return fellows
}

// peers returns the Close calls that e's owner made for other leases of the same back end.
func (m *model) peers(e *effort) (calls []attempt) {
	for _, o := range m.fellows(e) {
		if o.lease.backend() == e.lease.backend() {
			calls = append(calls, o.attempts...)
		}
	}
	return calls
}

// inherited counts the leases of e's back end that its owner, the tracker's Close,
// may have found another closing. Each takes a turn, which shows in no call.
func (m *model) inherited(e *effort) (n int) {
	for _, o := range m.efforts {
		if e.owner != nil && e.owner.all && o.owner != e.owner && o.latest >= e.owner.begin.at && o.lease.backend() == e.lease.backend() {
			n++
		}
	}
	return n
}

// runningBeside counts the other leases of e's owner whose Close was surely running when a began.
func (m *model) runningBeside(e *effort, a attempt) (running int) {
	start := a.begin.at
	for _, o := range m.fellows(e) {
		if slices.ContainsFunc(o.attempts, func(b attempt) bool {
			return start < b.over && (b.begin.at < start || b.begin.at == start && start < a.over)
		}) {
			running++
		}
	}
	return running
}

// checkSequence judges what an effort's calls show by themselves (C4).
func (m *model) checkSequence(e *effort) *Breach {
	for i, a := range e.attempts[1:] {
		switch before := e.attempts[i]; {
		case !before.mayHaveFailed():
			return breach("C4", "is closed again at %v, after a call that succeeded, crashed or failed finally", a.begin.at)
		case a.begin.at < before.over.add(firstCloseBackoff):
			return breach("C4", "is closed again at %v, and the call before lasted until %v", a.begin.at, before.over)
		case a.begin.at > e.deadline:
			return breach("C4", "is closed again at %v, after the deadline", a.begin.at)
		case a.closing != before.closing:
			return breach("C3", "is closed again without the context values of the first call")
		}
	}
	return nil
}

// checkRetries judges how often and how soon Close was retried. A failure counts
// against a cap exactly if the call had its back end to itself (C9).
func (m *model) checkRetries(e *effort) *Breach {
	limit := m.options.CloseRetries
	if limit == 0 || e == m.fates[e.lease].second {
		return nil
	}
	peers := m.peers(e)
	var counted struct{ least, most int }
	inARow := 0 // failures since a peer may have succeeded
	for i, a := range e.attempts {
		next := never
		if i+1 < len(e.attempts) {
			next = e.attempts[i+1].begin.at
		} else if !a.failed() {
			return nil
		}
		if limit != noCap && !slices.ContainsFunc(peers, a.overlaps) {
			counted.most++
		}
		if limit != noCap && m.inherited(e) == 0 && !slices.ContainsFunc(peers, func(p attempt) bool { return p.begin.at <= a.over && a.begin.at <= p.over }) {
			counted.least++
		}
		if i > 0 && (m.inherited(e) > 0 || slices.ContainsFunc(peers, func(p attempt) bool {
			return p.succeeded() && e.attempts[i-1].over.time() <= p.over.time() && p.over <= a.over
		})) {
			inARow = 0
		}
		inARow++
		switch usedUp := limit != noCap && counted.least > limit; {
		case usedUp && next != never:
			return breach("C9", "is closed again at %v, with its retries used up", next)
		case usedUp:
			e.latest = e.finish
			return nil
		case limit != noCap && counted.most > limit && next == never:
			return nil
		case next < a.over.add(doubled(firstCloseBackoff, inARow-1, longestCloseBackoff)):
			return breach("C4", "is closed again at %v, too soon after %d failures in a row", next, inARow)
		}
		due := a.over.add(doubled(firstCloseBackoff, i, longestCloseBackoff))
		for at := range m.lapses(due, min(next, e.deadline)) {
			if at > due {
				at = at.add(narrowingDelay)
			}
			if at < min(next, e.deadline) && !m.retryMustWait(e, peers, at) {
				return breach("C4", "nothing holds up its retry at %v, and the next call comes at %v", at, next)
			}
		}
	}
	return nil
}

// retryMustWait reports whether the limit or narrowing holds up a retry at the given instant.
func (m *model) retryMustWait(e *effort, peers []attempt, at instant) bool {
	// Each success since the last failure has made room for one more retry.
	var lastFailure instant
	for _, calls := range [][]attempt{peers, e.attempts} {
		for _, a := range calls {
			if a.over <= at && a.mayHaveFailed() {
				lastFailure = max(lastFailure, a.over)
			}
		}
	}
	width, retries := 1, 0
	for _, p := range peers {
		if lastFailure.add(narrowingDelay) < p.over && p.over.add(narrowingDelay) <= at && p.succeeded() {
			width++
		}
		if p.retry && p.begin.at <= at && at < p.over.add(narrowingDelay) {
			retries++
		}
	}
	if retries >= min(width, m.options.Concurrency) {
		return true
	}
	busy := 0
	for _, o := range m.fellows(e) {
		if o.holdsPlace(at) {
			busy++
		}
	}
	return busy >= m.options.Concurrency && at < m.rush(e.owner).hi
}

// checkNarrowing judges whether each of e's calls should have left its place to another (C9).
func (m *model) checkNarrowing(e *effort) *Breach {
	if e.owner == nil {
		return nil
	}
	peers, rush := m.peers(e), m.rush(e.owner)
	for _, a := range e.attempts {
		if a.retry {
			if b := checkRetryWidth(a, peers, m.inherited(e)); b != nil {
				return b
			}
		}
		if m.options.Concurrency < len(m.efforts) && a.begin.at < rush.lo && (a.retry || e.turn.lo == e.turn.hi) {
			if b := m.checkFairness(e, a, peers); b != nil {
				return b
			}
		}
	}
	return nil
}

// checkRetryWidth requires that the first failure at least halved the number
// of retries at once, and that only successes have raised it since.
func checkRetryWidth(a attempt, peers []attempt, inherited int) *Breach {
	leases, successes, running := 1+inherited, inherited, 1
	for _, p := range peers {
		if !p.retry {
			leases++
		}
		if p.over <= a.begin.at && p.succeeded() {
			successes++
		}
		if p.retry && p.begin.at <= a.begin.at && a.begin.at < p.over && a.overlaps(p) {
			running++
		}
	}
	if width := max(leases/2, 1) + successes; running > width {
		return breach("C9", "is retried at %v as one of %d at once, where failures have left room for %d", a.begin.at, running, width)
	}
	return nil
}

// checkFairness objects to a call that takes a second place for its back end,
// or is a retry, while a first call of a back end that holds none could start.
func (m *model) checkFairness(e *effort, a attempt, peers []attempt) *Breach {
	at, fellows := a.begin.at, m.fellows(e)
	if !a.retry && !slices.ContainsFunc(peers, func(p attempt) bool { return p.begin.at < at && at < p.over }) {
		return nil
	}
	for _, o := range fellows {
		held := o.turn.lo <= at || o != m.fates[o.lease].effort ||
			slices.ContainsFunc(m.leases, func(d *lease) bool { return d.names(o.lease) })
		if !held && !slices.ContainsFunc(append(fellows, e), func(p *effort) bool {
			return p.lease.backend() == o.lease.backend() && (p.holdsPlace(at) || p.holdsPlace(at-1) || p.turn.lo == at)
		}) {
			return breach("C9", "is closed at %v, while %s, whose back end holds no place, waits for its first call", at, o.lease.name)
		}
	}
	return nil
}
