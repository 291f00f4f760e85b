package ephemeral

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
)

// The backlog grows with the instances, so that a healthy observer misses
// nothing when all of them renew or close together.
const (
	baseBacklog        = 16384
	backlogPerInstance = 4
)

const (
	// Calls that are abandoned at Close's bound make events only then, and the
	// program may exit next. So Close always gives the observer this long.
	leastCatchUp = 100 * time.Millisecond
	// What the observer has not heard when Close returns is delivered for this long more.
	lateDelivery = time.Second
)

// A feed carries events to the observer, on a goroutine that exists only while
// there are any. Posting never blocks. A nil feed does nothing.
type feed struct {
	observer Observer
	clock    clock.Clock
	ctx      context.Context // has the feed itself as a key

	mu      sync.Mutex
	backlog []posted
	limit   int
	idle    chan struct{} // nil, or closed when the running goroutine ends
	since   time.Time     // when the observer was last called
	until   time.Time     // set once Close has stopped waiting
}

// posted is an Event that has yet to be given its address and descriptions.
type posted struct {
	Event
	lease *lease // nil for EventDropped
}

func newFeed(observer Observer, c clock.Clock) *feed {
	f := &feed{observer: observer, clock: c, limit: baseBacklog}
	f.ctx = context.WithValue(context.Background(), f, true)
	return f
}

func (f *feed) registered(l *lease, reg *ResourceInstanceRegistration, instances int) {
	if f == nil {
		return
	}
	f.mu.Lock()
	f.limit = max(f.limit, baseBacklog+backlogPerInstance*instances)
	f.mu.Unlock()
	f.post(l, Event{Kind: EventRegistered, Time: f.clock.Now(), RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt})
}

func (f *feed) post(l *lease, e Event) {
	if f == nil {
		return
	}
	p := posted{e, l}
	p.Generation, p.Old = l.generationNumber(), l.old()
	if p.Old && p.Kind == EventLost {
		p.Diagnostics = slices.DeleteFunc(p.Diagnostics, isExpiry) // expected of an old generation
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.backlog) >= f.limit {
		f.drop(1, p.Time)
		return
	}
	f.backlog = append(f.backlog, p)
	if f.idle == nil {
		f.idle, f.since = make(chan struct{}), p.Time
		go f.deliver()
	}
}

// drop counts missed events at the end of the backlog.
func (f *feed) drop(n int, now time.Time) {
	if len(f.backlog) == 0 || f.backlog[len(f.backlog)-1].Kind != EventDropped {
		f.backlog = append(f.backlog, posted{Event: Event{Kind: EventDropped, Time: now}})
	}
	f.backlog[len(f.backlog)-1].Dropped += n
}

func (f *feed) deliver() {
	var describer describer // one for each burst of events, which caps the work on it
	for p, ok := f.next(); ok; p, ok = f.next() {
		missed := func() {
			// A panic on EventDropped is not counted, or that would be posted for ever.
			if p.Kind != EventDropped {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.drop(1, p.Time)
			}
		}
		crash := confine.Call(func() { f.observer(f.ctx, p.event(&describer)) }, func(*confine.Crash) {
			missed()
			go f.deliver()
		})
		if crash != nil {
			missed()
		}
	}
}

// next takes the oldest event. If there is none, the caller must end.
func (f *feed) next() (posted, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.backlog) == 0 {
		close(f.idle)
		f.backlog, f.idle = nil, nil
		return posted{}, false
	}
	f.since = f.clock.Now()
	if !f.until.IsZero() && f.since.After(f.until) {
		missed := 0
		for _, p := range f.backlog {
			missed += max(p.Dropped, 1)
		}
		f.backlog = nil
		f.drop(missed, f.since)
	}
	p := f.backlog[0]
	f.backlog[0] = posted{}
	f.backlog = f.backlog[1:]
	return p, true
}

func (p posted) event(d *describer) Event {
	if p.lease != nil {
		p.Addr, p.Diagnostics = p.lease.addr(), d.describe(p.lease, p.Diagnostics)
	}
	return p.Event
}

// after returns a channel that is closed after d, and a function that ends its timer.
func (f *feed) after(d time.Duration) (<-chan struct{}, func()) {
	if f == nil {
		return nil, func() {}
	}
	over := make(chan struct{})
	return over, alarm.Bound(f.clock, d, func() { close(over) })
}

// catchUp waits until the observer has heard everything, or the deadline
// comes, or the observer has spent patience on a single event.
func (f *feed) catchUp(ctx context.Context, deadline <-chan struct{}, patience time.Duration) {
	if f == nil || ctx.Value(f) != nil {
		return
	}
	least, stopLeast := f.after(leastCatchUp)
	defer stopLeast()
	for late := false; ; {
		f.mu.Lock()
		now := f.clock.Now()
		idle, left := f.idle, patience-max(now.Sub(f.since), 0)
		late = late || left <= 0
		if late && f.until.IsZero() {
			f.until = now.Add(lateDelivery)
		}
		f.mu.Unlock()
		if late || idle == nil {
			return
		}
		stuck, stop := f.after(left)
		select {
		case <-idle:
		case <-stuck:
		case <-deadline:
			late, deadline = deadline == least, least
		}
		stop()
	}
}
