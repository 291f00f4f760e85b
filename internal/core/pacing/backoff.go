package pacing

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/benbjohnson/clock"
)

// A Backoff is a wait that doubles with each failure in a row, from First up to Longest.
type Backoff struct{ First, Longest time.Duration }

// Brisk paces every retry that someone is waiting for, such as that of a Close,
// the start of a process or the writing of a file.
var Brisk = Backoff{First: 250 * time.Millisecond, Longest: 2 * time.Second}

// Wait returns the wait after so many failures in a row, counted from 1.
func (b Backoff) Wait(failures int) time.Duration {
	doublings := max(failures-1, 0)
	if b.First > b.Longest>>doublings {
		return b.Longest
	}
	return b.First << doublings
}

// Sleep waits on the real clock for [Backoff.Wait]. It returns false as soon as
// ctx ends, and at once if the wait would outlast the deadline of ctx.
func (b Backoff) Sleep(ctx context.Context, failures int) bool {
	wait := b.Wait(failures)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= wait {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// Seed returns the seed of all jitter: one reading of src or, if that is nil, of
// the clock. So replicas differ, while equal runs on a fake clock are equal.
func Seed(src rand.Source, c clock.Clock) uint64 {
	if src != nil {
		return src.Uint64()
	}
	return uint64(c.Now().UnixNano())
}

// Keyed is a lease that selects its own jitter, so that its waits do not depend on
// the order in which leases were started.
type Keyed interface{ JitterKey() uint32 }

// Jitter returns a duration from 0 to most that depends only on seed and draw,
// and so not on the order in which goroutines ask.
func Jitter(seed, draw uint64, most time.Duration) time.Duration {
	return time.Duration(rand.NewPCG(seed, draw).Uint64() % (uint64(most) + 1))
}
