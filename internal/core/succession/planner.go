package succession

import (
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/pacing"
)

// Config has a Planner's settings. None has a default.
type Config struct {
	pacing.Policy
	// Drain is how long old generations outlive a complete wave, unless released.
	Drain time.Duration
	// Limit is how many attempts run at once.
	Limit int
}

// A Planner plans the replacements of one tracker. T is the caller's record of a
// lease, which must stay in the graph until it is reported as Closed.
type Planner[T any] struct {
	cfg   Config
	early int // by how many thousandths of its lifetime a lease is replaced early
	graph *depends.Graph[T]

	blocks    map[*depends.Resource[T]]*block[T]
	order     []*block[T]             // inputs first, as of the last step
	followers map[*series[T]]struct{} // the series that are never replaced
	unrelated *depends.Inputs[T]      // the last list in which Follow found no block

	epoch        uint64
	inputChanged uint64 // the latest epoch at which a block with dependents was replaced

	ready    []*series[T]  // may start as soon as the window allows
	window   pacing.Window // of attempts that have neither returned nor timed out
	inGap    int           // how many of both were in a planned gap, when last looked at
	replanAt time.Duration // when all series are next looked at

	wave  *wave[T]         // the one under way, if any
	waves uint64           // how many are complete
	old   []*Generation[T] // oldest first

	held    int // released generations that no close has taken
	closing int // generations that a close has taken, and that are not yet closed
}

// New returns a Planner with no series.
func New[T any](cfg Config, graph *depends.Graph[T]) *Planner[T] {
	return &Planner[T]{
		cfg: cfg, graph: graph, window: pacing.Window{Width: cfg.Limit}, replanAt: alarm.Never,
		// One draw for all leases: replicas restart apart, and one run's leases together.
		early:  int(cfg.Seed % 101),
		blocks: map[*depends.Resource[T]]*block[T]{}, followers: map[*series[T]]struct{}{},
	}
}

// Add starts a series with its first generation. key selects the jitter of its waits.
func (p *Planner[T]) Add(now alarm.Instant, m *depends.Member[T], key uint32, t Times) *Generation[T] {
	b := p.blocks[m.Resource]
	if b == nil {
		b = &block[T]{resource: m.Resource}
		p.blocks[m.Resource], p.order, p.unrelated = b, append(p.order, b), nil
	}
	g := p.newSeries(m)
	g.series.block, g.series.id = b, key
	b.series = append(b.series, g.series)
	b.open++
	g.setTimes(now, t)
	p.reconsider(now, g)
	if m.Inputs != nil && g.readFrom < p.epoch {
		p.replanBy(0)
	}
	return g
}

// Follow notes a lease that is never replaced, so that the generations that it
// was opened from stay open as long as it does. It returns nil if there are none.
func (p *Planner[T]) Follow(m *depends.Member[T]) *Generation[T] {
	if len(p.blocks) == 0 || m.Inputs == p.unrelated {
		return nil
	}
	if !slices.ContainsFunc(m.DependsOn(), func(res *depends.Resource[T]) bool { return p.blocks[res] != nil }) {
		p.unrelated = m.Inputs
		return nil
	}
	g := p.newSeries(m)
	g.series.halted = true
	p.followers[g.series] = struct{}{}
	return g
}

// newSeries cannot know when the first generation read its inputs. Opening it took
// time, so it may have read any generation of theirs that has not been released.
func (p *Planner[T]) newSeries(m *depends.Member[T]) *Generation[T] {
	s := &series[T]{open: 1}
	s.current = &Generation[T]{member: m, series: s, readFrom: p.epoch, readUntil: p.epoch, born: p.epoch}
	if len(p.old) == 0 {
		return s.current
	}
	for _, res := range m.DependsOn() {
		if b := p.blocks[res]; b != nil && b.unreleased != 0 {
			s.current.readFrom = min(s.current.readFrom, b.unreleased-1)
		}
	}
	return s.current
}

// Renewed reports a renewal that succeeded.
func (p *Planner[T]) Renewed(now alarm.Instant, g *Generation[T], renewAt, expiresAt time.Time) {
	g.failures = 0
	g.setTimes(now, Times{renewAt, expiresAt, g.ReplaceAt})
	if s := g.series; s.current == g && s.due && !s.attempted && !s.forced && !g.spent() {
		s.due = false
		p.replanBy(now.Elapsed)
	}
	p.reconsider(now, g)
}

// RenewalFailed reports a renewal that failed, and will be tried again.
func (p *Planner[T]) RenewalFailed(now alarm.Instant, g *Generation[T]) {
	g.failures++
	p.reconsider(now, g)
}

// Lost reports that a lease is no longer live.
func (p *Planner[T]) Lost(now alarm.Instant, g *Generation[T]) {
	g.lost, g.lostAt, g.cutShort = true, now, !g.Expired(now)
	p.reconsider(now, g)
}

// reconsider makes sure that a step comes when g's own times call for one.
func (p *Planner[T]) reconsider(now alarm.Instant, g *Generation[T]) {
	if s := g.series; s.current != g {
		p.replanBy(g.releaseAt(now))
	} else if !s.halted && !s.due {
		p.replanBy(g.dueAt(now, p.early))
	}
}

// Force makes the current generation g due now, whatever has failed before.
func (p *Planner[T]) Force(g *Generation[T]) {
	s := g.series
	s.due, s.forced, s.refused, s.notBefore = true, true, false, 0
	p.replanBy(0)
}

// Halt ends the replacement of g's series for good. An attempt that is in flight
// no longer times out, and may still be reported as Opened.
func (p *Planner[T]) Halt(g *Generation[T]) {
	if s := g.series; !s.halted {
		s.halted = true
		p.stopWaiting(s)
	}
}

func (p *Planner[T]) replanBy(at time.Duration) { p.replanAt = min(p.replanAt, at) }
