package ephemeraltest

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A Recorder opens scripted instances and keeps the history of their calls.
// It is safe for concurrent use, and none of its methods blocks.
type Recorder struct {
	clock clock.Clock
	start time.Time

	mu       sync.Mutex
	seq      int
	leases   []*history
	events   []ephemeral.Event
	released bool
}

// NewRecorder returns a Recorder whose timeline starts at the clock's present time.
func NewRecorder(clk clock.Clock) *Recorder {
	clk = orSystem(clk)
	return &Recorder{clock: clk, start: clk.Now()}
}

// Open opens a lease that follows s, for the caller to register at addr. An
// address may be used more than once: each call makes a lease of its own,
// which [Recorder.Check] expects to see closed.
func (r *Recorder) Open(addr addrs.AbsResourceInstance, s Script) *Instance {
	in := NewInstance(r.clock, s)
	in.history = &history{recorder: r, addr: addr, instance: in}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases = append(r.leases, in.history)
	if r.released {
		in.Release()
	}
	return in
}

// Observe is an [ephemeral.Observer]. Passing it to [ephemeral.WithObserver]
// adds to the timeline what the instances cannot see: retries and losses.
func (r *Recorder) Observe(_ context.Context, e ephemeral.Event) {
	if e.Kind != ephemeral.EventRetrying && e.Kind != ephemeral.EventLost {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

// Release calls [Instance.Release] on every lease, opened before or after.
// Defer it at the top of the synctest bubble.
func (r *Recorder) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
	for _, h := range r.leases {
		h.instance.Release()
	}
}

// A history holds the calls of one lease, in the order of their starts. A nil
// one records nothing.
type history struct {
	recorder *Recorder
	addr     addrs.AbsResourceInstance
	instance *Instance
	calls    []*call // guarded by recorder.mu
}

// A moment is a time, with a number that orders what happens at that time.
type moment struct {
	time time.Time
	seq  int // zero: not yet
}

type call struct {
	closes     bool
	request    renewal.Request // of a Close, only Private
	cancelled  bool            // its context had ended before it started
	start, end moment
	outcome    Outcome
	next       renewal.Request // zero where Renew returned nil
	diags      []hcl.Diagnostic
}

func (c *call) ended() bool { return c.end.seq != 0 }

// endedBefore reports whether c had ended when other started.
func (c *call) endedBefore(other *call) bool { return c.ended() && c.end.seq < other.start.seq }

func (r *Recorder) nowLocked() moment {
	r.seq++
	return moment{r.clock.Now(), r.seq}
}

func (h *history) begin(ctx context.Context, c call) *call {
	if h == nil {
		return nil
	}
	c.request.Private = bytes.Clone(c.request.Private)
	h.recorder.mu.Lock()
	defer h.recorder.mu.Unlock()
	c.cancelled = ctx.Err() != nil
	c.start = h.recorder.nowLocked()
	h.calls = append(h.calls, &c)
	return &c
}

// end copies the results, which are the caller's to change from here on.
func (h *history) end(c *call, outcome Outcome, next *renewal.Request, diags hcl.Diagnostics) {
	if h == nil {
		return
	}
	h.recorder.mu.Lock()
	defer h.recorder.mu.Unlock()
	c.end, c.outcome = h.recorder.nowLocked(), outcome
	if next != nil {
		c.next = *next
		c.next.Private = bytes.Clone(next.Private)
	}
	for _, d := range diags {
		c.diags = append(c.diags, *d)
	}
}
