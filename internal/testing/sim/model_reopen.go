package sim

import (
	"slices"
	"time"
)

// findTimeouts works out when g's Reopen calls were to be given up (P4). Where
// ties leave the expiry open, it takes the limit that fits what happened.
func (s *succession) findTimeouts(g *generation) *Breach {
	var needed time.Duration
	for h := g; h.prev != nil; h = h.prev {
		needed = max(needed, h.arrived.time()-h.basis.time())
	}
	for _, c := range g.tries {
		limit := window{never, 0}
		for _, stage := range g.stagesAt(c.begin.at) {
			var left time.Duration
			if stage.expires != never {
				left = stage.expires.time() - c.begin.at.time()
			}
			at := s.callLimit(c.begin.at, left, needed)
			limit = window{min(limit.lo, at), max(limit.hi, at)}
		}
		if g.anyCourse {
			limit.lo = s.callLimit(c.begin.at, 1, needed)
		}
		s.timeouts[c] = max(limit.lo, min(limit.hi, c.cutOff()))
		if limit.lo <= c.end.at && c.end.at <= limit.hi {
			s.timeouts[c] = min(s.timeouts[c], c.end.at)
		}
	}
	return nil
}

// timeout returns when a Reopen call has failed by taking too long.
func (s *succession) timeout(c *call) instant { return s.timeouts[c] }

// over returns when a Reopen call returned or timed out.
func (s *succession) over(c *call) instant { return min(c.end.at, s.timeout(c)) }

// done returns when a Reopen call had returned, and what it returned in vain was closed.
func (s *succession) done(c *call) instant {
	for _, g := range s.all {
		if g.origin == c && !g.adopted() {
			return g.latest
		}
	}
	return c.end.at
}

// mayDieYoung reports whether g may count as a successor that died at once (P4).
func (s *succession) mayDieYoung(g *generation) bool {
	o := s.options
	return g.origin != nil && slices.ContainsFunc(g.stages(g.arrived.add(o.MaxBackoff)), func(s stage) bool {
		return s.lost || s.failing || s.ttl > 0 && s.ttl <= o.MinInterval
	})
}

// surelyDiedYoung reports whether it must: it was lost before it could fall due
// in the ordinary way, or could not outlive the least interval.
func (s *succession) surelyDiedYoung(g *generation) bool {
	if g.origin == nil {
		return false
	}
	by := min(g.arrived.add(s.options.MaxBackoff), g.tries[0].begin.at)
	if expires := g.opening.ExpiresAt; expires.IsZero() || wall(expires)-g.arrived.time() > s.options.MinInterval {
		by = min(by, min(g.earliest(stage.dueFrom), g.earliest(stage.joinsFrom), never-1)+1)
	}
	return g.surelyLost(by)
}

// checkTries judges the Reopen calls for g's successor, apart from why the first began (P4, P6).
func (s *succession) checkTries(g *generation) *Breach {
	sr := g.series
	for i, c := range g.tries {
		cancelled := window{min(s.timeout(c), sr.stopped.lo), min(s.timeout(c), sr.stopped.hi)}
		switch {
		case c.begin.at > sr.stopped.hi:
			return breach("P6", "is reopened at %v, after its close or cancellation", c.begin.at)
		case c.ctxDone < cancelled.lo:
			return breach("P4", "the context of its Reopen ends at %v for no reason", c.ctxDone)
		case c.end.at > cancelled.hi && c.ctxDone > cancelled.hi:
			return breach("P6", "the context of its Reopen does not end at %v", cancelled)
		case i > 0 && c.begin.seq < g.tries[i-1].end.seq && c.begin.at < s.timeout(g.tries[i-1]):
			return breach("P4", "is reopened at %v, while the last Reopen is still in time", c.begin.at)
		case i > 0 && g.tries[i-1].final() && (g.tries[i-1].end.at < c.begin.at || g.tries[i-1].end.at < s.timeout(g.tries[i-1])) && !s.mayHaveNewInput(g, g.tries[i-1], c.begin.at):
			return breach("P4", "is reopened at %v, after a final failure", c.begin.at)
		case i > 0 && c.begin.at < s.retryWindow(g, i).lo:
			return breach("P4", "is reopened at %v, and its backoff lasts until %v", c.begin.at, s.retryWindow(g, i))
		}
		if b := s.checkInputsFirst(g, c); b != nil {
			return b
		}
	}
	return nil
}

// retryWindow returns when the backoff ends that follows the given number of failed tries.
func (s *succession) retryWindow(g *generation, failures int) window {
	last := g.tries[failures-1]
	failed := s.over(last)
	w := window{never, failed}
	// A final failure is not retried, so it need not lengthen the later waits.
	passing := len(slices.DeleteFunc(slices.Clone(g.tries[:failures]), (*call).final))
	for _, stage := range g.stagesAt(failed) {
		var left time.Duration
		if stage.expires != never && !stage.lost {
			left = stage.expires.time() - failed.time()
		}
		if g.anyCourse && stage.lost {
			left = 1 // the expiry may be as near as any
		}
		least, _ := s.retryWait(passing, left)
		_, most := s.retryWait(failures, left)
		if third := max(stage.ttl/3, s.options.MinInterval, time.Millisecond); stage.ttl > 0 {
			least, most = min(least, third), min(most, third)
		}
		w = window{min(w.lo, failed.add(least)), max(w.hi, failed.add(most))}
	}
	// Another instance's success suggests that the outage is over, and a new input may be the cure.
	for _, other := range s.all {
		since := failed
		if slices.Contains(g.series.inputs, other.series) {
			since = last.begin.at
		}
		if other.origin != nil && !other.stillborn && other.series != g.series && other.arrived >= since {
			w.lo = min(w.lo, other.arrived)
		}
	}
	return w
}

// mayHaveNewInput reports whether an input of g may have been replaced between the start of c and the given instant.
func (s *succession) mayHaveNewInput(g *generation, c *call, at instant) bool {
	return slices.ContainsFunc(g.series.inputs, func(input *series) bool {
		return slices.ContainsFunc(input.generations[1:], func(in *generation) bool { return c.begin.at <= in.arrived && in.arrived <= at })
	})
}

// checkInputsFirst objects to a Reopen that does not wait for what it reads (P5).
func (s *succession) checkInputsFirst(g *generation, c *call) *Breach {
	if s.cyclic {
		return nil
	}
	at := c.begin.at
	for _, input := range s.chainOfInputs(g.series, at) {
		in := input.current(at)
		if len(in.tries) > 0 && s.over(in.tries[0]) <= at || s.mayDieYoung(in) || in.arrived == at && s.followsFailure(in) {
			continue // An input whose successors fail need not be waited for.
		}
		if len(in.tries) > 0 && in.tries[0].begin.at < at || s.surelyStale(in, at, true) {
			return breach("P5", "is reopened at %v, before %s, which it depends on, has been replaced", at, in.name)
		}
	}
	return nil
}

// followsFailure reports whether g's instance may have been failing until g arrived.
func (s *succession) followsFailure(g *generation) bool {
	return g.origin != nil && (g.origin != g.prev.tries[0] || s.timeout(g.origin) <= g.arrived || s.mayDieYoung(g.prev))
}

// chainOfInputs returns what sr depends on through instances that could surely
// all be replaced at the given instant.
func (s *succession) chainOfInputs(sr *series, at instant) []*series {
	chain := []*series{sr}
	for i := 0; i < len(chain); i++ {
		for _, input := range chain[i].inputs {
			if input.optedIn() && input.first.register.begin.at < at && at < input.stopped.lo && !slices.Contains(chain, input) {
				chain = append(chain, input)
			}
		}
	}
	return chain[1:]
}

// awaited reports whether a dependent's Reopen in the instant of g's arrival
// surely came after that arrival, because it had to wait for it.
func (s *succession) awaited(g *generation) bool {
	return !s.cyclic && g.origin != nil && g.adopted() && g.basis < g.arrived && !s.followsFailure(g)
}

// surelyStale reports whether an input of g was replaced after g read it. With
// during set, it must have been so for all of the given instant's Reopen calls.
func (s *succession) surelyStale(g *generation, at instant, during bool) bool {
	return !s.cyclic && slices.ContainsFunc(g.series.inputs, func(input *series) bool {
		return slices.ContainsFunc(input.generations[1:], func(in *generation) bool {
			return in.adopted() && at < input.closed.lo && (g.basis < in.arrived || s.surelyOffered(in.prev, g)) &&
				(in.arrived < at || in.arrived == at && (!during || s.awaited(in)))
		})
	})
}

// surelyOffered reports whether g was registered before old was released, so
// that the runtime may have opened it from old, although that had a successor.
func (s *succession) surelyOffered(old, g *generation) bool {
	return g.origin == nil && old.next.arrived < g.basis && g.basis < min(old.next.arrived.add(s.options.Replacing.Drain), old.earliest(stage.expiry)) &&
		!slices.ContainsFunc(s.closings, func(c *closing) bool { return c.wave != nil && c.begin.at <= g.basis })
}

// mayBeOffered reports whether that is possible. A generation that CloseInstances took was never released.
func mayBeOffered(old, g *generation) bool {
	return g.origin == nil && (g.basis <= old.close.begin.at || old.series.closed.lo <= old.close.begin.at)
}

func (s *succession) mayBeStale(g *generation, at instant) bool {
	return slices.ContainsFunc(g.series.inputs, func(input *series) bool {
		return slices.ContainsFunc(input.generations[1:], func(in *generation) bool {
			return in.arrived <= at && (g.basis < in.arrived || mayBeOffered(in.prev, g) || g.basis == in.arrived && !s.awaited(in))
		})
	})
}

// mayBeWanted reports whether there may have been a reason to replace g by the given instant.
func (s *succession) mayBeWanted(g *generation, at instant) bool {
	if g.earliest(stage.dueFrom) <= at || s.mayBeStale(g, at) {
		return true
	}
	joins := g.earliest(stage.joinsFrom)
	return joins <= at && slices.ContainsFunc(s.all, func(other *generation) bool {
		return other.series != g.series && (other.next == nil || other.next.arrived >= joins) &&
			min(other.earliest(stage.dueFrom), other.earliest(stage.joinsFrom)) <= at
	})
}

// checkFirstTry objects to a replacement that begins too early (P2, P4, P5).
func (s *succession) checkFirstTry(g *generation) *Breach {
	if len(g.tries) == 0 {
		return nil
	}
	at := g.tries[0].begin.at
	if !s.mayBeWanted(g, at) {
		return breach("P2", "is reopened at %v, and is neither stale nor due before %v", at, g.earliest(stage.dueFrom))
	}
	if g.origin == nil {
		return nil
	}
	shortLived := 0
	for h := g; s.surelyDiedYoung(h); h = h.prev {
		shortLived++
	}
	pause := s.options.MinInterval
	if shortLived > 0 {
		pause, _ = s.retryWait(shortLived, 0)
	}
	if at < g.arrived.add(pause) {
		return breach("P4", "is reopened at %v, less than %v after it arrived", at, pause)
	}
	return nil
}

// checkPunctuality objects to a Reopen that is missing or late (P2, P4, P5).
func (s *succession) checkPunctuality(g *generation) *Breach {
	if !g.series.optedIn() || !g.adopted() {
		return nil
	}
	for i := 0; i <= len(g.tries); i++ {
		until := g.series.stopped.lo
		if i < len(g.tries) {
			until = min(until, g.tries[i].begin.at)
		} else if g.next != nil {
			break
		}
		from := g.arrived
		if i > 0 && g.tries[i-1].final() {
			continue
		} else if i > 0 {
			from = s.retryWindow(g, i).hi
		}
		// A successor that dies young is held back even after a try for an input's sake.
		if g.origin != nil && (i == 0 || s.mayBeTriedBeforeDue(g)) {
			from = max(from, g.arrived.add(s.longestPause(g)))
		}
		for _, at := range s.turningPoints(g, from, until) {
			due := g.surelyDue(at)
			// A replacement for an input's sake is dropped when that input is closed,
			// or when the dependency is cut because it has become part of a cycle.
			retry := i > 0 && !slices.ContainsFunc(g.series.inputs, func(input *series) bool { return input.closed.lo <= at }) &&
				!slices.Contains(g.series.ancestors, g.series)
			if (due || retry || s.surelyStale(g, at, false)) && !s.mayAwaitInput(g, at, due) {
				return breach("P2", "is not reopened at %v, after %d tries, although nothing holds it up", at, i)
			}
		}
	}
	return nil
}

// mayBeTriedBeforeDue reports whether g's first Reopen may have begun before g fell due.
func (s *succession) mayBeTriedBeforeDue(g *generation) bool {
	due, tried := g.earliest(stage.dueFrom), g.tries[0].begin.at
	return due > tried || due == tried && s.mayBeStale(g, tried)
}

// longestPause returns how long after its arrival a successor may be kept from being replaced.
func (s *succession) longestPause(g *generation) time.Duration {
	o := s.options
	if s.mayDieYoung(g) {
		return max(o.MinInterval, o.MaxBackoff)
	}
	return max(o.MinInterval, time.Millisecond)
}

// turningPoints returns from, and the later instants before until at which g
// may come to need a Reopen or stop having to wait for one.
func (s *succession) turningPoints(g *generation, from, until instant) []instant {
	points := []instant{from}
	for _, stage := range g.stages(until) {
		points = append(points, max(stage.from.hi, stage.dueBy()))
	}
	for _, input := range g.series.ancestors {
		points = append(points, input.stopped.hi)
		for _, c := range input.first.reopens {
			points = append(points, c.end.at)
		}
	}
	return slices.DeleteFunc(points, func(at instant) bool { return at < from || at >= until })
}

// mayAwaitInput reports whether something that g depends on may hold it up. One
// that has failed does not, if g is due for its own sake.
func (s *succession) mayAwaitInput(g *generation, at instant, due bool) bool {
	return slices.ContainsFunc(g.series.ancestors, func(input *series) bool {
		return input != g.series && s.mayBePending(input, at) && (!due || !s.betweenTries(input.current(at), at))
	})
}

// mayBePending reports whether sr may be due, stale or being opened once the given instant has settled.
func (s *succession) mayBePending(sr *series, at instant) bool {
	g := sr.current(at)
	if g == nil || !sr.optedIn() {
		return false
	}
	if at >= sr.stopped.hi {
		return slices.ContainsFunc(g.tries, func(c *call) bool { return at < c.end.at })
	}
	return len(g.tries) > 0 && g.tries[0].begin.at <= at || s.mayBeWanted(g, at)
}

// betweenTries reports whether a Reopen for g has failed, and none is running.
func (s *succession) betweenTries(g *generation, at instant) bool {
	return len(g.tries) > 0 && g.tries[0].end.at <= at &&
		!slices.ContainsFunc(g.tries, func(c *call) bool { return c.begin.at <= at && at < c.end.at })
}
