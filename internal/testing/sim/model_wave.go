package sim

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
)

// lostLimit is how long a wave may stay incomplete for a generation that is lost or has no expiry.
const lostLimit = 10 * time.Second

// waveLimit returns when the wave that replaced g has to be complete for g's sake.
func (s *succession) waveLimit(g *generation) window {
	replaced := g.next.arrived
	w := exactly(replaced.add(lostLimit))
	for _, stage := range g.stages(replaced) {
		if stage.expires != never {
			w = window{min(w.lo, stage.expires), max(w.hi, stage.expires)}
		}
	}
	return w
}

// wavesOf returns the first and the last wave that may have announced g's
// successor. They differ only if the first may have been complete before it arrived,
// and be about an earlier successor. Nil is one that was never fetched.
func (s *succession) wavesOf(g *generation) (first, last *wave) {
	after := func(seq int) *wave {
		for _, w := range s.waves {
			if w.seq > seq && slices.Contains(w.replaced, g.addr) {
				return w
			}
		}
		return nil
	}
	first = after(g.next.register.begin.seq)
	if first != nil && (first.at == g.next.arrived || !s.prompt(first.at)) && g.prev != nil {
		if _, earlier := s.wavesOf(g.prev); earlier == nil || earlier.seq >= first.seq {
			return first, after(first.seq)
		}
	}
	return first, first
}

// prompt reports whether the runtime was waiting in NextWave before the given instant.
func (s *succession) prompt(at instant) bool {
	from := s.options.Replacing.FetchFrom
	return from == 0 || from > 0 && at > instantAt(from)
}

// checkWaves judges that the runtime hears of every replacement, in time, and
// of those that belong together at once (P1, P5).
func (s *succession) checkWaves() *Breach {
	for i, w := range s.waves {
		if len(w.replaced) == 0 || !slices.IsSortedFunc(w.replaced, addrs.AbsResourceInstance.Compare) ||
			len(slices.Compact(slices.Clone(w.replaced))) < len(w.replaced) {
			return breach("P1", "the wave at %v does not list its addresses in order and once each", w.at)
		}
		if b := s.checkWaveIsComplete(w, s.waves[:i]); b != nil {
			return b
		}
	}
	for _, g := range s.all {
		if !g.replaced() || s.options.Replacing.FetchFrom < 0 {
			continue
		}
		by := max(s.completeBy(g), instantAt(s.options.Replacing.FetchFrom).add(1))
		if first, _ := s.wavesOf(g); by < g.series.closed.lo && (first == nil || first.at > by) {
			return breach("P1", "%s is replaced at %v, and no wave has told of it by %v", g.name, g.next.arrived, by)
		}
	}
	return nil
}

// completeBy returns when the wave that replaced g is complete at the latest.
func (s *succession) completeBy(g *generation) instant {
	by := s.waveLimit(g).hi
	for _, other := range s.all {
		at := other.arrived
		if other.origin != nil && g.next.arrived <= at && at < by &&
			!slices.ContainsFunc(s.series, func(sr *series) bool { return s.mayBePending(sr, at) }) {
			by = at
		}
	}
	return by
}

// checkWaveIsComplete objects to a wave that comes before its limit, while a successor is on its way.
func (s *succession) checkWaveIsComplete(w *wave, earlier []*wave) *Breach {
	limit, since := never, instant(0)
	if len(earlier) > 0 && s.prompt(earlier[len(earlier)-1].at) {
		since = earlier[len(earlier)-1].at
	}
	for _, addr := range w.replaced {
		if !slices.ContainsFunc(s.all, func(g *generation) bool {
			return g.addr == addr && g.next != nil && since <= g.next.arrived && g.next.register.begin.seq < w.seq
		}) {
			return breach("P1", "the wave at %v lists %s, which has not been replaced since the last", w.at, addr)
		}
	}
	for _, g := range s.all {
		if g.next != nil && since <= g.next.arrived && g.next.arrived <= w.at {
			limit = min(limit, s.waveLimit(g).lo)
		}
	}
	if w.at >= limit || !s.prompt(w.at) {
		return nil
	}
	for _, g := range s.all {
		if len(g.tries) > 0 && g.tries[0].begin.at < w.at && w.at < min(s.over(g.tries[0]), g.series.stopped.lo) && !s.mayDieYoung(g) {
			return breach("P5", "the wave at %v does not wait for the successor of %s", w.at, g.name)
		}
	}
	return nil
}

// released returns when the runtime, the drain timeout or its expiry let go of g, which has a successor (P3).
func (s *succession) released(g *generation) window {
	first, last := s.wavesOf(g)
	complete := window{g.next.arrived, s.completeBy(g)}
	if first != nil && s.prompt(first.at) {
		complete.lo = first.at
	}
	if last != nil {
		complete.hi = min(complete.hi, last.at)
	}
	drain := s.options.Replacing.Drain
	w := window{complete.lo.add(drain), complete.hi.add(drain)}
	// Once it has expired, it is of no use to anyone.
	w = window{min(w.lo, max(complete.lo, g.earliest(stage.expiry))), min(w.hi, max(complete.hi, g.expiredBy()))}
	for _, fetched := range s.waves {
		if fetched.release == nil {
			continue
		}
		if first != nil && fetched.seq >= first.seq {
			w.lo = min(w.lo, fetched.release.begin.at)
		}
		if last != nil && fetched.seq >= last.seq {
			w.hi = min(w.hi, fetched.release.begin.at)
		}
	}
	return w
}

// mayCloseFrom returns the first instant at which anything may have asked for g's close.
func (s *succession) mayCloseFrom(g *generation) instant {
	switch {
	case !g.adopted():
		return g.arrived
	case g.next == nil:
		return g.series.closed.lo
	}
	return min(g.series.closed.lo, s.released(g).lo)
}

// checkRetirement judges when g was closed: not while the runtime may use it,
// and as soon as nothing needs it (P3, P6).
func (s *succession) checkRetirement(g *generation) *Breach {
	start := g.close.begin.at
	if from := s.mayCloseFrom(g); start < from {
		return breach("P3", "is closed at %v, and is in use until %v", start, from)
	}
	if c := g.close.closing; c != nil && g.adopted() && start <= c.end.at && c.end.at < g.finish && c.wave == nil {
		return breach("C1", "%v returns at %v, and its close lasts until %v", c, c.end.at, g.finish)
	}
	by := g.series.closed.hi.add(s.options.Shutdown)
	switch {
	case g.stillborn && g.arrived < g.series.stopped.lo:
		by = g.arrived
	case !g.adopted():
		by = max(by, g.arrived)
	case g.replaced():
		if unused := s.unusedFrom(g); unused < g.series.closed.lo {
			by = unused
		} else if keepsTrying(g.close) || g.owner.all {
			// It was released first, and stays open for a dependent that is still being closed (C8).
			by = max(by, min(unused, s.final().add(s.options.Shutdown)))
		}
	}
	if g.turn.lo > by {
		return breach("P3", "its turn to close comes at %v, and is due by %v", g.turn, by)
	}
	for _, c := range s.closings {
		if c.all && g.adopted() && g.accepted() && g.series.first.register.precedes(c.span) && c.end.at < min(g.finish, s.deadline(c)) {
			return breach("P6", "%v returns at %v, and its close lasts until %v", c, c.end.at, g.finish)
		}
	}
	return nil
}

// unusedFrom returns when g has been released and all that may have been opened from it is closed.
func (s *succession) unusedFrom(g *generation) instant {
	at := s.released(g).hi
	for before := never; at != before; {
		before = at
		for _, d := range s.all {
			if d == g || !slices.Contains(d.series.ancestors, g.series) {
				continue
			}
			if d.basis <= g.next.arrived || d.origin == nil && d.basis <= at || s.mayCloseFrom(d) <= at {
				at = max(at, d.latest, s.reopenAwaitedUntil(d))
			}
			for _, c := range d.tries {
				if c.begin.at <= g.next.arrived {
					at = max(at, s.done(c))
				}
			}
		}
	}
	return at
}

// reopenAwaitedUntil returns when the close of g stops waiting for the Reopen calls
// that are running (P6), or zero if there are none. The close lasts until then.
func (s *succession) reopenAwaitedUntil(g *generation) (until instant) {
	if g.replaced() || !g.adopted() && g.prev == nil {
		return 0
	}
	closed := g.series.closed
	for _, c := range g.series.first.reopens {
		if limit := closed.hi.add(s.options.CloseTimeout); c.end.at > limit {
			until = max(until, limit)
		} else if done := s.done(c); done >= closed.lo {
			until = max(until, done)
		}
	}
	return until
}

// checkCloseOrder objects to closing g before what was opened from it (P5, P6).
func (s *succession) checkCloseOrder(g *generation) *Breach {
	start := g.close.begin
	if s.cyclic || !g.adopted() || !g.accepted() {
		return nil
	}
	// While the run goes on, order does not give way for an old generation.
	rushed := start.at >= s.final() && start.at >= s.rush(&closing{all: true, span: span{begin: stamp{at: s.mayCloseFrom(g)}}}).lo
	if !keepsTrying(g.close) {
		rushed = start.at >= s.rush(g.owner).lo
	}
	for _, d := range s.all {
		if !slices.Contains(d.series.inputs, g.series) || !d.accepted() || rushed && s.mayCloseFrom(d) <= start.at {
			continue
		}
		read := s.readAt(g, d.basis, d.origin != nil) || g.replaced() && s.surelyOffered(g, d) && d.basis < g.series.closed.lo
		if d.adopted() && read && !d.endsBefore(start) && (keepsTrying(g.close) || g.owner.all || !d.mayBeLeftOver(start.at)) {
			return breach("P5", "is closed at %v, before %s, which was opened from it", start.at, d.name)
		}
		for _, c := range d.tries {
			abandoned := min(d.series.stopped.lo.add(min(s.options.CloseTimeout, s.options.Shutdown)), s.timeout(c))
			if s.readAt(g, c.begin.at, true) && start.at < min(c.end.at, abandoned) {
				return breach("P6", "is closed at %v, while the Reopen of %s may be using it", start.at, d.name)
			}
		}
	}
	return nil
}

// readAt reports whether a registration or a Reopen at the given instant surely read g.
func (s *succession) readAt(g *generation, at instant, reopen bool) bool {
	return (g.arrived < at || g.arrived == at && reopen && s.awaited(g)) &&
		(g.next == nil || at < g.next.arrived) && at < g.series.closed.lo
}
