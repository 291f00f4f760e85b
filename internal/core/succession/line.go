package succession

import (
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// A line is one instance through all its generations.
type line[T any] struct {
	block   *block[T] // nil if the line is never replaced, and only keeps its inputs open
	inputs  *inputs[T]
	current *Generation[T]
	id      uint32 // selects the jitter
	open    int    // generations that have not finished closing
	halted  bool   // no further successor is wanted

	// These describe the replacement of the current generation.
	due        bool          // for its own sake, whatever its inputs do
	attempts   uint32        // ever made, for the jitter
	attempted  bool          // an attempt has begun
	opening    bool          // an attempt has not returned
	timedOut   bool          // that attempt has been counted as a failure
	startedAt  time.Duration // of the latest attempt
	startEpoch uint64        // likewise
	failures   int           // attempts in a row
	notBefore  time.Duration

	earlyDeaths int  // successors in a row that were lost soon after they arrived
	diedEarly   bool // the current generation is the last of those
}

// A Generation is one lease of an instance.
type Generation[T any] struct {
	owner     T
	line      *line[T] // nil once it has closed
	successor bool     // it is not the line's first
	arrived   time.Duration

	// It read its inputs in the epochs from readFrom to readUntil, and was itself
	// read from the epoch born until just before the epoch replaced.
	readFrom, readUntil uint64
	born, replaced      uint64

	Times
	ttl      time.Duration // how far away the first known expiry was
	capped   bool          // the last renewal did not move the expiry
	failures int           // renewals in a row
	lost     bool

	// These are for an old generation.
	wave       uint64        // 0 until its wave is complete
	drainUntil time.Duration // set with wave
	released   bool
	closing    bool
}

// Times says when a lease next renews and when it expires. Zero is never, or unknown.
type Times struct{ RenewAt, ExpiresAt time.Time }

// Lost reports whether the lease was lost or had expired before the given time.
func (g *Generation[T]) Lost(now alarm.Instant) bool { return g.lost || g.left(now) <= 0 }

// left returns the time until the lease expires, or alarm.Never.
func (g *Generation[T]) left(now alarm.Instant) time.Duration {
	if g.ExpiresAt.IsZero() {
		return alarm.Never
	}
	return g.ExpiresAt.Sub(now.Wall)
}

func (g *Generation[T]) setTimes(now alarm.Instant, t Times) {
	g.capped = !g.ExpiresAt.IsZero() && !t.ExpiresAt.After(g.ExpiresAt)
	g.Times = t
	if g.ttl <= 0 && !t.ExpiresAt.IsZero() {
		g.ttl = g.left(now)
	}
}

// spent reports whether renewal can no longer be relied on to keep the lease.
func (g *Generation[T]) spent(retries int) bool {
	if g.lost || g.failures > retries {
		return true
	}
	return !g.ExpiresAt.IsZero() && (g.capped || g.RenewAt.IsZero() || !g.RenewAt.Before(g.ExpiresAt))
}

// dueAt returns when the lease needs a successor, as things stand, or alarm.Never.
func (g *Generation[T]) dueAt(now alarm.Instant, retries int) time.Duration {
	switch {
	case !g.spent(retries):
		return alarm.Never
	case g.Lost(now) || g.ExpiresAt.IsZero():
		return now.Elapsed
	}
	return alarm.Add(now.Elapsed, max(g.left(now)-g.ttl/3, 0))
}

// endingSoon reports whether the lease should be replaced along with one that is
// due, to spare the runtime a second wave shortly after the first.
func (g *Generation[T]) endingSoon(now alarm.Instant, retries int) bool {
	if g.ExpiresAt.IsZero() {
		return g.failures > 0
	}
	return g.spent(retries) && g.left(now) <= g.ttl/2
}

// struggling reports whether there is reason to doubt that a successor will come soon.
func (l *line[T]) struggling() bool { return l.failures > 0 || l.diedEarly }
