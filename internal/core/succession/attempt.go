package succession

import (
	"cmp"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
)

// An Attempt is one call to open a successor. What it may have read stays open until
// it is answered. Its success counts, however late, while its lease is current.
type Attempt[T any] struct {
	// Lease is the generation to replace.
	Lease T

	reading[T]
	series             *series[T]
	startedAt, allowed time.Duration
}

// Opened reports that a has succeeded, and returns the successor. same says that
// this and the current generation are one lease at the server.
func (p *Planner[T]) Opened(now alarm.Instant, a *Attempt[T], m *depends.Member[T], t Times, same bool) *Generation[T] {
	s, old, forced := a.series, a.series.current, a.series.forced
	g := &Generation[T]{member: m, series: s, born: p.epoch + 1}
	if same {
		g.born = old.born // what was opened from old needs the lease that g will close
		old.RenewAt = time.Time{}
	}
	p.arrive(now, a, g, t)
	p.epoch++
	old.replaced, s.block.changed, s.block.unreleased = p.epoch, p.epoch, cmp.Or(s.block.unreleased, p.epoch)
	if m.Resource.HasDependents() {
		p.inputChanged = p.epoch
	}
	p.old = append(p.old, old)
	s.current = g
	s.open++
	p.succeed(now, s)
	p.join(now, old, forced)
	return g
}

// Repeated reports that a gave what the runtime has already. So m carries on as the
// current generation, and there is no wave. If it is still due, it is asked for
// again as after a failure.
func (p *Planner[T]) Repeated(now alarm.Instant, a *Attempt[T], m *depends.Member[T], t Times) {
	s, g := a.series, a.series.current
	g.member, g.lost, g.cutShort, g.onceRefused, g.failures = m, false, false, false, 0
	p.arrive(now, a, g, t)
	if g.dueAt(now, p.early) > now.Elapsed {
		p.succeed(now, s)
		return
	}
	p.fail(now, s)
	p.replanBy(0)
}

// arrive ends an attempt that gave the lease g, and the wait for any later one.
func (p *Planner[T]) arrive(now alarm.Instant, a *Attempt[T], g *Generation[T], t Times) {
	s := g.series
	p.Returned(a)
	p.stopWaiting(s)
	p.endReadings(s)
	s.needed = max(s.needed, now.Elapsed-a.startedAt)
	s.forced, s.stale, s.refused = false, false, false
	g.successor, g.arrived, g.readFrom, g.readUntil = true, now.Elapsed, a.from, p.epoch
	g.setTimes(now, t)
	replacedMeanwhile := func(res *depends.Resource[T]) bool {
		b := p.blocks[res]
		return b != nil && b.changed > a.from
	}
	if p.inputChanged > a.from && slices.ContainsFunc(g.member.DependsOn(), replacedMeanwhile) {
		p.replanBy(0) // g is stale already
	}
}

// succeed notes that the current generation needs no successor for now.
func (p *Planner[T]) succeed(now alarm.Instant, s *series[T]) {
	if !s.diedEarly {
		s.earlyDeaths = 0
	}
	s.due, s.attempted, s.diedEarly, s.failures = false, false, false, 0
	s.notBefore = alarm.Add(now.Elapsed, p.cfg.MinInterval)
	p.reconsider(now, s.current)
}

// OpenFailed reports that a has failed before its timeout, and returns the wait until the next attempt.
func (p *Planner[T]) OpenFailed(now alarm.Instant, a *Attempt[T]) time.Duration {
	s := a.series
	p.Returned(a)
	p.fail(now, s)
	p.replanBy(s.notBefore)
	return max(s.notBefore-now.Elapsed, 0)
}

// Refused reports that a, the latest attempt, has failed for good. There is no
// further one unless an input is replaced, or the runtime forces it.
func (p *Planner[T]) Refused(a *Attempt[T]) {
	p.Returned(a)
	a.series.refused, a.series.current.onceRefused = true, true
	p.replanBy(0)
}

// Rejected notes a lease that a gave, and that will not be used. What it was opened
// from stays open until it is reported as Closed. The result is nil if the whole
// series has closed.
func (p *Planner[T]) Rejected(a *Attempt[T], m *depends.Member[T]) *Generation[T] {
	s := a.series
	if s.open == 0 {
		return nil
	}
	rejected := &Generation[T]{member: m, series: s, readFrom: a.from, readUntil: p.epoch}
	s.open++
	p.old = append(p.old, rejected)
	return rejected
}

// fail sets the wait before the next attempt. That is never more than a third of
// the lifetime, so that a short lease is back soon after an outage.
func (p *Planner[T]) fail(now alarm.Instant, s *series[T]) {
	g, left := s.current, alarm.Never
	if !g.Lost(now) {
		left = g.left(now)
	}
	s.failures++
	wait := p.cfg.RetryWait(s.failures, left, s.draw())
	if g.lifetime > 0 {
		wait = min(wait, max(g.lifetime/3, p.cfg.MinInterval, time.Millisecond))
	}
	s.notBefore = alarm.Add(now.Elapsed, wait)
}

// Returned reports that a has ended, in a way that decides nothing.
func (p *Planner[T]) Returned(a *Attempt[T]) {
	s := a.series
	s.running = slices.DeleteFunc(s.running, func(other *Attempt[T]) bool { return other == a })
	if s.awaited == a {
		p.stopWaiting(s)
	} else {
		p.replanBy(0)
	}
}

// stopWaiting gives up the place of the series' attempt, if it has one. Looking at
// all series after every attempt would make a wave quadratic, so that is left
// until another series or the wave could be waiting for it.
func (p *Planner[T]) stopWaiting(s *series[T]) {
	if s.awaited != nil {
		s.awaited = nil
		p.window.Leave()
		s.block.working--
	}
	others := p.window.Running() + len(p.ready)
	last := others == 0 || others == p.inGap || s.block.working == 0 && s.block.resource.HasDependents()
	if last || s.halted || s.struggling() {
		p.replanBy(0)
	}
}

// endReadings takes it that the running attempts of s have read their inputs by now.
// Otherwise one that never returns would keep every later generation of those open.
func (p *Planner[T]) endReadings(s *series[T]) {
	for _, a := range s.running {
		a.until = min(a.until, p.epoch)
	}
}
