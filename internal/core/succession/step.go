package succession

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/pacing"
)

// Work is what a Planner's owner must do after a step.
type Work[T any] struct {
	// Open lists the attempts to make. The owner answers each with Opened,
	// Repeated, OpenFailed, Refused or Returned.
	Open []*Attempt[T]
	// TimedOut lists the attempts to cancel. They still need an answer, but
	// the next attempt does not wait for that.
	TimedOut []Timeout[T]
	// Wave, unless zero, is the number of a wave that is now complete.
	Wave uint64
	// Replaced lists the generations that this wave replaced.
	Replaced []T
	// Close lists old generations to close, as [Planner.Release] does.
	Close []T
}

// A Timeout is an attempt that has taken too long.
type Timeout[T any] struct {
	Lease T
	// Allowed is the time that it had, and Wait the least time until the next attempt.
	Allowed, Wait time.Duration
}

// Deadline returns when Step next has something to do, or alarm.Never.
func (p *Planner[T]) Deadline(now alarm.Instant) time.Duration {
	if len(p.ready) > 0 && !p.window.Full() {
		return now.Elapsed
	}
	if p.replanAt > alarm.Add(now.Elapsed, pacing.LongestTimer) && p.replanAt != alarm.Never {
		p.replanAt = now.Elapsed + pacing.LongestTimer
	}
	return p.replanAt
}

// Step makes the decisions that are due.
func (p *Planner[T]) Step(now alarm.Instant) (work Work[T]) {
	if p.replanAt <= now.Elapsed {
		p.replanAt = alarm.Never
		p.sort()
		p.findDue(now, &work)
		all := p.findReady(now)
		p.completeWave(now, all, &work)
		work.Close = p.drain(now)
	}
	for len(p.ready) > 0 && !p.window.Full() {
		s := p.ready[0]
		p.ready = p.ready[1:]
		work.Open = append(work.Open, p.start(now, s))
	}
	return work
}

// start begins an attempt. Its time counts from here, and not from when it was ready.
func (p *Planner[T]) start(now alarm.Instant, s *series[T]) *Attempt[T] {
	a := &Attempt[T]{
		Lease: s.current.member.Lease, series: s, reading: reading[T]{s.current.member, p.epoch, math.MaxUint64},
		startedAt: now.Elapsed, allowed: p.cfg.CallTime(s.current.left(now), s.needed),
	}
	p.endReadings(s)
	s.awaited, s.running, s.attempted, s.startEpoch = a, append(s.running, a), true, p.epoch
	s.attempts++
	p.window.Enter()
	p.replanBy(alarm.Add(now.Elapsed, a.allowed))
	return a
}

// sort drops what has closed, and puts each block after its inputs.
func (p *Planner[T]) sort() {
	p.order = slices.DeleteFunc(p.order, func(b *block[T]) bool { return b.open == 0 })
	for _, b := range p.order {
		b.series = slices.DeleteFunc(b.series, func(s *series[T]) bool { return s.open == 0 })
	}
	if len(p.order) > 0 {
		p.graph.Sort()
	}
	slices.SortStableFunc(p.order, func(a, b *block[T]) int { return cmp.Compare(a.resource.Depth(), b.resource.Depth()) })
}

// eachSeries yields the series that may yet be replaced, inputs first.
func (p *Planner[T]) eachSeries(yield func(*series[T]) bool) {
	for _, b := range p.order {
		for _, s := range b.series {
			if !s.halted && !yield(s) {
				return
			}
		}
	}
}

// findDue times out attempts, and marks the series whose lease is near its end.
func (p *Planner[T]) findDue(now alarm.Instant, work *Work[T]) {
	fellDue := false
	for s := range p.eachSeries {
		if s.awaited != nil {
			p.timeOut(now, s, work)
		}
		if s.due {
			continue
		}
		if at := s.current.dueAt(now, p.early); at > now.Elapsed {
			p.replanBy(at)
			continue
		}
		p.markDue(now, s)
		// A scheduled replacement often finds nothing new, and then makes no wave to join.
		fellDue = fellDue || !s.current.scheduled()
	}
	if !fellDue {
		return
	}
	for s := range p.eachSeries {
		if !s.due && s.current.endingSoon(now) {
			p.markDue(now, s)
		}
	}
}

func (p *Planner[T]) timeOut(now alarm.Instant, s *series[T], work *Work[T]) {
	a := s.awaited
	if at := alarm.Add(a.startedAt, a.allowed); at > now.Elapsed {
		p.replanBy(at)
		return
	}
	s.awaited = nil
	p.window.Leave()
	p.fail(now, s)
	work.TimedOut = append(work.TimedOut, Timeout[T]{a.Lease, a.allowed, s.notBefore - now.Elapsed})
}

// markDue also holds back the series if its successors keep dying as they arrive.
func (p *Planner[T]) markDue(now alarm.Instant, s *series[T]) {
	s.due = true
	g := s.current
	age := now.Elapsed - g.arrived
	failed := g.Lost(now) && !g.InPlannedGap(now) || g.failures > renewalRetries
	tooShort := g.lifetime > 0 && g.lifetime <= p.cfg.MinInterval || g.scheduled() && age <= p.cfg.MinInterval
	if g.successor && !s.diedEarly && (failed || tooShort) && age < p.cfg.MaxBackoff {
		s.diedEarly = true
		s.earlyDeaths++
		s.notBefore = max(s.notBefore, alarm.Add(g.arrived, p.cfg.RetryWait(s.earlyDeaths, alarm.Never, s.draw())))
	}
}

// findReady lists the series that may start now, and returns the status of all
// those that a wave waits for.
func (p *Planner[T]) findReady(now alarm.Instant) (all status) {
	p.ready, p.inGap = nil, 0
	patient := p.wave != nil && now.Elapsed < p.wave.halfway
	known := map[*depends.Inputs[T]]status{}
	for _, b := range p.order {
		b.busy, b.struggling, b.working = false, false, 0
		for _, s := range b.series {
			if s.halted {
				continue
			}
			working := p.consider(now, s, p.statusOfInputs(s.current.member, known), patient)
			inGap := s.current.InPlannedGap(now) && !s.stale && !s.forced
			if working {
				b.working++
			}
			if working && inGap {
				p.inGap++
			}
			if s.wanted() {
				// Like a failing one, it is waited for only while the old leases have time to spare.
				doubtful := s.struggling() || inGap && (p.wave == nil || !p.wave.onlyGaps)
				all.busy, all.struggling = all.busy || !doubtful, all.struggling || doubtful
			}
		}
	}
	return all
}

// statusOfInputs sums up the blocks that m depends on. known holds the sums so
// far, so that a list which many share is read once.
func (p *Planner[T]) statusOfInputs(m *depends.Member[T], known map[*depends.Inputs[T]]status) (sum status) {
	if sum, ok := known[m.Inputs]; ok && m.FollowsAll() {
		return sum
	}
	for _, res := range m.DependsOn() {
		if b := p.blocks[res]; b != nil && m.Follows(res) {
			sum = status{max(sum.changed, b.changed), sum.busy || b.busy, sum.struggling || b.struggling}
		}
	}
	if m.FollowsAll() {
		known[m.Inputs] = sum
	}
	return sum
}

// consider decides about one series, adds it to its block's status, and reports
// whether it is ready or has an attempt that is in time. While the wave is patient,
// a series that is in no hurry waits for struggling inputs too.
func (p *Planner[T]) consider(now alarm.Instant, s *series[T], inputs status, patient bool) (working bool) {
	b := s.block
	b.busy, b.struggling = b.busy || inputs.busy, b.struggling || inputs.struggling
	if (s.failures > 0 || s.refused) && inputs.changed > s.startEpoch {
		s.notBefore, s.refused = 0, false // the old inputs may be why it failed
	}
	s.stale = inputs.changed > s.current.readFrom
	if !s.wanted() {
		return false
	}
	if s.struggling() {
		b.struggling = true
	} else {
		b.busy = true
	}
	switch {
	case s.awaited != nil:
		return true
	case inputs.busy, inputs.struggling && patient && !s.due:
	case s.notBefore > now.Elapsed:
		p.replanBy(s.notBefore)
	default:
		p.ready = append(p.ready, s)
		return true
	}
	return false
}
