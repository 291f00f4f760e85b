package succession

import (
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
)

// A block is the replaceable series of one resource.
type block[T any] struct {
	resource *depends.Resource[T]
	series   []*series[T] // may still hold some that have closed
	open     int          // series that have not

	unreleased uint64 // when the oldest generation that is not yet released was replaced, or 0

	status
	working int // series that are ready, or whose attempt is still in time
}

// A status says what a block's dependents must know of it and of its own inputs.
type status struct {
	changed    uint64 // the epoch of its latest replacement; not inherited from inputs
	busy       bool   // a replacement is expected soon
	struggling bool   // one is wanted, but has been failing
}

// A series is one instance through all its generations.
type series[T any] struct {
	block   *block[T] // nil if the series is never replaced, and only keeps its inputs open
	current *Generation[T]
	id      uint32        // selects the jitter
	open    int           // generations that have not finished closing
	halted  bool          // no further successor is wanted
	needed  time.Duration // the longest that a successful attempt has taken
	running []*Attempt[T] // those that have not returned, however late they are

	// These describe the replacement of the current generation.
	due        bool        // for its own sake, whatever its inputs do
	forced     bool        // the runtime has asked for it
	stale      bool        // an input has been replaced since it was opened
	attempts   uint32      // ever made, for the jitter
	attempted  bool        // an attempt has begun
	awaited    *Attempt[T] // the latest, while it is running and still in time
	startEpoch uint64      // when the latest began
	failures   int         // attempts in a row
	refused    bool        // the last of those failed for good
	notBefore  time.Duration

	earlyDeaths int  // successors in a row that needed replacing soon after they arrived
	diedEarly   bool // the current generation is the last of those
}

// wanted reports whether a successor is being sought.
func (s *series[T]) wanted() bool { return !s.refused && (s.due || s.awaited != nil || s.stale) }

// struggling reports whether there is reason to doubt that a successor will come soon.
func (s *series[T]) struggling() bool { return s.failures > 0 || s.diedEarly }

// draw selects the jitter of a wait. It is inverted to differ from the draws of renewals.
func (s *series[T]) draw() uint64 { return ^(uint64(s.id)<<32 | uint64(s.attempts)) }

// A Generation is one lease of an instance.
type Generation[T any] struct {
	member    *depends.Member[T]
	series    *series[T] // nil once it has closed
	successor bool       // it is not the first of its series
	arrived   time.Duration

	// It read its inputs in the epochs from readFrom to readUntil, and was itself
	// read from the epoch born until just before the epoch replaced.
	readFrom, readUntil uint64
	born, replaced      uint64

	Times
	lifetime time.Duration // how far away the first known expiry was
	capped   bool          // the last renewal gained no useful time
	failures int           // renewals in a row
	lost     bool
	lostAt   alarm.Instant
	cutShort bool // it was lost before its expiry

	onceRefused bool // a successor was refused, even if another has been sought since

	// These are for an old generation.
	wave       uint64        // 0 until its wave is complete
	drainUntil time.Duration // set with wave
	released   bool
	closing    bool
}

// Times says when a lease next renews, when it expires, and when it has asked to
// be replaced. Zero is never, or unknown.
type Times struct{ RenewAt, ExpiresAt, ReplaceAt time.Time }

const (
	// A lease may ask to be replaced this long after its expiry, as a password does
	// that the server rotates at that time. Any later, and its wish is ignored.
	latestReplaceAt = 10 * time.Second
	// Its successor then has this long to arrive before the gap is a fault.
	plannedGap = 15 * time.Second
	// Renewal is given up on when so many retries in a row have failed.
	renewalRetries = 3
)

// Lost reports whether the lease was lost or had expired before the given time.
func (g *Generation[T]) Lost(now alarm.Instant) bool { return g.lost || g.Expired(now) }

// Expired reports whether the lease's known expiry has come.
func (g *Generation[T]) Expired(now alarm.Instant) bool { return g.left(now) <= 0 }

// InPlannedGap reports whether the lease has lasted until its expiry, but asked to be
// replaced only afterwards, and its successor is neither late nor refused.
func (g *Generation[T]) InPlannedGap(now alarm.Instant) bool {
	planned := g.Lost(now) && !g.cutShort && g.scheduled() && !g.ReplaceAt.Before(g.ExpiresAt)
	return planned && g.GapLeft(now) >= 0 && !g.onceRefused
}

// GapLeft returns how long the successor of a lease in a planned gap may yet take.
func (g *Generation[T]) GapLeft(now alarm.Instant) time.Duration {
	return g.ReplaceAt.Add(plannedGap).Sub(g.wall(now))
}

// EndsWith reports whether a successor with the given expiry would gain nothing:
// g is valid, is only being replaced for its age, and ends at the same time.
func (g *Generation[T]) EndsWith(now alarm.Instant, expiresAt time.Time) bool {
	return !g.series.forced && !g.series.stale && g.ReplaceAt.IsZero() && g.ValidUntil(now, expiresAt)
}

// ValidUntil reports whether g is valid, and has the given expiry.
func (g *Generation[T]) ValidUntil(now alarm.Instant, expiresAt time.Time) bool {
	// Servers count in whole seconds, so one expiry may be told in two ways.
	return !g.Lost(now) && !g.ExpiresAt.IsZero() && expiresAt.Sub(g.ExpiresAt).Abs() <= min(time.Second, g.lifetime/10)
}

// scheduled reports whether ReplaceAt decides when the lease is replaced.
func (g *Generation[T]) scheduled() bool {
	return !g.ReplaceAt.IsZero() && (g.ExpiresAt.IsZero() || g.ReplaceAt.Sub(g.ExpiresAt) <= latestReplaceAt)
}

// left returns the time until the lease expires, or alarm.Never.
func (g *Generation[T]) left(now alarm.Instant) time.Duration {
	if g.ExpiresAt.IsZero() {
		return alarm.Never
	}
	return g.ExpiresAt.Sub(g.wall(now))
}

// wall returns the time by which g is judged. Once the lease has been lost to its
// expiry, a clock that is set back neither undoes that nor delays the successor.
func (g *Generation[T]) wall(now alarm.Instant) time.Time {
	if g.lost && !g.cutShort {
		if steady := g.lostAt.Wall.Add(now.Elapsed - g.lostAt.Elapsed); steady.After(now.Wall) {
			return steady
		}
	}
	return now.Wall
}

func (g *Generation[T]) setTimes(now alarm.Instant, t Times) {
	before := g.ExpiresAt
	g.Times = t
	if g.lifetime <= 0 && !t.ExpiresAt.IsZero() {
		g.lifetime = g.left(now)
	}
	g.capped = !before.IsZero() && (!t.ExpiresAt.After(before) || g.left(now) <= g.lifetime/3)
}

// spent reports whether renewal can no longer be relied on to keep the lease.
func (g *Generation[T]) spent() bool {
	if g.lost || g.failures > renewalRetries {
		return true
	}
	return !g.ExpiresAt.IsZero() && (g.capped || g.RenewAt.IsZero() || !g.RenewAt.Before(g.ExpiresAt))
}

// dueAt returns when the lease needs a successor, as things stand, or alarm.Never.
// A spent lease does so with a third of its lifetime left, and early thousandths more.
func (g *Generation[T]) dueAt(now alarm.Instant, early int) time.Duration {
	switch {
	case g.lost && !g.InPlannedGap(now), g.spent() && g.ExpiresAt.IsZero():
		return now.Elapsed
	case g.scheduled():
		return alarm.Add(now.Elapsed, max(g.ReplaceAt.Sub(g.wall(now)), 0))
	case !g.spent():
		return alarm.Never
	case g.Expired(now):
		return now.Elapsed
	}
	return alarm.Add(now.Elapsed, max(g.left(now)-g.lifetime/3-g.lifetime/1000*time.Duration(early), 0))
}

// endingSoon reports whether the lease should be replaced along with one that is
// due, to spare the runtime a second wave shortly after the first.
func (g *Generation[T]) endingSoon(now alarm.Instant) bool {
	if g.ExpiresAt.IsZero() {
		return g.failures > 0
	}
	return !g.scheduled() && g.spent() && g.left(now) <= g.lifetime/2
}
