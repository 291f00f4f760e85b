package ephemeral

import (
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/internal/core/alarm"
)

// A gap is the time from a lease's expiry to a replacement that ReplaceAt has
// planned for afterwards. The loss is no news unless the successor is late or refused,
// so the observer does not hear of it yet. The tracker's lock guards all of this.
type gap struct {
	loss Event
	late *clock.Timer // stands still while the machine sleeps, so the wall clock is asked too
}

func (r *Resources) beginGap(now alarm.Instant, l *lease, loss Event) {
	if l.closing != nil {
		l.gen.closedInGap = true
		return
	}
	wait := l.gen.plan.GapLeft(now) + time.Nanosecond // its last instant is still in time
	l.gen.gap = &gap{loss, r.clock.AfterFunc(wait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.endGap(l, true)
	})}
}

// closeGap ends the gap of a lease that a close has claimed. No successor is sought
// from now on, so the wait for its turn to close cannot make one late.
func (r *Resources) closeGap(l *lease) {
	if g := l.gen; g.gap != nil {
		g.closedInGap = g.plan.InPlannedGap(r.alarm.Now())
		r.endGap(l, !g.closedInGap)
	}
}

// endGap ends l's gap, if it is in one. The observer hears of the loss if that is a fault.
func (r *Resources) endGap(l *lease, isFault bool) {
	g := l.gen
	if g.gap == nil {
		return
	}
	g.gap.late.Stop()
	if isFault {
		r.events.post(l, g.gap.loss)
	}
	g.gap = nil
}
