package succession

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/intern"
	"github.com/tflease/tflease/internal/core/pacing"
)

// Config has a Planner's settings. None has a default.
type Config struct {
	pacing.Policy
	// Retries is how many retries of a renewal may fail before it is given up on.
	Retries int
	// Drain is how long old generations outlive a complete wave, unless released.
	Drain time.Duration
	// Limit is how many attempts to open a successor run at once.
	Limit int
}

// A Planner plans the replacements of one tracker. T is the caller's record of a lease.
type Planner[T any] struct {
	cfg      Config
	graph    graph[T]
	epoch    uint64
	released uint64 // the epoch up to which old generations have been released
	lines    uint32 // ever added

	followers map[*line[T]]struct{} // the lines that are never replaced
	// The last list that Follow found no block in, and the graph's version then.
	unrelated   listID
	unrelatedAt uint64

	ready    []*line[T]    // may start as soon as the limit allows
	inFlight int           // attempts that have neither returned nor timed out
	replanAt time.Duration // when all lines are next looked at

	wave  *wave[T] // the one under way, if any
	waves uint64   // how many are complete
	old   []*Generation[T]

	held    int // released generations that no close has taken
	closing int // generations that a close has taken, and that are not yet closed
}

// New returns a Planner with no lines.
func New[T any](cfg Config) *Planner[T] {
	return &Planner[T]{cfg: cfg, replanAt: alarm.Never, followers: map[*line[T]]struct{}{}}
}

// Add starts a line with its first generation. dependsOn must never change.
func (p *Planner[T]) Add(now alarm.Instant, owner T, addr addrs.ConfigResource, dependsOn []addrs.ConfigResource, t Times) *Generation[T] {
	g := p.newLine(owner)
	p.graph.add(g.line, &addr, dependsOn)
	g.setTimes(now, t)
	p.replanBy(g.dueAt(now, p.cfg.Retries))
	if len(dependsOn) > 0 && g.readFrom < p.epoch {
		p.replanBy(0)
	}
	return g
}

// Follow notes a lease that is never replaced, so that the generations that it
// was opened from stay open as long as it does. It returns nil if there are none.
func (p *Planner[T]) Follow(owner T, dependsOn []addrs.ConfigResource) *Generation[T] {
	id := intern.IDOf(dependsOn)
	if id == p.unrelated && p.unrelatedAt == p.graph.version {
		return nil
	}
	if p.graph.lists[id] == nil && !slices.ContainsFunc(dependsOn, func(addr addrs.ConfigResource) bool { return p.graph.blocks[addr] != nil }) {
		p.unrelated, p.unrelatedAt = id, p.graph.version
		return nil
	}
	g := p.newLine(owner)
	g.line.halted = true
	p.graph.add(g.line, nil, dependsOn)
	p.followers[g.line] = struct{}{}
	return g
}

// newLine cannot know when the first generation read its inputs. Opening it took
// time, so it may have read any generation that has not been released.
func (p *Planner[T]) newLine(owner T) *Generation[T] {
	p.lines++
	l := &line[T]{id: p.lines, open: 1}
	l.current = &Generation[T]{owner: owner, line: l, readFrom: p.released, readUntil: p.epoch, born: p.epoch}
	return l.current
}

// Renewed reports a renewal that succeeded.
func (p *Planner[T]) Renewed(now alarm.Instant, g *Generation[T], t Times) {
	g.failures = 0
	g.setTimes(now, t)
	if l := g.line; l.current == g && l.due && !l.attempted && !g.spent(p.cfg.Retries) {
		l.due = false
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
	g.lost = true
	p.reconsider(now, g)
}

func (p *Planner[T]) reconsider(now alarm.Instant, g *Generation[T]) {
	if l := g.line; l.current == g && !l.halted && !l.due {
		p.replanBy(g.dueAt(now, p.cfg.Retries))
	}
}

// Halt ends the replacement of g's line for good. An attempt that is in flight
// needs no further report, but may still be reported as Opened.
func (p *Planner[T]) Halt(g *Generation[T]) {
	if l := g.line; !l.halted {
		l.halted = true
		p.endAttempt(l)
	}
}

// Opened reports that the attempt to replace old has succeeded, and returns the successor.
func (p *Planner[T]) Opened(now alarm.Instant, old *Generation[T], owner T, t Times) *Generation[T] {
	l := old.line
	p.endAttempt(l)
	g := &Generation[T]{
		owner: owner, successor: true, line: l, arrived: now.Elapsed,
		readFrom: l.startEpoch, readUntil: p.epoch, born: p.epoch + 1,
	}
	g.setTimes(now, t)
	if p.epoch > l.startEpoch && slices.ContainsFunc(l.inputs.blocks, func(b *block[T]) bool { return b.changed > l.startEpoch }) {
		p.replanBy(0) // An input was replaced during the attempt, so the successor is already stale.
	}
	p.epoch++
	old.replaced, l.block.changed = p.epoch, p.epoch
	p.old = append(p.old, old)

	if !l.diedEarly {
		l.earlyDeaths = 0
	}
	l.current, l.open = g, l.open+1
	l.due, l.attempted, l.diedEarly, l.failures = false, false, false, 0
	l.notBefore = alarm.Add(now.Elapsed, p.cfg.MinInterval)
	p.join(now, old)
	p.reconsider(now, g)
	return g
}

// OpenFailed reports that the attempt to replace g has failed, and returns the
// wait until the next.
func (p *Planner[T]) OpenFailed(now alarm.Instant, g *Generation[T]) time.Duration {
	l := g.line
	counted := l.timedOut
	p.endAttempt(l)
	if !counted {
		p.fail(now, l)
	}
	p.replanBy(l.notBefore)
	return max(l.notBefore-now.Elapsed, 0)
}

func (p *Planner[T]) fail(now alarm.Instant, l *line[T]) {
	left := alarm.Never
	if !l.current.Lost(now) {
		left = l.current.left(now)
	}
	l.failures++
	l.notBefore = alarm.Add(now.Elapsed, p.cfg.RetryWait(l.failures, left, l.draw()))
}

// draw selects the jitter of a wait. It is inverted to differ from the draws of renewals.
func (l *line[T]) draw() uint64 { return ^(uint64(l.id)<<32 | uint64(l.attempts)) }

// endAttempt gives up the place of the line's attempt, if it has one. Looking at
// all lines after every attempt would make a wave quadratic, so that is left
// until another line or the wave could be waiting for it.
func (p *Planner[T]) endAttempt(l *line[T]) {
	if l.opening && !l.timedOut {
		p.inFlight--
		l.block.working--
	}
	// Until the graph is sorted again, any block may have gained a dependent.
	last := p.inFlight+len(p.ready) == 0 || l.block.working == 0 && (l.block.input || !p.graph.sorted)
	if last || l.timedOut || l.halted || l.struggling() {
		p.replanBy(0)
	}
	l.opening, l.timedOut = false, false
}

func (p *Planner[T]) replanBy(at time.Duration) { p.replanAt = min(p.replanAt, at) }
