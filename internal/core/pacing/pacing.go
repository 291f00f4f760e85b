// Package pacing holds the time limits and waits that renewal and replacement share.
package pacing

import (
	"cmp"
	"math/rand/v2"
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
	if p.Timeout = cmp.Or(p.Timeout, time.Minute); p.Timeout < 0 {
		p.Timeout = alarm.Never
	}
	p.MinInterval = max(cmp.Or(p.MinInterval, 100*time.Millisecond), 0)
	p.Backoff = cmp.Or(max(p.Backoff, 0), time.Second)
	p.MaxBackoff = max(p.Backoff, cmp.Or(max(p.MaxBackoff, 0), 30*time.Second))
	return p
}

// Doubled returns first doubled so many times, but at most MaxBackoff.
func (p *Policy) Doubled(first time.Duration, times int) time.Duration {
	if first > p.MaxBackoff>>times {
		return p.MaxBackoff
	}
	return first << times
}

// RetryWait returns the wait after the given number of failures in a row, with
// so much time left before the lease expires. draw selects the jitter.
func (p *Policy) RetryWait(failures int, left time.Duration, draw uint64) time.Duration {
	wait := p.Doubled(p.Backoff, failures-1)
	wait -= time.Duration(rand.NewPCG(p.Seed, draw).Uint64() % uint64(wait/2+1))
	// Without a floor, halving the time left would spin just before expiry.
	return max(min(wait, left/2), p.MinInterval, time.Millisecond)
}
