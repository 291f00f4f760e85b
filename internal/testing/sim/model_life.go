package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// checkLife replays one lease's renewals by the contract's rules. Where two
// things could each have come first it tries both, and l passes if any order
// explains its calls, its reads and its diagnostics.
func (m *model) checkLife(l *lease) *Breach {
	var (
		path     choices
		best     *Breach
		furthest = -1
	)
	for {
		lf := life{model: m, lease: l, fate: m.fates[l], path: &path}
		b := lf.replay()
		if b == nil && len(l.op.Script.Reopen) == 0 {
			return nil
		}
		if b == nil {
			// The rules of replacement allow what any explanation allows.
			lf.fate.courses = append(lf.fate.courses, lf.course)
		} else if lf.progress > furthest {
			best, furthest = b, lf.progress
		}
		if len(lf.fate.courses) == maxCourses {
			lf.fate.courses, lf.fate.anyCourse = anyCourse, true
			break
		}
		if !path.advance() {
			break
		}
	}
	if len(m.fates[l].courses) > 0 {
		return nil
	}
	return best
}

// A life is one attempt to explain a lease's history.
type life struct {
	*model
	lease    *lease
	fate     *fate
	path     *choices
	progress int // how far the attempt got, to report the best one

	now          window
	request      renewal.Request
	calls        []*call // the Renew calls still to be explained
	running      *call
	started      window // the last attempt
	failures     int    // in a row
	firstFailure window // of those
	uncounted    bool   // failures is only a lower bound: see skipRetries
	skipping     *call  // the last call whose retries were skipped
	pastTimes    int    // successes in a row that named a past time
	warnedOfPast bool
	course       course

	// When each thing is to happen next; noWindow if it is not.
	due, timeout, expiry window

	lost    window
	closing bool
	report  report
	heard   map[ephemeral.EventKind]int // events that the observer is owed
}

// The things that can happen to a lease, in the order of replay's list.
const (
	callEnds = iota
	attemptIsDue
	callTimesOut
	leaseExpires
	contextIsCancelled
	turnComes
	closeIsCalled
)

func (lf *life) replay() *Breach {
	l, f := lf.lease, lf.fate
	lf.lost, lf.timeout, lf.started = noWindow, noWindow, noWindow
	lf.heard = map[ephemeral.EventKind]int{}
	if !l.hasImpl() {
		return lf.checkLiveness()
	}
	lf.now, lf.calls = exactly(l.register.begin.at), l.renews
	lf.request.Private = l.opening.Private
	if l.accepted() {
		lf.adopt(l.opening)
	} else {
		lf.closing, lf.due, lf.expiry = true, noWindow, noWindow
	}

	for {
		ends, due, cancelled, turn := noWindow, lf.due, noWindow, f.gone
		if lf.running != nil {
			ends = exactly(lf.running.end.at)
			// The last retry of an outage may still come first if it ties with the return.
			lastRetry := lf.request.ExpiresAt.IsZero() && lf.outageEnd().lo <= ends.lo
			if lf.skipping == lf.running && due.lo >= ends.lo && !lastRetry {
				due = noWindow
			}
		}
		if lf.lost == noWindow && (lf.due != noWindow || lf.running != nil) {
			cancelled = exactly(max(l.cancel, l.register.begin.at))
		}
		called := exactly(f.close.begin.at)
		if lf.closing {
			turn, cancelled = noWindow, noWindow
		} else {
			called = noWindow
		}

		var b *Breach
		switch lf.first(ends, due, lf.timeout, lf.expiry, cancelled, turn, called) {
		case callEnds:
			b = lf.callEnds()
		case attemptIsDue:
			b = lf.attempt()
		case callTimesOut:
			b = lf.timeOut()
		case leaseExpires:
			lf.report.add(key{kind: ephemeral.FaultExpired}, asError)
			lf.lose()
		case contextIsCancelled:
			lf.report.add(key{kind: ephemeral.FaultCancelled}, asError)
			lf.lose()
		case turnComes:
			lf.beginClosing()
		case closeIsCalled:
			return lf.finish()
		}
		if b != nil {
			return b
		}
	}
}

// first picks one of the windows that could come first, and moves now to it.
func (lf *life) first(windows ...window) int {
	limit := never
	for _, w := range windows {
		limit = min(limit, w.hi)
	}
	var candidates []int
	for i, w := range windows {
		if w.lo <= limit {
			candidates = append(candidates, i)
		}
	}
	i := candidates[lf.path.choose(len(candidates))]
	lf.now = window{max(lf.now.lo, windows[i].lo), max(lf.now.lo, limit)}
	return i
}

// adopt takes on what the opening or a successful Renew asked for (N2).
func (lf *life) adopt(next renewal.Request) {
	at, notBefore := lf.now.lo, lf.now.lo
	if lf.started != noWindow {
		notBefore = lf.started.lo.add(lf.options.MinInterval)
	}
	lf.request.RenewAt, lf.request.ExpiresAt = next.RenewAt, next.ExpiresAt
	lf.due, lf.expiry = lf.whenWall(next.RenewAt, at, notBefore), lf.whenWall(next.ExpiresAt, at, at)
	var heldUntil instant
	if lf.started != noWindow {
		slowed := at.add(lf.slowDown())
		if lf.pastTimes > 1 {
			heldUntil = max(notBefore, slowed)
		}
		lf.due.lo = lf.whenWall(next.RenewAt, at, max(notBefore, slowed)).lo
		lf.due.hi = lf.whenWall(next.RenewAt, at, max(lf.started.hi.add(lf.options.MinInterval), slowed)).hi
	}
	lf.noteRequest(next, heldUntil)
}

func (lf *life) attempt() *Breach {
	due := lf.due
	lf.due = noWindow
	if lf.running != nil {
		// N4: a retry that finds the last call still running has failed.
		lf.started.hi = lf.now.hi
		lf.report.add(key{kind: ephemeral.FaultTimeout}, asFailure)
		if lf.skipping == lf.running {
			lf.lose() // The outage has ended.
			return nil
		}
		lf.fail()
		lf.skipRetries()
		return nil
	}
	if len(lf.calls) == 0 || lf.calls[0].begin.at > lf.now.hi {
		return breach("N2", "is not renewed at %v", due)
	}
	c := lf.calls[0]
	if c.begin.at < lf.now.lo {
		return breach("N2", "is renewed at %v, and is due at %v, with no earlier call running", c.begin.at, lf.now)
	}
	lf.progress++
	if want := lf.request; !bytes.Equal(c.request.Private, want.Private) ||
		!c.request.RenewAt.Equal(want.RenewAt) || !c.request.ExpiresAt.Equal(want.ExpiresAt) {
		return breach("N2", "is renewed at %v with %s, not %s", c.begin.at, describeRequest(c.request), describeRequest(want))
	}
	lf.calls, lf.running = lf.calls[1:], c
	lf.now = exactly(c.begin.at)
	lf.started = lf.now
	lf.heard[ephemeral.EventRenewing]++
	// A call without a timeout is still awaited, which a timeout beyond reach stands for.
	lf.timeout = exactly(never - 1)
	if d := lf.options.RenewTimeout; d > 0 {
		lf.timeout = exactly(c.begin.at.add(d))
	}
	return nil
}

func (lf *life) timeOut() *Breach {
	if c := lf.running; c.end.at > lf.now.hi && c.ctxDone > lf.now.hi {
		return breach("N3", "the context of its Renew does not end at %v", lf.now)
	}
	lf.timeout = noWindow
	if lf.lost != noWindow {
		lf.report.allow(key{kind: ephemeral.FaultTimeout}, asError)
		return nil
	}
	lf.report.add(key{kind: ephemeral.FaultTimeout}, asFailure)
	lf.fail()
	return nil
}

func (lf *life) callEnds() *Breach {
	c, late := lf.running, lf.timeout == noWindow || lf.lost != noWindow
	lf.running, lf.timeout = nil, noWindow
	cutShort := lf.closing && (lf.lease.cancel <= c.end.at || c.end.at == lf.fate.close.begin.at)
	if c.interrupted && !late && !cutShort {
		return breach("C2", "the context of its Renew ends at %v for no reason", c.end.at)
	}
	lf.progress++
	lf.report.addCall(c, asFailure)

	if !c.succeeded() {
		if !late && !c.interrupted {
			lf.fail()
		}
		return nil
	}
	if c.next.Private != nil {
		lf.request.Private = c.next.Private
	}
	if lf.lost == noWindow {
		lf.failures, lf.uncounted = 0, false
		lf.report.makeGood()
		if !lf.closing {
			lf.heard[ephemeral.EventRenewed]++
			lf.adopt(c.next)
		}
	}
	return nil
}

// fail retries, or loses the lease (N3, N4).
func (lf *life) fail() {
	o := lf.options
	lf.failures++
	if lf.failures == 1 {
		lf.firstFailure = lf.now
	}
	if lf.closing || lf.failures > o.Retries && !lf.outlastsOutage() {
		lf.lose()
		return
	}
	lf.noteFailure()
	lf.heard[ephemeral.EventRetrying]++

	longest := lf.backoff(lf.failures)
	shortest := longest / 2
	if lf.uncounted {
		longest = o.MaxBackoff
	}
	if expires := lf.request.ExpiresAt; !expires.IsZero() {
		left := func(i instant) time.Duration { return max(wall(expires)-lf.wallAt(i), 0) }
		shortest = min(shortest, left(lf.now.hi)/4, left(lf.now.lo)/4)
		if lf.now.lo == lf.now.hi {
			longest = min(longest, left(lf.now.lo)/2+1)
		}
	}
	lf.due = window{
		max(lf.now.lo.add(max(shortest-1, 0)), lf.started.lo.add(o.MinInterval)),
		max(lf.now.hi.add(max(longest, o.MinInterval, time.Millisecond)), lf.started.hi.add(o.MinInterval)),
	}
	lf.cutToOutage()
	lf.allowForSetback()
}

// allowForSetback lets a wall clock that was set back hold up a retry, as it does a renewal.
func (lf *life) allowForSetback() {
	if slices.ContainsFunc(lf.jumps, func(j jump) bool {
		return lf.started.lo < j.at && j.at <= lf.due.hi && lf.wallAt(j.at) < wall(lf.request.RenewAt)
	}) {
		lf.due.hi = lf.whenWall(lf.request.RenewAt, lf.started.lo, lf.due.hi).hi
	}
}

func (lf *life) lose() {
	lf.lost = lf.now
	lf.noteLoss()
	lf.due, lf.expiry = noWindow, noWindow
	if !lf.closing {
		lf.heard[ephemeral.EventLost]++
	}
}

// beginClosing stops renewal. The contract leaves open whether an expiry or a
// cancellation during the grace is still reported.
func (lf *life) beginClosing() {
	called := lf.fate.close.begin.at
	if lf.lost == noWindow && lf.running != nil && lf.lease.cancel <= called {
		lf.report.allow(key{kind: ephemeral.FaultCancelled}, asError)
	}
	if lf.expiry.lo > called || lf.path.choose(2) == 0 {
		lf.expiry = noWindow
	}
	lf.closing, lf.due = true, noWindow
}
