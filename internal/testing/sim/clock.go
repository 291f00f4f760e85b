package sim

import (
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/benbjohnson/clock"
)

// epoch is the wall time at which every run starts. It is derived from
// time.Now, outside any bubble, so as to have a monotonic reading.
var epoch = func() time.Time {
	now := time.Now()
	return now.Add(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Sub(now))
}()

// monotonicOffset locates the monotonic reading within a time.Time.
var monotonicOffset = func() uintptr {
	field, _ := reflect.TypeFor[time.Time]().FieldByName("ext")
	return field.Offset
}()

// A laptopClock has a wall time that can jump while its timers and its
// monotonic reading stand still, as on a machine that sleeps.
type laptopClock struct {
	clock.Clock
	start  time.Time     // on the inner clock
	jumped *atomic.Int64 // the sum of the jumps
}

func (c laptopClock) elapsed() time.Duration { return c.Clock.Now().Sub(c.start) }

// Now returns a time whose two readings disagree by the jumps. The time
// package offers no way to make one, and without it, code that compares
// RenewAt by the monotonic reading would pass. TestLaptopClock guards the trick.
func (c laptopClock) Now() time.Time {
	jumped := c.jumped.Load()
	now := epoch.Add(c.elapsed() + time.Duration(jumped))
	*(*int64)(unsafe.Add(unsafe.Pointer(&now), monotonicOffset)) -= jumped
	return now
}

func (c laptopClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c laptopClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// wall returns how far t is from the epoch, by the wall clock.
func wall(t time.Time) time.Duration { return t.Round(0).Sub(epoch) }

// A watchedClock remembers its timers, to find those left running.
type watchedClock struct {
	clock.Clock
	mu     sync.Mutex
	timers []*clock.Timer
}

func (c *watchedClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	return c.watch(c.Clock.AfterFunc(d, f))
}

func (c *watchedClock) Timer(d time.Duration) *clock.Timer { return c.watch(c.Clock.Timer(d)) }

func (c *watchedClock) After(d time.Duration) <-chan time.Time { return c.Timer(d).C }

func (c *watchedClock) watch(t *clock.Timer) *clock.Timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timers = append(c.timers, t)
	return t
}

// stopAll stops every timer, and returns how many were still running.
func (c *watchedClock) stopAll() (running int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.timers {
		if t.Stop() {
			running++
		}
	}
	return running
}
