package ephemeraltest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A Recorder opens scripted instances and keeps the history of their calls.
// It is safe for concurrent use, and none of its methods blocks.
type Recorder struct {
	clock clock.Clock
	start time.Time

	mu           sync.Mutex
	seq          int
	leases       []*history
	events       []ephemeral.Event
	servers      map[Backend]*server
	released     bool
	closeRetries bool
}

// NewRecorder returns a Recorder whose timeline starts at the clock's present time.
func NewRecorder(clk clock.Clock) *Recorder {
	clk = orSystem(clk)
	return &Recorder{clock: clk, start: clk.Now(), servers: map[Backend]*server{}}
}

// Open opens a lease that follows s, for the caller to register at addr. An
// address may be used more than once: each call makes a lease of its own,
// which [Recorder.Check] expects to see closed, along with its successors.
func (r *Recorder) Open(addr addrs.AbsResourceInstance, s Script) *Instance {
	in := NewInstance(r.clock, s)
	in.history = &history{recorder: r, addr: addr, instance: in}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases = append(r.leases, in.history)
	in.server = cmp.Or(r.servers[s.Backend], in.server)
	r.servers[s.Backend] = in.server
	if r.released {
		in.Release()
	}
	return in
}

// AllowCloseRetries tells [Recorder.Check] that the tracker was made with
// [ephemeral.WithCloseRetries], so that a Close may follow one that failed.
func (r *Recorder) AllowCloseRetries() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeRetries = true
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
	recorder  *Recorder
	addr      addrs.AbsResourceInstance
	instance  *Instance
	openedSeq int // of a successor: where its opening falls among the moments

	// Guarded by recorder.mu.
	calls      []*call
	successors []*history // of a first generation
}

// A moment is a time, with a number that orders what happens at that time.
type moment struct {
	time time.Time
	seq  int // zero: not yet
}

type callKind uint8

const (
	renewCall callKind = iota
	closeCall
	reopenCall
)

type call struct {
	kind       callKind
	request    renewal.Request // of a Close, only Private
	cancelled  bool            // its context had ended before it started
	ctx        context.Context // of a Close, to tell whether it timed out
	start, end moment
	outcome    Outcome
	next       renewal.Request // zero where Renew returned nil
	diags      []hcl.Diagnostic
}

func (c *call) ended() bool { return c.end.seq != 0 }

// timedOut reports whether the tracker abandoned a Close. It may do so with one
// that ends at the very time of a timeout, or starts at that of the deadline.
func (c *call) timedOut() bool { return errors.Is(context.Cause(c.ctx), closer.ErrTimeout) }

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
	if c.kind == closeCall {
		c.ctx = ctx
	}
	c.start = h.recorder.nowLocked()
	h.calls = append(h.calls, &c)
	return &c
}

func (h *history) addSuccessor(in *Instance) {
	if h == nil {
		return
	}
	r := h.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	in.history = &history{recorder: r, addr: h.addr, instance: in, openedSeq: r.nowLocked().seq}
	h.successors, r.leases = append(h.successors, in.history), append(r.leases, in.history)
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
