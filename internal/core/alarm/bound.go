package alarm

import (
	"sync"
	"time"

	"github.com/benbjohnson/clock"
)

// looks is how often Bound looks at a clock that stands still before it gives up on it.
const looks = 32

// Bound is c.AfterFunc for a limit that must also hold on a clock that nobody
// moves. It calls f once, when d has passed on c, or when c has stood still for
// d of real time on end. So a test that moves a mock slowly, also inside
// synctest, is not overtaken.
//
// stop releases the timers. It does not wait for f.
func Bound(c clock.Clock, d time.Duration, f func()) (stop func()) {
	b := &bound{clock: c, f: f, limit: d, step: max(d/looks, time.Millisecond), left: d, seen: c.Now()}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer = c.AfterFunc(d, b.fire)
	b.watch = time.AfterFunc(min(b.step, b.left), b.look)
	return func() { b.stop() }
}

type bound struct {
	clock clock.Clock
	f     func()
	limit time.Duration
	step  time.Duration // between two looks

	mu      sync.Mutex
	timer   *clock.Timer
	watch   *time.Timer
	seen    time.Time     // the clock at the last look
	left    time.Duration // for how much longer it may stand still
	stopped bool
}

func (b *bound) look() {
	now := b.clock.Now()
	b.mu.Lock()
	if now.Equal(b.seen) {
		b.left -= b.step
	} else {
		b.seen, b.left = now, b.limit
	}
	over := b.left <= 0
	if !over && !b.stopped {
		b.watch.Reset(min(b.step, b.left))
	}
	b.mu.Unlock()
	if over {
		b.fire()
	}
}

func (b *bound) fire() {
	if b.stop() {
		b.f()
	}
}

// stop reports whether it was the first to be called.
func (b *bound) stop() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped {
		return false
	}
	b.stopped = true
	b.timer.Stop()
	b.watch.Stop()
	return true
}
