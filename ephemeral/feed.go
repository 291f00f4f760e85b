package ephemeral

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/renewal"
)

// The backlog grows with the instances, so that a healthy observer misses
// nothing when all of them renew or close together.
const (
	baseBacklog        = 16384
	backlogPerInstance = 4
)

// Calls abandoned at Close's deadline make events that Close has no time left
// to wait for. They are still delivered for this long after it returns.
const lateDelivery = time.Second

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
	inst                     *instance
	kind                     EventKind
	old                      bool
	generation               int
	time, renewAt, expiresAt time.Time
	elapsed                  time.Duration
	diags                    hcl.Diagnostics
	dropped                  int
}

func newFeed(observer Observer, c clock.Clock) *feed {
	f := &feed{observer: observer, clock: c, limit: baseBacklog}
	f.ctx = context.WithValue(context.Background(), f, true)
	return f
}

func (f *feed) registered(inst *instance, t succession.Times, instances int) {
	if f == nil {
		return
	}
	f.mu.Lock()
	f.limit = max(f.limit, baseBacklog+backlogPerInstance*instances)
	f.mu.Unlock()
	f.post(posted{inst: inst, kind: EventRegistered, time: f.clock.Now(), renewAt: t.RenewAt, expiresAt: t.ExpiresAt})
}

func (f *feed) renewal(inst *instance, e *renewal.Event) {
	if f == nil {
		return
	}
	kind := [...]EventKind{
		renewal.EventRenewing: EventRenewing,
		renewal.EventRenewed:  EventRenewed,
		renewal.EventRetrying: EventRetrying,
		renewal.EventLost:     EventLost,
	}[e.Kind]
	f.post(posted{inst: inst, kind: kind, time: e.Time, renewAt: e.RenewAt, expiresAt: e.ExpiresAt, elapsed: e.Elapsed, diags: e.Diagnostics})
}

// closeStep posts a step in closing, and returns its time. For EventClosed,
// began is when the last call began.
func (f *feed) closeStep(inst *instance, kind EventKind, began time.Time, diags hcl.Diagnostics) time.Time {
	if f == nil {
		return time.Time{}
	}
	p := posted{inst: inst, kind: kind, time: f.clock.Now(), diags: diags}
	if kind == EventClosed {
		p.elapsed = p.time.Sub(began)
	}
	f.post(p)
	return p.time
}

func (f *feed) post(p posted) {
	if f == nil {
		return
	}
	if g := p.inst.generation(); g != nil {
		p.generation, p.old = g.number, g.old.Load()
	}
	if p.old && p.kind == EventLost {
		p.diags = slices.DeleteFunc(p.diags, isExpiry) // expected of an old generation
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.backlog) >= f.limit {
		f.drop(1, p.time)
		return
	}
	f.backlog = append(f.backlog, p)
	if f.idle == nil {
		f.idle, f.since = make(chan struct{}), p.time
		go f.deliver()
	}
}

// drop counts missed events at the end of the backlog.
func (f *feed) drop(n int, now time.Time) {
	if len(f.backlog) == 0 || f.backlog[len(f.backlog)-1].kind != EventDropped {
		f.backlog = append(f.backlog, posted{kind: EventDropped, time: now})
	}
	f.backlog[len(f.backlog)-1].dropped += n
}

func (f *feed) deliver() {
	var describer describer // one for each burst of events, which caps the work on it
	for p, ok := f.next(); ok; p, ok = f.next() {
		missed := func() {
			// A panic on EventDropped is not counted, or that would be posted for ever.
			if p.kind != EventDropped {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.drop(1, p.time)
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
	if f.since = f.clock.Now(); !f.until.IsZero() && f.since.After(f.until) {
		missed := 0
		for _, p := range f.backlog {
			missed += max(p.dropped, 1)
		}
		f.backlog = nil
		f.drop(missed, f.since)
	}
	p := f.backlog[0]
	f.backlog[0] = posted{}
	f.backlog = f.backlog[1:]
	return p, true
}

func (p *posted) event(d *describer) Event {
	e := Event{
		Kind: p.kind, Time: p.time, Elapsed: p.elapsed, RenewAt: p.renewAt, ExpiresAt: p.expiresAt,
		Dropped: p.dropped, Generation: p.generation, Old: p.old,
	}
	if p.inst != nil {
		e.Addr, e.Diagnostics = p.inst.addr(), d.describe(p.inst, p.diags)
	}
	return e
}

// after returns a channel that is closed after d, and a function that ends its timer.
func (f *feed) after(d time.Duration) (<-chan struct{}, func() bool) {
	if f == nil {
		return nil, func() bool { return false }
	}
	over := make(chan struct{})
	return over, f.clock.AfterFunc(d, func() { close(over) }).Stop
}

// catchUp waits until the observer has heard everything, or the deadline
// comes, or the observer has spent patience on a single event.
func (f *feed) catchUp(ctx context.Context, deadline <-chan struct{}, patience time.Duration) {
	if f == nil || ctx.Value(f) != nil {
		return
	}
	for late := false; ; {
		f.mu.Lock()
		now := f.clock.Now()
		idle, left := f.idle, patience-max(now.Sub(f.since), 0)
		if late = late || left <= 0; late && f.until.IsZero() {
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
			late = true
		}
		stop()
	}
}
