package succession

import (
	"math"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// lostLimit is how long a wave may keep a successor from the runtime when the old
// lease has no expiry to go by, or is lost already.
const lostLimit = 10 * time.Second

// A wave is the replacements that the runtime has not yet been told of. It waits
// for the others that are under way, but the runtime is still using the old
// leases, so it has a limit: the first of their expiries.
type wave[T any] struct {
	replaced       []*Generation[T]
	halfway, limit time.Duration
}

// join adds a generation that has just been replaced to the wave, or begins one.
func (p *Planner[T]) join(now alarm.Instant, old *Generation[T]) {
	if p.wave == nil {
		p.wave = &wave[T]{halfway: alarm.Never, limit: alarm.Never}
		// A success may mean that an outage is over. Left to their backoff, the
		// lines that failed during it would each make a wave of their own.
		for l := range p.eachLine {
			if l.failures > 0 {
				l.notBefore = 0
				p.replanBy(0)
			}
		}
	}
	left := old.left(now)
	if old.Lost(now) || old.ExpiresAt.IsZero() {
		left = lostLimit
	}
	w := p.wave
	w.replaced = append(w.replaced, old)
	w.halfway, w.limit = min(w.halfway, alarm.Add(now.Elapsed, left/2)), min(w.limit, alarm.Add(now.Elapsed, left))
	p.replanBy(w.halfway)
}

// completeWave ends the wave if it has nothing to wait for, or no time to.
func (p *Planner[T]) completeWave(now alarm.Instant, all status, work *Work[T]) {
	switch w := p.wave; {
	case w == nil:
	case now.Elapsed < w.halfway && (all.busy || all.struggling):
		p.replanBy(w.halfway)
	case now.Elapsed < w.limit && all.busy:
		p.replanBy(w.limit)
	default:
		p.wave = nil
		p.waves++
		work.Wave = p.waves
		for _, old := range w.replaced {
			if !old.closing {
				old.wave, old.drainUntil = p.waves, alarm.Add(now.Elapsed, p.cfg.Drain)
				work.Replaced = append(work.Replaced, old.owner)
			}
		}
	}
}

// drain releases the old generations whose time is up, and reports whether any
// may now close.
func (p *Planner[T]) drain(now alarm.Instant) bool {
	p.old = slices.DeleteFunc(p.old, func(g *Generation[T]) bool { return g.line == nil })
	for _, g := range p.old {
		switch {
		case g.wave == 0 || g.released || g.closing:
		case g.drainUntil <= now.Elapsed:
			p.release(g)
		default:
			p.replanBy(g.drainUntil)
		}
	}
	return len(p.closable()) > 0
}

// Release says that the runtime no longer uses the old generations of the given
// wave, nor those of earlier ones.
func (p *Planner[T]) Release(wave uint64) {
	for _, g := range p.old {
		if g.wave != 0 && g.wave <= wave {
			p.release(g)
		}
	}
}

func (p *Planner[T]) release(g *Generation[T]) {
	if !g.released && !g.closing {
		p.held++
	}
	g.released, p.released = true, max(p.released, g.replaced)
}

// Collect returns the old generations that may close, provided that dependents
// among them close first. The owner must close them, and report Closing and Closed.
func (p *Planner[T]) Collect() []T {
	p.graph.sort()
	var owners []T
	for _, g := range p.closable() {
		owners = append(owners, g.owner)
	}
	return owners
}

// Closing reports that a close has taken g. If that is the current generation,
// its line is halted.
func (p *Planner[T]) Closing(g *Generation[T]) {
	g.closing = true
	p.closing++
	if g.released {
		p.held--
	}
	if g.line.current == g {
		p.Halt(g)
	}
}

// Interrupted reports that the close of g has cancelled an attempt to replace it.
// What that attempt may have read then stays open until g is reported as Closed.
func (p *Planner[T]) Interrupted(g *Generation[T]) { g.readUntil = p.epoch }

// Closed reports that g's close has ended. Nothing is reported of g afterwards.
func (p *Planner[T]) Closed(g *Generation[T]) {
	l := g.line
	*g = Generation[T]{closing: true} // lets go of the owner, which holds secrets
	if l.open--; l.open == 0 {
		p.graph.remove(l)
		delete(p.followers, l)
	}
	// Looking at all lines after every close would make a large one quadratic, so
	// that is left to the last, unless something could be waiting for this one.
	p.closing--
	inputGone := l.block != nil && l.block.input && l.block.open == 0
	if p.closing == 0 || inputGone || p.held > 0 && len(l.inputs.list) > 0 {
		p.replanBy(0)
	}
}

// A use says that a line may have read its inputs in a span of epochs.
type use[T any] struct {
	line        *line[T]
	from, until uint64
}

func (g *Generation[T]) use() use[T] { return use[T]{g.line, g.readFrom, g.readUntil} }

// closable lists the released generations that nothing else which is still open
// was opened from, directly or not.
func (p *Planner[T]) closable() []*Generation[T] {
	var uses []use[T]
	var released []*Generation[T]
	byBlock := map[*block[T]][]*Generation[T]{}
	for _, g := range p.old {
		switch {
		case g.line == nil:
		case g.released && !g.closing:
			released, byBlock[g.line.block] = append(released, g), append(byBlock[g.line.block], g)
		default:
			uses = append(uses, g.use())
		}
	}
	if len(released) == 0 {
		return nil
	}
	uses = append(uses, p.currentUses()...)

	// What each list of inputs offers is worked out once, and most uses are too
	// recent for any of it.
	type offer struct {
		generations []*Generation[T]
		lastEpoch   uint64
	}
	offers, needed := map[*inputs[T]]*offer{}, map[*Generation[T]]bool{}
	for i := 0; i < len(uses); i++ {
		u := uses[i]
		o := offers[u.line.inputs]
		if o == nil {
			o = new(offer)
			offers[u.line.inputs] = o
			for _, b := range u.line.inputs.blocks {
				for _, g := range byBlock[b] {
					o.generations, o.lastEpoch = append(o.generations, g), max(o.lastEpoch, g.replaced)
				}
			}
		}
		if u.from >= o.lastEpoch {
			continue
		}
		o.generations = slices.DeleteFunc(o.generations, func(g *Generation[T]) bool {
			if !needed[g] && g.born <= u.until && u.from < g.replaced && u.line.follows(g.line.block) {
				needed[g], uses = true, append(uses, g.use())
			}
			return needed[g]
		})
	}
	return slices.DeleteFunc(released, func(g *Generation[T]) bool { return needed[g] })
}

// currentUses lists the uses by current generations and by attempts in flight.
func (p *Planner[T]) currentUses() (uses []use[T]) {
	for l := range p.followers {
		uses = append(uses, l.current.use())
	}
	for _, b := range p.graph.order {
		for _, l := range b.lines {
			if l.current.line != nil {
				uses = append(uses, l.current.use())
			}
			if l.opening {
				uses = append(uses, use[T]{l, l.startEpoch, math.MaxUint64})
			}
		}
	}
	return uses
}
