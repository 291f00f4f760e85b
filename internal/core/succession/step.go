package succession

import (
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/pacing"
)

// Work is what a Planner's owner must do after a step.
type Work[T any] struct {
	// Open lists the generations to open a successor for. The owner answers
	// each with Opened, OpenFailed or Halt.
	Open []T
	// TimedOut lists the attempts to cancel. They still need an answer.
	TimedOut []Timeout[T]
	// Wave, unless zero, is the number of a wave that is now complete.
	Wave uint64
	// Replaced lists the generations that this wave replaced.
	Replaced []T
	// Collect says that [Planner.Collect] has old generations to close.
	Collect bool
}

// A Timeout is an attempt to open a successor that has taken too long.
type Timeout[T any] struct {
	Owner T
	// Wait is the least time until the next attempt.
	Wait time.Duration
}

// Deadline returns when Step next has something to do, or alarm.Never.
func (p *Planner[T]) Deadline(now alarm.Instant) time.Duration {
	if len(p.ready) > 0 && p.inFlight < p.cfg.Limit {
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
		p.graph.sort()
		p.findDue(now, &work)
		all := p.findReady(now)
		p.completeWave(now, all, &work)
		work.Collect = p.drain(now)
	}
	for len(p.ready) > 0 && p.inFlight < p.cfg.Limit {
		l := p.ready[0]
		p.ready = p.ready[1:]
		l.opening, l.attempted, l.startedAt, l.startEpoch = true, true, now.Elapsed, p.epoch
		l.attempts++
		p.inFlight++
		p.replanBy(alarm.Add(now.Elapsed, p.cfg.Timeout))
		work.Open = append(work.Open, l.current.owner)
	}
	return work
}

// eachLine yields the lines that may yet be replaced, inputs first.
func (p *Planner[T]) eachLine(yield func(*line[T]) bool) {
	for _, b := range p.graph.order {
		for _, l := range b.lines {
			if !l.halted && !yield(l) {
				return
			}
		}
	}
}

// findDue times out attempts, and marks the lines whose lease is near its end.
func (p *Planner[T]) findDue(now alarm.Instant, work *Work[T]) {
	fellDue := false
	for l := range p.eachLine {
		if l.opening && !l.timedOut {
			p.timeOut(now, l, work)
		}
		if l.due {
			continue
		}
		if at := l.current.dueAt(now, p.cfg.Retries); at > now.Elapsed {
			p.replanBy(at)
			continue
		}
		p.markDue(now, l)
		fellDue = true
	}
	if !fellDue {
		return
	}
	for l := range p.eachLine {
		if !l.due && l.current.endingSoon(now, p.cfg.Retries) {
			p.markDue(now, l)
		}
	}
}

func (p *Planner[T]) timeOut(now alarm.Instant, l *line[T], work *Work[T]) {
	if at := alarm.Add(l.startedAt, p.cfg.Timeout); at > now.Elapsed {
		p.replanBy(at)
		return
	}
	l.timedOut = true
	p.inFlight--
	p.fail(now, l)
	work.TimedOut = append(work.TimedOut, Timeout[T]{l.current.owner, l.notBefore - now.Elapsed})
}

// markDue also holds back the line if its successors keep dying as they arrive.
func (p *Planner[T]) markDue(now alarm.Instant, l *line[T]) {
	l.due = true
	g := l.current
	// The last term is a lease too short to outlive the least interval.
	dying := g.Lost(now) || g.failures > p.cfg.Retries || g.ttl > 0 && g.ttl <= p.cfg.MinInterval
	if g.successor && !l.diedEarly && dying && now.Elapsed-g.arrived < p.cfg.MaxBackoff {
		l.diedEarly = true
		l.earlyDeaths++
		l.notBefore = max(l.notBefore, alarm.Add(g.arrived, p.cfg.RetryWait(l.earlyDeaths, alarm.Never, l.draw())))
	}
}

// findReady lists the lines that may start now, and returns the status of all
// blocks together.
func (p *Planner[T]) findReady(now alarm.Instant) (all status) {
	p.ready = nil
	p.graph.pass++
	patient := p.wave != nil && now.Elapsed < p.wave.halfway
	for _, b := range p.graph.order {
		b.busy, b.struggling, b.working = false, false, 0
		for _, l := range b.lines {
			if !l.halted {
				p.consider(now, l, patient)
			}
		}
		all.busy, all.struggling = all.busy || b.busy, all.struggling || b.struggling
	}
	return all
}

// consider decides about one line, and adds it to its block's status. While the
// wave is patient, a line that is in no hurry waits for struggling inputs too.
func (p *Planner[T]) consider(now alarm.Instant, l *line[T], patient bool) {
	b, inputs := l.block, p.graph.statusOfInputs(l)
	b.busy, b.struggling = b.busy || inputs.busy, b.struggling || inputs.struggling
	if !l.due && !l.opening && inputs.changed <= l.current.readFrom {
		return
	}
	if l.struggling() {
		b.struggling = true
	} else {
		b.busy = true
	}
	if l.failures > 0 && inputs.changed > l.startEpoch {
		l.notBefore = 0 // the old inputs may be why it failed
	}
	switch {
	case l.opening:
		if !l.timedOut {
			b.working++
		}
	case inputs.busy, inputs.struggling && patient && !l.due:
	case l.notBefore > now.Elapsed:
		p.replanBy(l.notBefore)
	default:
		b.working++
		p.ready = append(p.ready, l)
	}
}
