package ephemeraltest

import (
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
)

// Advance moves clk forward by d. It returns when everything that came due on
// the way, or at the very end, has finished or is waiting for a later time.
// With d of zero or less it only waits for the work at hand.
//
// Advance must be called inside [synctest.Test], by one goroutine at a time,
// and panics otherwise. clk is a [*clock.Mock], or else a clock that follows
// the time package, such as nil or [clock.New].
//
// A Mock pauses inside Timer, After and Sleep if another timer is due at that
// moment, and a caller so paused may find that time has moved on. The tracker
// and this package's instances use AfterFunc, which is exact.
func Advance(clk clock.Clock, d time.Duration) {
	// Work that was just started must set its timers before time moves.
	synctest.Wait()
	if mock, ok := clk.(*clock.Mock); ok {
		// Add sleeps for a millisecond after each timer, which in a bubble lasts
		// until all other goroutines are blocked. Others may be in such a sleep,
		// inside the Mock's Timer, so we sleep longer than they can.
		mock.Add(max(d, 0))
		time.Sleep(time.Second)
	} else {
		time.Sleep(d)
	}
	synctest.Wait()
}

func orSystem(clk clock.Clock) clock.Clock {
	if clk == nil {
		return clock.New()
	}
	return clk
}
