// Package pacing decides how often calls are made, how long each may take, and
// how many run at once. Every retry in this module waits by its [Backoff].
package pacing

import (
	"cmp"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// LongestTimer bounds the wait for a wall-clock time, because timers stand still
// while the machine sleeps.
const LongestTimer = 50 * time.Second

// A Policy paces the calls for one lease. Its fields mean what those of the
// same names in renewal.Config do.
type Policy struct {
	Timeout, MinInterval time.Duration
	Backoff, MaxBackoff  time.Duration
	Seed                 uint64
}

// WithDefaults returns p with a usable value in place of each that is zero or negative.
func (p Policy) WithDefaults() Policy {
	p.Timeout = cmp.Or(p.Timeout, time.Minute)
	if p.Timeout < 0 {
		p.Timeout = alarm.Never
	}
	p.MinInterval = max(cmp.Or(p.MinInterval, 100*time.Millisecond), 0)
	p.Backoff = cmp.Or(max(p.Backoff, 0), time.Second)
	p.MaxBackoff = max(p.Backoff, cmp.Or(max(p.MaxBackoff, 0), 30*time.Second))
	return p
}

// RetryWait returns the wait after the given number of failures in a row, with
// so much time left before the lease expires. draw selects the jitter.
func (p *Policy) RetryWait(failures int, left time.Duration, draw uint64) time.Duration {
	wait := Backoff{p.Backoff, p.MaxBackoff}.Wait(failures)
	wait -= Jitter(p.Seed, draw, wait/2)
	// Without a floor, halving the time left would spin just before expiry.
	return max(min(wait, left/2), p.MinInterval, time.Millisecond)
}

// shortestCall is the least time that a call gets, however little the lease has
// left. Cutting it shorter would only cancel healthy calls on a busy machine.
const shortestCall = time.Second

// CallTime returns how long a Renew or Reopen that starts now may take. That is
// half the time that the lease has left, so that a call that hangs leaves time
// for another, but at least a quarter more than its slowest success needed. A
// lease with no time left, or with no expiry (alarm.Never), gets the whole
// Timeout, which also caps the rest.
func (p *Policy) CallTime(left, needed time.Duration) time.Duration {
	if left <= 0 || left == alarm.Never {
		return p.Timeout
	}
	return min(max(left/2, alarm.Add(needed, needed/4), shortestCall), p.Timeout)
}

// Earliest returns the earlier of two times, and takes a zero time for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
