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
		if b == nil && !m.options.Replacing.On {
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

	now     window
	request renewal.Request
	calls   []*call       // the Renew calls still to be explained
	running []*call       // those that have begun and not ended
	latest  *call         // the last to begin
	answer  *call         // the one that request came from; nil for the opening
	needed  time.Duration // by the slowest success

	failures     int     // in a row
	firstFailure instant // of those
	pastTimes    int     // successes in a row that named a past time
	warnedOfPast bool
	course       course

	// When each thing is to happen next; noWindow if it is not.
	due, expiry window
	timeout     window // of the latest call, until that ends or is given up

	lost    window
	closing bool
	report  report
	heard   map[ephemeral.EventKind]int // events that the observer is owed
}

// The things that can happen to a lease, in the order of replay's list.
const (
	attemptIsDue = iota
	callTimesOut
	leaseExpires
	contextIsCancelled
	turnComes
	closeIsCalled
	callEnds // and one more for each further call that is running
)

func (lf *life) replay() *Breach {
	l, f := lf.lease, lf.fate
	lf.lost, lf.timeout = noWindow, noWindow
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
		cancelled, turn := noWindow, f.turn
		if lf.lost == noWindow && !lf.request.RenewAt.IsZero() {
			cancelled = exactly(max(l.cancel, l.register.begin.at))
		}
		called := exactly(f.close.begin.at)
		if lf.closing {
			turn, cancelled = noWindow, noWindow
		} else {
			called = noWindow
		}

		next := []window{lf.due, lf.timeout, lf.expiry, cancelled, turn, called}
		for _, c := range lf.running {
			next = append(next, exactly(c.end.at))
		}

		var b *Breach
		switch i := lf.first(next); i {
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
			lf.timeout = noWindow
		case turnComes:
			lf.beginClosing()
		case closeIsCalled:
			return lf.finish()
		default:
			b = lf.callEnds(lf.running[i-callEnds])
		}
		if b != nil {
			return b
		}
	}
}

// first picks one of the windows that could come first, and moves now to it.
func (lf *life) first(windows []window) int {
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
	lf.request.RenewAt, lf.request.ExpiresAt = next.RenewAt, next.ExpiresAt
	var heldUntil instant
	if lf.latest != nil {
		notBefore = max(lf.latest.begin.at.add(lf.options.MinInterval), at.add(lf.slowDown()))
	}
	if lf.pastTimes > 1 {
		heldUntil = notBefore
	}
	lf.due, lf.expiry = lf.whenWall(next.RenewAt, at, notBefore), lf.whenWall(next.ExpiresAt, at, at)
	lf.noteRequest(next, heldUntil)
}

func (lf *life) attempt() *Breach {
	if len(lf.calls) == 0 || lf.calls[0].begin.at > lf.now.hi {
		rule := "N2"
		if lf.failures > 0 {
			rule = "N3"
		}
		return breach(rule, "is not renewed at %v", lf.due)
	}
	c := lf.calls[0]
	if c.begin.at < lf.now.lo {
		return breach("N2", "is renewed at %v, and is due at %v", c.begin.at, lf.now)
	}
	lf.progress++
	if want := lf.request; !bytes.Equal(c.request.Private, want.Private) ||
		!c.request.RenewAt.Equal(want.RenewAt) || !c.request.ExpiresAt.Equal(want.ExpiresAt) {
		return breach("N2", "is renewed at %v with %s, not %s", c.begin.at, describeRequest(c.request), describeRequest(want))
	}
	lf.calls, lf.running, lf.latest = lf.calls[1:], append(lf.running, c), c
	lf.now, lf.due = exactly(c.begin.at), noWindow
	lf.heard[ephemeral.EventRenewing]++
	// A call without a timeout is still awaited, which a timeout beyond reach stands for.
	lf.timeout = exactly(min(lf.callLimit(c.begin.at, lf.left(), lf.needed), never-1))
	return nil
}

// left returns the time until the lease expires, or zero if that is not known.
func (lf *life) left() time.Duration {
	if lf.request.ExpiresAt.IsZero() {
		return 0
	}
	return max(wall(lf.request.ExpiresAt)-lf.wallAt(lf.now.lo), 1)
}

func (lf *life) timeOut() *Breach {
	if c := lf.latest; c.end.at > lf.now.hi && c.ctxDone > lf.now.hi {
		return breach("N4", "the context of its Renew does not end at %v", lf.now)
	}
	lf.timeout = noWindow
	if lf.lost != noWindow {
		lf.report.allow(key{kind: ephemeral.FaultTimeout}, asError)
		return nil
	}
	lf.report.add(key{kind: ephemeral.FaultTimeout}, asFailure)
	lf.fail(false)
	return nil
}

func (lf *life) callEnds(c *call) *Breach {
	awaited := c == lf.latest && lf.timeout != noWindow && lf.lost == noWindow
	lf.running = slices.DeleteFunc(lf.running, func(other *call) bool { return other == c })
	if c == lf.latest {
		lf.timeout = noWindow
	}
	cutShort := lf.closing && c.end.at == lf.fate.close.begin.at
	if c.interrupted && awaited && !cutShort {
		return breach("N4", "the context of its Renew ends at %v for no reason", c.end.at)
	}
	lf.progress++
	lf.report.addCall(c, asFailure)
	switch {
	case c.succeeded() && (lf.answer == nil || lf.answer.begin.seq < c.begin.seq):
		return lf.succeed(c)
	case awaited && !c.interrupted:
		lf.fail(c.final())
	case lf.failures == 0 && lf.lost == noWindow:
		lf.report.makeGood() // another call has succeeded
	}
	return nil
}

// succeed takes the answer of a call that no later one has overtaken (N4).
func (lf *life) succeed(c *call) *Breach {
	lf.answer = c
	if c.next.Private != nil {
		lf.request.Private = c.next.Private
	}
	if lf.lost != noWindow {
		return nil
	}
	if retry := lf.latest; lf.timeout != noWindow && min(retry.end.at, retry.ctxDone) > c.end.at {
		return breach("N4", "the context of its retry does not end at %v, when the call before has succeeded", c.end.at)
	}
	lf.failures, lf.timeout, lf.needed = 0, noWindow, max(lf.needed, c.end.at.time()-c.begin.at.time())
	lf.report.makeGood()
	lf.heard[ephemeral.EventRenewed]++
	if !lf.closing {
		lf.adopt(c.next)
	}
	return nil
}

func (lf *life) lose() {
	lf.lost = lf.now
	lf.noteLoss()
	lf.due, lf.expiry = noWindow, noWindow
	lf.heard[ephemeral.EventLost]++
}

// beginClosing stops renewal. Nothing loses the lease after that.
func (lf *life) beginClosing() { lf.closing, lf.due, lf.expiry = true, noWindow, noWindow }
