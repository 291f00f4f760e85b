package sim

import (
	"slices"

	"github.com/tflease/tflease/addrs"
)

// A succession judges a run in which leases are replaced (P1 to P6).
type succession struct {
	*model
	lineages []*lineage
	all      []*generation // those that were never adopted too
	cyclic   bool          // some dependencies form a cycle, so no order is promised
}

// A lineage is one registered instance with all its generations.
type lineage struct {
	first       *lease
	generations []*generation // but for those that had expired on arrival

	closed  window // when a close of the instance began
	stopped window // that, or the cancellation of its context: nothing is replaced afterwards

	inputs    []*lineage // what it depends on directly
	ancestors []*lineage // and however indirectly
}

// A generation is one lease of a lineage.
type generation struct {
	*lease
	*fate
	lineage    *lineage
	prev, next *generation
	tries      []*call // the Reopen calls for its successor
	stillborn  bool    // it had expired on arrival

	arrived instant
	basis   instant // when it began to read its inputs
}

// adopted reports whether g surely became its instance's current generation.
func (g *generation) adopted() bool {
	return g.origin == nil || !g.stillborn && g.arrived < g.lineage.stopped.lo
}

// replaced reports whether a successor surely took g's place.
func (g *generation) replaced() bool { return g.next != nil && g.next.adopted() }

// current returns the generation that is current once the given instant has
// settled, or nil before the registration.
func (ln *lineage) current(at instant) *generation {
	for _, g := range slices.Backward(ln.generations) {
		if g.arrived <= at {
			return g
		}
	}
	return nil
}

func (ln *lineage) optedIn() bool { return len(ln.first.op.Script.Reopen) > 0 }

func (m *model) replacementChecks() []func() *Breach {
	s := &succession{model: m}
	return []func() *Breach{
		m.checkBounds,
		s.findLineages,
		s.eachGeneration(s.findFate),
		s.checkReads,
		m.eachLease(m.checkLife),
		s.eachGeneration(s.checkTries),
		s.eachGeneration(s.checkFirstTry),
		s.eachGeneration(s.checkPunctuality),
		s.checkWaves,
		s.eachGeneration(s.checkRetirement),
		s.eachGeneration(s.checkCloseOrder),
		s.eachGeneration(s.checkErrors),
		s.checkEvents,
	}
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

// findLineages sorts the leases into lineages, and links those by their dependencies.
func (s *succession) findLineages() *Breach {
	byAddr := map[addrs.AbsResourceInstance]*lineage{}
	for _, l := range s.leases {
		s.fates[l] = &fate{}
		g := &generation{lease: l, fate: s.fates[l], arrived: l.register.begin.at, basis: l.register.begin.at}
		s.all = append(s.all, g)
		if l.origin == nil {
			if !l.accepted() && s.firstClosing(l) > l.register.begin.at && !s.closingAt(l.register.begin.at) {
				return breach("R2", "%s is refused for no reason", l.name)
			}
			g.lineage = s.newLineage(g)
			byAddr[l.addr] = g.lineage
			continue
		}
		ln := byAddr[l.addr]
		g.lineage, g.basis, l.cancel = ln, l.origin.begin.at, ln.first.cancel
		if expires := l.opening.ExpiresAt; !expires.IsZero() && wall(expires) <= g.arrived.time() {
			g.stillborn = true
			continue
		}
		g.prev = ln.generations[len(ln.generations)-1]
		g.prev.next, ln.generations = g, append(ln.generations, g)
	}
	for _, ln := range s.lineages {
		g := ln.generations[0]
		for _, c := range ln.first.reopens {
			g.tries = append(g.tries, c)
			if g.next != nil && g.next.origin == c {
				g = g.next
			}
		}
		for _, other := range s.lineages {
			if slices.Contains(ln.first.op.DependsOn, other.first.addr.ConfigResource()) {
				ln.inputs = append(ln.inputs, other)
			}
			if s.dependsOn(ln.first, other.first) {
				ln.ancestors = append(ln.ancestors, other)
			}
		}
		s.cyclic = s.cyclic || slices.Contains(ln.ancestors, ln)
	}
	return nil
}

func (s *succession) newLineage(first *generation) *lineage {
	l := first.lease
	ln := &lineage{first: l, generations: []*generation{first}, closed: window{s.firstClosing(l), never}}
	for _, c := range s.closings {
		if c.matches(l) && l.register.precedes(c.span) {
			ln.closed.hi = min(ln.closed.hi, c.begin.at)
		}
	}
	if !l.accepted() {
		ln.closed = exactly(first.arrived)
	} else if len(l.closes) > 0 && ln.closed.hi == never {
		ln.closed.hi = l.closes[0].begin.at
	}
	ln.stopped = window{min(ln.closed.lo, l.cancel), min(ln.closed.hi, l.cancel)}
	s.lineages = append(s.lineages, ln)
	return ln
}

// findFate checks that g was closed (P6), and notes when.
func (s *succession) findFate(g *generation) *Breach {
	if len(g.closes) == 0 {
		return breach("P6", "is never closed")
	}
	if b := s.countCloses(g.lease); b != nil {
		return b
	}
	g.close = g.closes[0]
	start := g.close.begin.at
	g.turn = exactly(start)
	// Who closes a generation is up to the tracker, and with it the deadline.
	deadline := start.add(s.options.Shutdown)
	if last := g.closes[len(g.closes)-1]; last.cutOff() < last.begin.at.add(s.options.CloseTimeout) {
		deadline = min(deadline, last.cutOff())
	}
	if c := g.close.closing; c != nil && s.deadline(c) >= start {
		deadline = min(deadline, s.deadline(c))
	}
	s.listAttempts(g.lease, deadline)
	if b := s.findTurn(g.lease, g.arrived); b != nil {
		return b
	}
	g.gone = window{max(min(g.turn.lo, g.lineage.closed.lo), g.arrived), start}
	if !g.adopted() {
		g.gone.lo = g.arrived
	}
	return s.checkSequence(g.lease)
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
			if r.value.IsKnown() || slices.ContainsFunc(s.lineages, func(ln *lineage) bool {
				return ln.first.addr == r.addr && ln.first.register.end.seq < r.begin.seq && at < ln.closed.lo
			}) {
				return breach("P3", "%v, although the instance is open", r)
			}
			continue
		}
		g := s.all[i]
		if g.stillborn || at > g.gone.hi || g.replaced() && at > g.next.arrived {
			return breach("P3", "%v, which is not the current generation", r)
		}
		g.reads = append(g.reads, r)
	}
	return nil
}
