package sim

import (
	"slices"
	"time"
)

// The documented waits before a Close is retried (C8).
const (
	firstCloseBackoff   = 250 * time.Millisecond
	longestCloseBackoff = 2 * time.Second
)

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
func (a attempt) failed() bool          { return a.end.at > a.limit || a.returned && !a.succeeded() }

// overlaps reports whether the tracker surely had both calls running at once.
func (a attempt) overlaps(b attempt) bool {
	return a.begin.seq < b.end.seq && b.begin.seq < a.end.seq && a.begin.at < b.limit && b.begin.at < a.limit
}

// endsBefore reports whether the last Close call was over at the given stamp.
func (f *fate) endsBefore(s stamp) bool {
	last := f.attempts[len(f.attempts)-1]
	return s.at >= last.over && (last.over == last.limit || last.end.seq < s.seq)
}

// holdsPlace reports whether the lease may count against the limit at the given instant.
func (f *fate) holdsPlace(at instant) bool {
	return slices.ContainsFunc(f.attempts, func(a attempt) bool {
		return at < a.over && (a.begin.at <= at || !a.retry && f.turn.lo <= at)
	})
}

func (m *model) countCloses(l *lease) *Breach {
	if n := len(l.closes); n == 0 || n > 1 && m.options.CloseRetries == 0 {
		return breach("C1", "got %d Close calls", n)
	}
	return nil
}

func (m *model) listAttempts(l *lease, deadline instant) {
	f := m.fates[l]
	for i, c := range l.closes {
		limit := min(c.begin.at.add(m.options.CloseTimeout), deadline)
		f.attempts = append(f.attempts, attempt{c, i > 0, limit, min(c.end.at, limit)})
	}
	last := f.attempts[len(f.attempts)-1]
	f.deadline, f.finish, f.latest = deadline, last.over, last.over
	if m.options.CloseRetries > 0 && last.mayHaveFailed() {
		f.latest = deadline
	}
}

// peers returns the Close calls that l's owner made for other leases of l's back end.
func (m *model) peers(l *lease) (calls []attempt) {
	for other, o := range m.tracked {
		if other != l && o.owner == m.fates[l].owner && other.backend() == l.backend() {
			calls = append(calls, o.attempts...)
		}
	}
	return calls
}

// runningBeside returns the other leases of l's owner whose Close was surely running when a began.
func (m *model) runningBeside(l *lease, a attempt) (running []*lease) {
	start := a.begin.at
	for other, o := range m.tracked {
		if other != l && o.owner == m.fates[l].owner && slices.ContainsFunc(o.attempts, func(b attempt) bool {
			return start < b.over && (b.begin.at < start || b.begin.at == start && start < a.over)
		}) {
			running = append(running, other)
		}
	}
	return running
}

// checkSequence judges what a lease's Close calls show by themselves (C8).
func (m *model) checkSequence(l *lease) *Breach {
	f := m.fates[l]
	for i, a := range f.attempts[1:] {
		switch before := f.attempts[i]; {
		case !before.mayHaveFailed():
			return breach("C8", "is closed again at %v, after a call that succeeded or crashed", a.begin.at)
		case a.begin.at < before.over.add(firstCloseBackoff):
			return breach("C8", "is closed again at %v, and the call before lasted until %v", a.begin.at, before.over)
		case a.begin.at > f.deadline:
			return breach("C8", "is closed again at %v, after the deadline", a.begin.at)
		case a.closing != before.closing:
			return breach("C3", "is closed again without the context values of the first call")
		}
	}
	return nil
}

// checkRetries judges how often and how soon l's Close was retried. A failure
// uses up a retry exactly if the call had its back end to itself (C9).
func (m *model) checkRetries(l *lease) *Breach {
	f := m.fates[l]
	if f.close == nil || m.options.CloseRetries == 0 {
		return nil
	}
	if b := m.checkSequence(l); b != nil {
		return b
	}
	peers := m.peers(l)
	var used struct{ least, most int }
	inARow := 0 // failures that surely used up a retry
	for i, a := range f.attempts {
		next := never
		if i+1 < len(f.attempts) {
			next = f.attempts[i+1].begin.at
		} else if !a.failed() {
			return nil
		}
		if !slices.ContainsFunc(peers, a.overlaps) {
			used.most++
		}
		inARow++
		if m.surelyAlone(a, peers) {
			used.least++
		} else {
			inARow = 0
		}
		switch {
		case used.least > m.options.CloseRetries && next != never:
			return breach("C8", "is closed again at %v, with its retries used up", next)
		case used.least > m.options.CloseRetries:
			f.latest = f.finish
			return nil
		case used.most > m.options.CloseRetries && next == never:
			return nil
		case next < a.over.add(doubled(firstCloseBackoff, inARow-1, longestCloseBackoff)):
			return breach("C8", "is closed again at %v, too soon after %d failures in a row", next, inARow)
		}
		due := a.over.add(doubled(firstCloseBackoff, i, longestCloseBackoff))
		for at := range m.lapses(due, min(next, f.deadline)) {
			if !m.retryMustWait(l, peers, at) {
				return breach("C9", "nothing holds up its retry at %v, and the next call comes at %v", at, next)
			}
		}
	}
	return nil
}

// surelyAlone reports whether no other call can have been at the back end
// during a: neither one that was running, nor one that had been abandoned.
func (m *model) surelyAlone(a attempt, peers []attempt) bool {
	// A placeholder takes a turn that shows in no call.
	if slices.ContainsFunc(m.leases, func(l *lease) bool { return !l.hasImpl() }) {
		return false
	}
	abandonedOwn := slices.ContainsFunc(m.fates[a.lease].attempts, attempt.mayHaveTimedOut)
	return !slices.ContainsFunc(peers, func(p attempt) bool {
		return p.begin.at <= a.over && (a.begin.at <= p.over || p.mayHaveTimedOut() || abandonedOwn)
	})
}

// retryMustWait reports whether the limit, a first call or narrowing holds up a
// retry of l at the given instant.
func (m *model) retryMustWait(l *lease, peers []attempt, at instant) bool {
	owner, busy := m.fates[l].owner, 0
	if owner == nil {
		return false
	}
	for other, o := range m.tracked {
		if other != l && o.owner == owner && o.holdsPlace(at) {
			busy++
		}
	}
	if at < m.rush(owner) && (busy >= m.options.Concurrency || busy > 0 && m.mayBeNarrowed(l, at)) {
		return true
	}
	// Each success since the last failure has made room for one more retry.
	lastFailure, timeouts := instant(0), false
	for _, a := range slices.Concat(peers, m.fates[l].attempts) {
		if a.over <= at && a.mayHaveFailed() {
			lastFailure, timeouts = max(lastFailure, a.over), timeouts || a.mayHaveTimedOut()
		}
	}
	width, retries := 1, 0
	for _, p := range peers {
		if lastFailure < p.over && p.over <= at && p.succeeded() && !timeouts {
			width++
		}
		if p.retry && p.begin.at <= at && at < p.over {
			retries++
		}
	}
	return retries >= min(width, m.options.Concurrency)
}

// mayBeNarrowed reports whether so many first calls have failed at l's back end
// that others may have to wait. One bad lease is never enough.
func (m *model) mayBeNarrowed(l *lease, at instant) bool {
	if m.options.CloseRetries == 0 || m.options.Concurrency == defaults.Concurrency {
		return false // A schedule has too few leases to narrow the default limit that far.
	}
	failures := 0
	for _, a := range slices.Concat(m.peers(l), m.fates[l].attempts) {
		if !a.retry && a.over <= at && a.mayHaveFailed() {
			failures++
		}
	}
	return failures > 1
}

// checkNarrowing judges whether each of l's calls should have left its place to another (C9).
func (m *model) checkNarrowing(l *lease) *Breach {
	f := m.fates[l]
	if f.owner == nil || m.options.CloseRetries == 0 {
		return nil
	}
	peers := m.peers(l)
	for _, a := range f.attempts {
		if a.retry {
			if b := m.checkRetryWidth(a, peers); b != nil {
				return b
			}
		}
		if a.begin.at < m.rush(f.owner) && (a.retry || f.turn.lo == f.turn.hi) {
			if b := m.checkFairness(l, a, peers); b != nil {
				return b
			}
		}
	}
	return nil
}

// checkRetryWidth requires that the first failure at least halved the number
// of retries at once, and that only successes have raised it since.
func (m *model) checkRetryWidth(a attempt, peers []attempt) *Breach {
	leases, successes, running := 1, 0, 1
	for _, p := range peers {
		if !p.retry {
			leases++
		}
		if p.succeeded() && p.over <= a.begin.at {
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
func (m *model) checkFairness(l *lease, a attempt, peers []attempt) *Breach {
	at, owner := a.begin.at, m.fates[l].owner
	if !a.retry && !slices.ContainsFunc(peers, func(p attempt) bool { return p.begin.at < at && at < p.over }) {
		return nil
	}
	for other, o := range m.tracked {
		if other == l || o.owner != owner || o.turn.lo <= at {
			continue
		}
		if !slices.ContainsFunc(m.leases, func(d *lease) bool {
			if m.dependsOn(d, other) && owner.all {
				return true
			}
			df := m.fates[d]
			return df.owner == owner && d.backend() == other.backend() && (df.holdsPlace(at) || df.holdsPlace(at-1) || df.turn.lo == at)
		}) {
			return breach("C9", "is closed at %v, while %s, whose back end holds no place, waits for its first call", at, other.name)
		}
	}
	return nil
}
