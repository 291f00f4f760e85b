package ephemeraltest

import (
	"reflect"
	"sync"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/internal/core/latch"
)

// Advance moves clk forward by d. It returns when everything that came due on
// the way, or at the very end, has finished or is waiting for a later time.
// With d of zero or less it only waits for the work at hand. One goroutine at a
// time may move a clock.
//
// Inside [synctest.Test], clk is a [*clock.Mock] or follows the time package,
// as nil and [clock.New] do. Outside, it must be a Mock, or Advance panics.
//
// Outside synctest, Advance stops at each timer until every goroutine of the
// process is blocked, so tests that run in parallel slow it down. A Renew,
// Reopen or Close of your own that is blocked may be waiting for real I/O, and
// gets two seconds of real time before it counts as hung.
func Advance(clk clock.Clock, d time.Duration) {
	mock, isMock := clk.(*clock.Mock)
	switch bubble := inBubble(); {
	case isMock && bubble:
		// Add sleeps after each timer, which in a bubble lasts until all else is blocked.
		mock.Add(max(d, 0))
		settleBubble()
	case isMock:
		runMock(mock, d, settleProcess, nil)
	case bubble:
		time.Sleep(d)
		synctest.Wait()
	default:
		panic("ephemeraltest: outside synctest.Test, Advance needs a *clock.Mock")
	}
}

// await lets time pass on clk until done is closed, but at most d, and reports
// whether done was closed. Like Advance, it finishes the work of its last moment.
func await(clk clock.Clock, d time.Duration, done <-chan struct{}) bool {
	mock, isMock := clk.(*clock.Mock)
	switch bubble := inBubble(); {
	case isMock && bubble:
		runMock(mock, d, settleBubble, done)
	case isMock:
		runMock(mock, d, settleProcess, done)
	default:
		elapsed := make(chan struct{})
		timer := clk.AfterFunc(d, func() { close(elapsed) })
		defer timer.Stop()
		select {
		case <-done:
		case <-elapsed:
		}
		if bubble {
			synctest.Wait()
		}
	}
	return latch.Closed(done)
}

// runMock moves mock from timer to timer, for d or until done is closed. One
// long Add would race with the work that each timer starts, and pass over the
// timers which that work sets.
func runMock(mock *clock.Mock, d time.Duration, settle func(), done <-chan struct{}) {
	end := mock.Now().Add(max(d, 0))
	for {
		settle()
		next, due := nextTimer(mock, end)
		if latch.Closed(done) || !due && !mock.Now().Before(end) {
			return
		}
		mock.Set(next)
	}
}

// nextTimer returns the time of the first timer that is due by end, or else end.
//
// A Mock has no method for this, so it reads the private fields. Their module is
// archived, and its last version is the one that we require.
func nextTimer(mock *clock.Mock, end time.Time) (next time.Time, due bool) {
	field := func(name string) reflect.Value {
		f := reflect.ValueOf(mock).Elem().FieldByName(name)
		return reflect.NewAt(f.Type(), f.Addr().UnsafePointer())
	}
	mu := field("mu").Interface().(sync.Locker)
	mu.Lock()
	defer mu.Unlock()
	next = end
	for _, timer := range field("timers").Elem().Seq2() {
		if at := timer.Interface().(interface{ Next() time.Time }).Next(); !at.After(next) {
			next, due = at, true
		}
	}
	// A timer that was set for the past must not turn the clock back for good.
	return later(next, *field("now").Interface().(*time.Time)), due
}

// inBubble reports whether the caller runs inside synctest. If so, it has waited
// until the bubble's other goroutines are blocked.
func inBubble() (inside bool) {
	defer func() { inside = recover() == nil }()
	synctest.Wait() // panics outside
	return true
}

// settleBubble also outlasts the millisecond for which a Mock's Timer, After and
// Sleep pause their caller when another timer is due.
func settleBubble() {
	time.Sleep(10 * time.Millisecond)
	synctest.Wait()
}

func orSystem(clk clock.Clock) clock.Clock {
	if clk == nil {
		return clock.New()
	}
	return clk
}
