package sim

import (
	"fmt"
	"math"
	"time"
)

// An instant is a time since the start of a run, by the timers' clock, and a
// round within that time. A new round begins whenever the run has settled, so
// things of different instants have a certain order and those of one instant
// may have raced. Timers fire in round zero.
type instant int64

const (
	rounds         = 1024
	never  instant = math.MaxInt64
)

func instantAt(d time.Duration) instant { return instant(d) * rounds }

func (i instant) time() time.Duration { return time.Duration(i / rounds) }

// add returns when a wait of d that starts at i ends.
func (i instant) add(d time.Duration) instant {
	if i == never || d == 0 {
		return i
	}
	if i.time()+d > never.time() {
		return never
	}
	return instantAt(i.time() + d)
}

func (i instant) String() string {
	if i == never {
		return "never"
	}
	return fmt.Sprintf("%v#%d", i.time(), i%rounds)
}

// A window holds the instants, both ends included, at which the contract lets
// something happen.
type window struct{ lo, hi instant }

var noWindow = exactly(never)

func exactly(i instant) window { return window{i, i} }

func (w window) String() string {
	if w.lo == w.hi {
		return w.lo.String()
	}
	return w.lo.String() + " to " + w.hi.String()
}

// A stamp is an instant, with a number that orders all the stamps of a run.
type stamp struct {
	at  instant
	seq int
}

var notYet = stamp{never, math.MaxInt}

// A span is one call, from entry to return.
type span struct{ begin, end stamp }

// precedes reports whether the tracker's method s surely took effect before t.
// One takes effect in the instant of its start, however long it then waits.
func (s span) precedes(t span) bool { return s.begin.at < t.begin.at || s.end.seq < t.begin.seq }
