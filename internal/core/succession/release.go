package succession

import (
	"cmp"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
)

// releaseAt returns when an old generation is released without the runtime's
// word: at the drain timeout, or when it expires and so is of no use to anyone.
func (g *Generation[T]) releaseAt(now alarm.Instant) time.Duration {
	if g.wave == 0 || g.released || g.closing {
		return alarm.Never
	}
	if !g.spent() {
		return g.drainUntil // if a renewal does not move the expiry, it is reported as Lost
	}
	return min(g.drainUntil, alarm.Add(now.Elapsed, max(g.left(now), 0)))
}

// drain releases the old generations whose time is up, and returns those that may close.
func (p *Planner[T]) drain(now alarm.Instant) []T {
	return p.release(func(g *Generation[T]) bool {
		at := g.releaseAt(now)
		if at > now.Elapsed {
			p.replanBy(at)
		}
		return at <= now.Elapsed
	})
}

// Release says that the runtime no longer uses the old generations of the given
// wave, nor those of earlier ones, apart from those that are kept. It returns the
// old generations that may close, provided that dependents among them close first.
// The owner must report Closing for each before it calls Step or Release again.
func (p *Planner[T]) Release(wave uint64, kept func(T) bool) []T {
	p.sort()
	return p.release(func(g *Generation[T]) bool { return g.wave != 0 && g.wave <= wave && !kept(g.member.Lease) })
}

func (p *Planner[T]) release(chosen func(*Generation[T]) bool) []T {
	p.old = slices.DeleteFunc(p.old, func(g *Generation[T]) bool { return g.series == nil })
	for _, b := range p.order {
		b.unreleased = 0
	}
	for _, g := range p.old {
		switch {
		case g.released || g.closing:
		case chosen(g):
			g.released = true
			p.held++
		default:
			g.series.block.unreleased = cmp.Or(g.series.block.unreleased, g.replaced)
		}
	}
	return p.closable()
}

// Closing reports that a close has taken g. If that is the current generation,
// its series is halted.
func (p *Planner[T]) Closing(g *Generation[T]) {
	if g.closing {
		return
	}
	g.closing = true
	p.closing++
	if g.released {
		p.held--
	}
	if g.series.current == g {
		p.Halt(g)
		p.endReadings(g.series)
	}
}

// Postponed takes back Closing for a released generation whose close did not begin.
func (p *Planner[T]) Postponed(g *Generation[T]) {
	g.closing = false
	p.closing--
	p.held++
	p.replanBy(0)
}

// Closed reports that g's close has ended. Nothing is reported of g afterwards.
func (p *Planner[T]) Closed(g *Generation[T]) {
	s, m := g.series, g.member
	if s.current == g {
		s.running = nil // the close has waited for them for as long as it could
	}
	*g = Generation[T]{closing: true} // lets go of the lease, which holds secrets
	p.closing--
	s.open--
	inputGone := false
	if s.open == 0 {
		inputGone = p.remove(s) && m.Resource.HasDependents()
	}
	// Looking at all series after every close would make a large one quadratic, so
	// that is left to the last, unless something could be waiting for this one.
	if p.closing == 0 || inputGone || p.held > 0 && m.Inputs != nil {
		p.replanBy(0)
	}
}

// remove forgets a series whose generations have all closed, and reports whether
// it was the last of a block.
func (p *Planner[T]) remove(s *series[T]) bool {
	b := s.block
	if b == nil {
		delete(p.followers, s)
		return false
	}
	b.open--
	if b.open == 0 {
		delete(p.blocks, b.resource)
	}
	return b.open == 0
}

// A reading says that a lease may have read its inputs in a span of epochs.
type reading[T any] struct {
	member      *depends.Member[T]
	from, until uint64
}

func (g *Generation[T]) reading() reading[T] { return reading[T]{g.member, g.readFrom, g.readUntil} }

// candidates are the released generations among the resources of one list of inputs.
type candidates[T any] struct {
	generations  []*Generation[T] // those not yet known to be needed
	lastReplaced uint64           // a lease that read its inputs after this epoch needs none
}

// closable lists the released generations that no lease which stays open was
// opened from, directly or not.
func (p *Planner[T]) closable() (leases []T) {
	if p.held == 0 {
		return nil
	}
	var released []*Generation[T]
	readings := p.currentReadings()
	byResource := map[*depends.Resource[T]][]*Generation[T]{}
	for _, g := range p.old {
		if res := g.member.Resource; g.released && !g.closing {
			released, byResource[res] = append(released, g), append(byResource[res], g)
		} else {
			readings = append(readings, g.reading())
		}
	}
	byInputs, needed := map[*depends.Inputs[T]]*candidates[T]{}, map[*Generation[T]]bool{}
	// A generation that is needed stays open, so its own reading joins the list.
	for i := 0; i < len(readings); i++ {
		r := readings[i]
		c := byInputs[r.member.Inputs]
		if c == nil {
			c = candidatesOf(r.member, byResource)
			byInputs[r.member.Inputs] = c
		}
		if r.from >= c.lastReplaced {
			continue
		}
		c.generations = slices.DeleteFunc(c.generations, func(g *Generation[T]) bool {
			if !needed[g] && g.born <= r.until && r.from < g.replaced && r.member.Follows(g.member.Resource) {
				needed[g], readings = true, append(readings, g.reading())
			}
			return needed[g]
		})
	}
	for _, g := range released {
		if !needed[g] {
			leases = append(leases, g.member.Lease)
		}
	}
	return leases
}

func candidatesOf[T any](m *depends.Member[T], released map[*depends.Resource[T]][]*Generation[T]) *candidates[T] {
	c := new(candidates[T])
	for _, res := range m.DependsOn() {
		for _, g := range released[res] {
			c.generations, c.lastReplaced = append(c.generations, g), max(c.lastReplaced, g.replaced)
		}
	}
	return c
}

// currentReadings lists the readings of current generations and of attempts in flight.
func (p *Planner[T]) currentReadings() (readings []reading[T]) {
	for s := range p.followers {
		readings = append(readings, s.current.reading())
	}
	for _, b := range p.order {
		for _, s := range b.series {
			if s.current.series != nil {
				readings = append(readings, s.current.reading())
			}
			for _, a := range s.running {
				readings = append(readings, a.reading)
			}
		}
	}
	return readings
}
