// Package alarm keeps one timer on an injected clock for the earliest of its
// owner's deadlines, in a way that also works on clock.Mock: it uses only Now
// and fresh AfterFunc timers of positive duration.
package alarm

import (
	"math"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
)

// Never is the deadline that does not come.
const Never time.Duration = math.MaxInt64

// Add returns t+d, or Never if that overflows. t is not negative.
func Add(t, d time.Duration) time.Duration {
	if d > Never-t {
		return Never
	}
	return t + d
}

// An Instant is one reading of a clock.
type Instant struct {
	// Wall has no monotonic reading, so it compares by the calendar.
	Wall time.Time
	// Elapsed is the running time since the Alarm was made. It never decreases.
	Elapsed time.Duration
}

// An Alarm is guarded by its owner's lock, which every method needs held.
type Alarm struct {
	clock clock.Clock
	lock  sync.Locker
	ring  func()

	epoch   time.Time
	elapsed time.Duration

	timer  *clock.Timer
	at     time.Duration
	serial uint64 // of the current timer, so that one which fires after Stop is ignored
}

// New returns an Alarm that is not set. It calls ring on a goroutine of its
// own, with lock held. ring releases the lock, so it may go on to other work.
func New(c clock.Clock, lock sync.Locker, ring func()) *Alarm {
	return &Alarm{clock: c, lock: lock, ring: ring, epoch: c.Now(), at: Never}
}

// Now reads the clock.
func (a *Alarm) Now() Instant {
	now := a.clock.Now()
	if elapsed := now.Sub(a.epoch); elapsed >= a.elapsed {
		a.elapsed = elapsed
	} else {
		// A clock with no monotonic reading was set back.
		a.epoch = now.Add(-a.elapsed)
	}
	return Instant{now.Round(0), a.elapsed}
}

// Reach records that so much time has elapsed, whatever the clock says.
func (a *Alarm) Reach(elapsed time.Duration) { a.elapsed = max(a.elapsed, elapsed) }

// RingBy makes the alarm ring once, no later than the given elapsed time.
func (a *Alarm) RingBy(at time.Duration) {
	if at >= a.at {
		return
	}
	// If a mock clock moves between our last reading and AfterFunc, the timer
	// rings late. So the clock is read again, and the timer remade if it moved.
	for range 3 {
		a.Stop()
		a.at = at
		serial, before := a.serial, a.elapsed
		if at <= before {
			go a.fire(serial)
			return
		}
		a.timer = a.clock.AfterFunc(at-before, func() { a.fire(serial) })
		if a.Now().Elapsed-before < time.Millisecond {
			return
		}
	}
}

// Stop unsets the alarm.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer, a.at = nil, Never
	a.serial++
}

func (a *Alarm) fire(serial uint64) {
	a.lock.Lock()
	if serial != a.serial {
		a.lock.Unlock()
		return
	}
	a.Reach(a.at)
	a.timer, a.at = nil, Never
	a.ring()
}
