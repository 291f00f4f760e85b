package sim

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/renewal"
)

// A succession judges a run in which leases are replaced (P1 to P6).
type succession struct {
	*model
	series   []*series
	all      []*generation     // those that were never adopted too
	timeouts map[*call]instant // of the Reopen calls
	cyclic   bool              // some dependencies form a cycle, so no order is promised
}

// A series is one registered instance with all its generations.
type series struct {
	first       *lease
	generations []*generation // but for the stillborn

	closed  window // when a close claimed the instance
	stopped window // that, or the cancellation of its context: nothing is replaced afterwards

	inputs    []*series // what it depends on directly
	ancestors []*series // and however indirectly
}

// A generation is one lease of a series.
type generation struct {
	*lease
	*fate
	series     *series
	prev, next *generation
	tries      []*call // the Reopen calls for its successor
	stillborn  bool    // it was turned down on arrival

	arrived instant
	basis   instant // when it began to read its inputs
}

// adopted reports whether g surely became its instance's current generation.
func (g *generation) adopted() bool {
	return g.origin == nil || !g.stillborn && g.arrived < g.series.stopped.lo
}

// replaced reports whether a successor surely took g's place.
func (g *generation) replaced() bool { return g.next != nil && g.next.adopted() }

// current returns the generation that is current once the given instant has
// settled, or nil before the registration.
func (sr *series) current(at instant) *generation {
	for _, g := range slices.Backward(sr.generations) {
		if g.arrived <= at {
			return g
		}
	}
	return nil
}

func (sr *series) optedIn() bool { return len(sr.first.op.Script.Reopen) > 0 }

func (m *model) replacementChecks() []func() *Breach {
	s := &succession{model: m, timeouts: map[*call]instant{}}
	if slices.ContainsFunc(m.leases, m.arrivesOutOfTurn) {
		return []func() *Breach{m.checkBounds, m.eachLease(m.countCloses)}
	}
	return []func() *Breach{
		m.checkBounds,
		s.findSeries,
		s.eachGeneration(s.findFate),
		s.checkReads,
		m.eachLease(m.checkLife),
		s.eachGeneration(s.findTimeouts),
		s.eachGeneration(s.checkTries),
		s.eachGeneration(s.checkFirstTry),
		s.eachGeneration(s.checkPunctuality),
		s.checkWaves,
		s.eachGeneration(s.checkRetirement),
		s.eachGeneration(s.checkCloseOrder),
		s.eachGeneration(s.checkLeftover),
		s.eachGeneration(s.checkErrors),
		s.checkCounts,
		s.checkEvents,
	}
}

// arrivesOutOfTurn reports whether l came from a Reopen that may have returned after the
// next had begun. The model assumes that successors arrive in the order of their calls,
// so such a run is only held to the bounds and to closing every lease.
func (m *model) arrivesOutOfTurn(l *lease) bool {
	c := l.origin
	return c != nil && c.begin.at < c.end.at && slices.ContainsFunc(m.leases, func(first *lease) bool {
		i := slices.Index(first.reopens, c)
		return i >= 0 && i+1 < len(first.reopens) && first.reopens[i+1].begin.at <= c.end.at
	})
}

func (s *succession) eachGeneration(check func(*generation) *Breach) func() *Breach {
	return func() *Breach {
		for _, g := range s.all {
			if b := check(g); b != nil {
				b.Text = g.name + ": " + b.Text
				return b
			}
		}
		return nil
	}
}

// findSeries sorts the leases into series, and links those by their dependencies.
func (s *succession) findSeries() *Breach {
	byAddr := map[addrs.AbsResourceInstance]*series{}
	for _, l := range s.leases {
		s.fates[l] = &fate{}
		g := &generation{lease: l, fate: s.fates[l], arrived: l.register.begin.at, basis: l.register.begin.at}
		s.all = append(s.all, g)
		if l.origin == nil {
			if !l.accepted() && s.asked(l).lo > l.register.begin.at && !s.closingAt(l.register.begin.at) {
				return breach("R2", "%s is refused for no reason", l.name)
			}
			g.series = s.newSeries(g)
			byAddr[l.addr] = g.series
			continue
		}
		sr := byAddr[l.addr]
		g.series, g.basis, l.cancel = sr, l.origin.begin.at, sr.first.cancel
		prev := sr.generations[len(sr.generations)-1]
		g.stillborn = turnedDown(l, prev.lease)
		if g.stillborn {
			continue
		}
		g.prev = prev
		g.prev.next, sr.generations = g, append(sr.generations, g)
	}
	for _, sr := range s.series {
		g := sr.generations[0]
		for _, c := range sr.first.reopens {
			g.tries = append(g.tries, c)
			if g.next != nil && g.next.origin == c {
				g = g.next
			}
		}
		for _, other := range s.series {
			if sr.first.names(other.first) {
				sr.inputs = append(sr.inputs, other)
			}
			if s.dependsOn(sr.first, other.first) {
				sr.ancestors = append(sr.ancestors, other)
			}
		}
		s.cyclic = s.cyclic || slices.Contains(sr.ancestors, sr)
	}
	return nil
}

// turnedDown reports whether a successor had expired on arrival, or was closed at
// once because it would end together with the lease in use (P4).
func turnedDown(l, inUse *lease) bool {
	expires, arrived := l.opening.ExpiresAt, l.register.begin.at
	if expires.IsZero() || wall(expires) <= arrived.time() {
		return !expires.IsZero()
	}
	near := func(req renewal.Request) bool { return req.ExpiresAt.Sub(expires).Abs() <= time.Second }
	return len(l.closes) > 0 && l.closes[0].begin.at == arrived && l.closes[0].closing == nil &&
		(near(inUse.opening) || slices.ContainsFunc(inUse.renews, func(c *call) bool { return near(c.next) }))
}

func (s *succession) newSeries(first *generation) *series {
	l := first.lease
	sr := &series{first: l, generations: []*generation{first}, closed: exactly(first.arrived)}
	if l.accepted() {
		sr.closed = s.claimed(l)
	}
	sr.stopped = window{min(sr.closed.lo, l.cancel), min(sr.closed.hi, l.cancel)}
	s.series = append(s.series, sr)
	return sr
}

// findFate checks that g was closed (P6), and notes when.
func (s *succession) findFate(g *generation) *Breach {
	if len(g.closes) == 0 {
		return breach("P6", "is never closed")
	}
	if b := s.countCloses(g.lease); b != nil {
		return b
	}
	g.effort = s.newEffort(g)
	if b := s.findTurn(g.lease, g.arrived); b != nil {
		return b
	}
	g.shown = g.turn
	for i, c := range g.closes[1:] {
		before, wait := s.attemptOf(g.closes[i]), min(firstCloseBackoff, s.options.Backoff)
		if c.closing != nil && c.closing != before.closing {
			wait = 0 // another caller has taken over
		}
		if !before.mayHaveFailed() || c.begin.at < before.over.add(wait) {
			return breach("C4", "is closed again at %v, after a call that %s at %v", c.begin.at, before.result(), before.end.at)
		}
	}
	return nil
}

// checkReads judges that each read gave the current generation, with no gap (P3).
func (s *succession) checkReads() *Breach {
	for _, r := range s.reads {
		at := r.begin.at
		i := slices.IndexFunc(s.all, func(g *generation) bool { return g.addr == r.addr && g.value.RawEquals(r.value) })
		if r.end.at != at {
			return breach("R4", "%v, only at %v", r, r.end.at)
		}
		if i < 0 {
			if r.value.IsKnown() || slices.ContainsFunc(s.series, func(sr *series) bool {
				return sr.first.addr == r.addr && sr.first.register.end.seq < r.begin.seq && at < sr.closed.lo
			}) {
				return breach("P3", "%v, although the instance is open", r)
			}
			continue
		}
		g := s.all[i]
		if g.stillborn || at > g.shown.hi || g.replaced() && at > g.next.arrived {
			return breach("P3", "%v, which is not the current generation", r)
		}
		g.reads = append(g.reads, r)
	}
	return nil
}
