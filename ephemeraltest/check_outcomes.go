package ephemeraltest

import (
	"fmt"
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
)

// A runtime is blamed for a bad outcome only if it stopped making calls while
// there was time, and the script would have let further calls succeed. These say
// how long a pause may be before it counts as stopping. Each is a little more
// than a tracker with no option takes.
const (
	closePause = 3 * time.Second
	// renewPause is short, because the tracker's retries close in on a known expiry.
	renewPause = 250 * time.Millisecond
	// blindPause is for a retry with no expiry to aim at.
	blindPause = time.Minute
	// blindRetries is for how long those go on.
	blindRetries = 5 * time.Minute
)

// checkLapse judges whether the lease worked for as long as it was needed.
func (h *history) checkLapse() *breach {
	needed, expiry := h.neededUntil(), h.instance.expiry()
	due, from, by := h.nextRenewal()
	offset := h.recorder.offset
	switch {
	case expiry.IsZero() && !due.IsZero() && before(from.Add(blindPause), needed):
		return &breach{moment{time: due}, "not renewed, although it was due at " + offset(due)}
	case !before(expiry, needed):
		return nil
	case h.instance.couldRenew(from, by):
		return &breach{moment{time: expiry}, "lapsed at " + offset(expiry) + ", although a Renew would have succeeded"}
	case before(expiry.Add(blindPause), needed) && h.neverReopened(expiry):
		return &breach{moment{time: expiry}, "lapsed at " + offset(expiry) + ", although a Reopen would have succeeded"}
	}
	return nil
}

// neededUntil returns when the job stopped relying on this generation.
func (h *history) neededUntil() time.Time {
	until := earlier(h.recorder.clock.Now(), earlier(h.recorder.shutdown, h.first.cancelled))
	if closed := h.firstClose(); closed != nil {
		until = earlier(until, closed.start.time)
	}
	if successors := h.first.successors; h.instance.generation < len(successors) {
		until = earlier(until, successors[h.instance.generation].opened.time)
	}
	return until
}

// nextRenewal returns the span in which a further Renew was owed before the
// lease expired. from is zero if none was. due is the RenewAt, if no call was
// made for it at all.
func (h *history) nextRenewal() (due, from, by time.Time) {
	var never, failingSince time.Time
	due, by = h.opening().RenewAt, h.instance.expiry()
	ended, told := h.opened.time, h.opening().ExpiresAt
	for _, c := range h.callsOf(renewCall) {
		switch {
		case !c.ended() || c.outcome != Succeed && !c.retriable() || c.start.time.Before(ended):
			return never, never, never
		case c.outcome != Succeed:
			due, failingSince = never, earlier(failingSince, c.start.time)
		case c.cancelledAtEnd || !before(c.end.time, told):
			due, failingSince = never, never // The tracker may have lost the lease by then.
		default:
			due, told, failingSince = c.next.RenewAt, c.next.ExpiresAt, never
		}
		ended = c.end.time
	}
	switch {
	case due.IsZero() && failingSince.IsZero():
		return never, never, never
	case before(ended, due) && failingSince.IsZero():
		return due, due.Add(renewPause), by
	case !told.IsZero():
		return due, ended.Add(renewPause), by
	case failingSince.IsZero(): // The tracker slows down a lease that is always overdue.
		return due, ended.Add(blindPause), by
	}
	return due, ended.Add(blindPause), earlier(by, failingSince.Add(blindRetries))
}

// neverReopened reports whether a lease that could be replaced expired with no
// attempt at that. Trouble with any Reopen excuses it: this one may have waited its turn.
func (h *history) neverReopened(expiry time.Time) bool {
	superseded := h.recorder.latest[h.addr] != h.first // Another lease has its address, so it need not be replaced.
	if superseded || h.instance.script.HideTTL || !h.instance.couldReopen(expiry) {
		return false
	}
	for _, other := range h.recorder.leases {
		for _, c := range other.callsOf(reopenCall) {
			ours := other == h.first && c.start.seq > h.opened.seq
			troubled := !c.ended() || c.end.seq > h.opened.seq && (c.outcome != Succeed || c.end.time.After(c.start.time))
			if ours || troubled {
				return false
			}
		}
	}
	return true
}

// aliveAt reports whether the server still held the lease at the given moment.
func (h *history) aliveAt(at moment) bool {
	closed := slices.ContainsFunc(h.calls, func(c *call) bool { return c.kind == closeCall && c.succeeded() && c.end.seq < at.seq })
	return !closed && before(at.time, h.instance.expiry())
}

// checkEnd judges whether the lease is dead, or else could not be ended and is reported.
func (h *history) checkEnd(now moment, reported bool) *breach {
	last := h.lastCall(closeCall)
	switch {
	case last == nil && (h.adopted() || h.opened.time.Before(now.time)):
		return &breach{now, "never closed"}
	case last == nil || !h.adopted() || !h.aliveAt(now):
		return nil
	case h.gaveUpClosing(last, now):
		return &breach{last.end, "left alive, although another Close would have succeeded"}
	case !reported:
		return &breach{last.start, "left alive, and no error says so"}
	}
	return nil
}

func (h *history) gaveUpClosing(last *call, now moment) bool {
	if !last.ended() || !last.retriable() || slices.ContainsFunc(h.callsOf(closeCall), crashed) {
		return false
	}
	// The server cannot see when a close began, but even the last lease to get
	// its turn has a third of the bound.
	r, first := h.recorder, h.firstClose().start.time
	by := first.Add(r.bound() / 3)
	if !r.shutdown.IsZero() && !first.Before(r.shutdown) {
		by = later(by, r.shutdown.Add(r.bound()))
	}
	// While other Close calls run, this lease may be waiting for a place.
	idle := first
	for _, other := range r.leases {
		for _, c := range other.callsOf(closeCall) {
			if c.start.time.Before(by) {
				idle = later(idle, earlier(c.end.time, now.time))
			}
		}
	}
	return h.instance.couldClose(idle.Add(closePause), by)
}

func crashed(c *call) bool { return c.outcome == Panic || c.outcome == Goexit }

// An order judges whether dependents were closed first.
type order struct {
	recorder   *Recorder
	dependsOn  graph
	dependents map[addrs.ConfigResource][]*history
}

func (r *Recorder) newOrder() *order {
	dependsOn := func(h *history) []addrs.ConfigResource { return h.instance.script.DependsOn }
	o := &order{r, newGraph(r.leases, dependsOn), map[addrs.ConfigResource][]*history{}}
	for _, h := range r.leases {
		for _, res := range dependsOn(h) {
			o.dependents[res] = append(o.dependents[res], h)
		}
	}
	return o
}

// check judges the first Close of h against the leases that were opened from it.
func (o *order) check(h *history) *breach {
	closed, res := h.firstClose(), h.addr.ConfigResource()
	if closed == nil || !h.adopted() || !h.aliveAt(closed.start) {
		return nil
	}
	for _, dependent := range o.dependents[res] {
		openedFrom := h.opened.seq < dependent.asked().seq && dependent.opened.seq < closed.start.seq && h.generationAt(dependent.opened) == h
		if !openedFrom || !dependent.adopted() || !dependent.aliveAt(closed.start) {
			continue
		}
		cycle := o.dependsOn.reach(res)[dependent.addr.ConfigResource()]
		if !cycle && !dependent.resisted(closed) && !o.outOfTime(closed.start.time) {
			return &breach{closed.start, fmt.Sprintf("closed before %s, which depends on it", dependent.name())}
		}
	}
	return nil
}

// resisted reports whether h had had its chance to close by the start of the given call.
func (h *history) resisted(by *call) bool {
	long := by.start.time.Add(-h.recorder.bound() / 3)
	return slices.ContainsFunc(h.callsOf(closeCall), func(c *call) bool { return c.endedBefore(by) || !c.start.time.After(long) })
}

// outOfTime reports whether a close may have been held up for so long, at the
// given time, that order had to give way to the bound.
func (o *order) outOfTime(at time.Time) bool {
	bound := o.recorder.bound()
	for _, h := range o.recorder.leases {
		for _, c := range h.calls {
			heldUp := !c.succeeded() || c.end.time.Sub(c.start.time) > dependentDelay
			overlaps := !c.start.time.After(at.Add(-bound/3)) && before(at.Add(-bound-1), c.end.time)
			if heldUp && overlaps {
				return true
			}
		}
	}
	return false
}
