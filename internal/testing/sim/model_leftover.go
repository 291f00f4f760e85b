package sim

import "slices"

// attemptOf describes a Close call where leases are replaced. Who closes a
// generation is then up to the tracker, and with it the deadline.
func (s *succession) attemptOf(c *call) attempt {
	limit := min(c.begin.at.add(s.options.CloseTimeout), c.cutOff())
	if owner := c.closing; owner != nil {
		limit = min(limit, s.deadline(owner))
	}
	return attempt{call: c, limit: limit, over: min(c.end.at, limit)}
}

// keepsTrying reports whether the tracker goes on by itself with what c's caller leaves open (C8).
func keepsTrying(c *call) bool { return c.closing == nil || c.closing.wave != nil }

// newEffort takes g's Close calls as one effort, up to where they are left for the tracker's Close.
func (s *succession) newEffort(g *generation) *effort {
	e := &effort{lease: g.lease, owner: g.closes[0].closing, close: g.closes[0], turn: exactly(g.closes[0].begin.at)}
	for i, c := range g.closes {
		if i > 0 && c.closing != g.closes[i-1].closing && (!keepsTrying(g.closes[i-1]) || !g.accepted()) {
			break
		}
		e.attempts = append(e.attempts, s.attemptOf(c))
	}
	o, last := s.options, e.last()
	e.deadline, e.finish, e.latest = e.attempts[0].limit, last.over, last.over
	if o.CloseRetries != 0 && last.mayHaveFailed() {
		e.latest = last.begin.at.add(o.Shutdown)
		if o.CloseRetries == noCap && keepsTrying(last.call) {
			e.latest = e.latest.add(o.MaxBackoff + o.Shutdown) // it is seen to have expired only at its next turn
		}
	}
	return e
}

// mayBeOutlived reports whether g may be of no use, and have expired, by the given instant.
func (g *generation) mayBeOutlived(at instant) bool {
	return (g.next != nil || !g.adopted()) && (g.earliest(stage.expiry) <= at ||
		!g.opening.ExpiresAt.IsZero() && !g.adopted() && wall(g.opening.ExpiresAt) <= at.time())
}

// mayBeLeftOver reports whether one of the tracker's own closes of g may have ended
// in failure by the given instant. CloseInstances does not wait for the next (C5).
func (g *generation) mayBeLeftOver(at instant) bool {
	return keepsTrying(g.close) && g.attempts[0].mayHaveFailed() && g.attempts[0].over <= at
}

// checkLeftover objects to a lease that is forgotten while it may be open (C8).
func (s *succession) checkLeftover(g *generation) *Breach {
	o := s.options
	if o.CloseRetries != noCap || !g.accepted() {
		return nil
	}
	for i, c := range g.closes {
		a, next := s.attemptOf(c), never
		if i+1 < len(g.closes) {
			next = g.closes[i+1].begin.at
		}
		// A call may wait until the bound of its close, and the next close as long for its turn.
		ended := c.begin.at.add(o.Shutdown)
		due := s.final().add(o.Shutdown)
		if keepsTrying(c) {
			due = min(due, ended.add(o.MaxBackoff+o.Shutdown))
		}
		if a.failed() && ended < s.final() && next > due && !g.mayBeOutlived(due) {
			return breach("C8", "is left open at %v, and is not closed again by %v", a.over, due)
		}
	}
	return nil
}

// leftOpen reports whether one of g's closes may have ended with an error that stood.
func (s *succession) leftOpen(g *generation) bool {
	last := g.last()
	if last.mayHaveTimedOut() || !last.succeeded() {
		return true
	}
	// A close may stop waiting for a late successor. Of the tracker's own closes,
	// nothing shows the deadline, at which a call may return.
	return g.close.closing == nil && (last.end.at > g.close.begin.at || !g.adopted()) ||
		slices.ContainsFunc(g.closes, func(c *call) bool { return c.closing != g.close.closing && !keepsTrying(g.close) })
}
