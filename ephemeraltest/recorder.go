package ephemeraltest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/bound"
)

// A Recorder opens scripted instances and keeps the history of their calls.
// It is safe for concurrent use.
type Recorder struct {
	// Bound is how long the runtime may take to close its leases. Zero is the
	// tracker's default of 30 s. Set it before the Recorder is used.
	Bound time.Duration

	clock clock.Clock
	start time.Time

	mu       sync.Mutex
	rested   sync.Cond // on mu: a call has ended or blocked
	seq      int
	leases   []*history // every generation, in the order of their opening
	latest   map[addrs.AbsResourceInstance]*history
	events   []ephemeral.Event
	servers  map[Backend]*server
	released bool
	shutdown time.Time // when Shutdown was first called
	overrun  bool
	clockErr error // the tracker has another clock
}

// NewRecorder returns a Recorder whose timeline starts at the clock's present time.
func NewRecorder(clk clock.Clock) *Recorder {
	clk = orSystem(clk)
	r := &Recorder{clock: clk, start: clk.Now(), latest: map[addrs.AbsResourceInstance]*history{}, servers: map[Backend]*server{}}
	r.rested.L = &r.mu
	return r
}

// Open opens a lease that follows s, for the caller to register at addr. An
// address may be used more than once: each call makes a lease of its own,
// which [Recorder.Check] expects to see closed, along with its successors.
func (r *Recorder) Open(addr addrs.AbsResourceInstance, s Script) *Instance {
	in := NewInstance(r.clock, s)
	in.server.start = r.start

	r.mu.Lock()
	defer r.mu.Unlock()
	h := &history{recorder: r, addr: addr, instance: in, opened: r.nowLocked(), previous: r.latest[addr]}
	h.first, in.history, r.latest[addr] = h, h, h
	r.leases = append(r.leases, h)
	in.server = cmp.Or(r.servers[s.Backend], in.server)
	r.servers[s.Backend] = in.server
	if r.released {
		in.Release()
	}
	return in
}

// Cancel tells [Recorder.Check] that the test means to cancel the context with
// which the leases at addr were registered, so that their lapse is no breach.
func (r *Recorder) Cancel(addr addrs.AbsResourceInstance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for h := r.latest[addr]; h != nil; h = h.previous {
		h.cancelled = earlier(h.cancelled, r.clock.Now())
	}
}

// Shutdown calls f, which ends the run, and returns what f returns. f is the
// tracker's Close, or the code of yours that calls it. Shutdown moves a Mock
// for as long as f needs, as [Advance] does.
//
// If f outlasts the Bound by more than a second, [Recorder.Check] fails.
// Shutdown then waits for ten times as long, and returns nil if f is still running.
func (r *Recorder) Shutdown(ctx context.Context, f func(context.Context) hcl.Diagnostics) hcl.Diagnostics {
	r.mu.Lock()
	r.shutdown = earlier(r.shutdown, r.clock.Now())
	r.mu.Unlock()

	var diags hcl.Diagnostics
	done := make(chan struct{})
	go runShutdown(func() { diags = f(ctx) }, done)
	limit := r.bound() + time.Second + 1
	if await(r.clock, limit, done) {
		return diags
	}
	r.mu.Lock()
	r.overrun = true
	r.mu.Unlock()
	if await(r.clock, 10*limit, done) {
		return diags
	}
	return nil
}

// runShutdown has a name so that a stack dump shows its goroutine.
func runShutdown(f func(), done chan<- struct{}) {
	defer close(done)
	f()
}

func (r *Recorder) bound() time.Duration { return cmp.Or(max(r.Bound, 0), bound.Shutdown) }

// Observe is an [ephemeral.Observer]. Passing it to [ephemeral.WithObserver]
// adds to the timeline what the instances cannot see: retries and losses.
func (r *Recorder) Observe(_ context.Context, e ephemeral.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.compareClocksLocked(r.start, e.Time)
	if e.Kind == ephemeral.EventRetrying || e.Kind == ephemeral.EventLost {
		r.events = append(r.events, e)
	}
}

// Release calls [Instance.Release] on every lease, opened before or after.
// Defer it at the top of the test.
//
// The tracker may still be closing a successor that arrived after its Close. A
// synctest bubble could not end then, so there Release lets the Bound pass.
func (r *Recorder) Release() {
	r.mu.Lock()
	r.released = true
	for _, h := range r.leases {
		h.instance.Release()
	}
	r.mu.Unlock()
	if r.closesLateSuccessor() && inBubble() {
		Advance(r.clock, r.bound()+time.Second)
	}
}

func (r *Recorder) closesLateSuccessor() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.leases, func(h *history) bool {
		reopen, last := h.lastCall(reopenCall), h.lastCall(closeCall)
		return reopen != nil && !reopen.ended() || !h.adopted() && (last == nil || !last.succeeded())
	})
}

// awaitCallsLocked lets each call run until it has ended or blocked, which takes
// no time on the clock. The tracker does not wait for a call that it cancels, so
// that call's end would otherwise be in the history in some runs and not in others.
func (r *Recorder) awaitCallsLocked() {
	for _, h := range r.leases {
		for _, c := range h.calls {
			for c.runnable() {
				r.rested.Wait()
			}
		}
	}
}

func (r *Recorder) nowLocked() moment {
	r.seq++
	return moment{r.clock.Now(), r.seq}
}

// compareClocksLocked takes a reading of the tracker's clock that was made since
// ours read from. Either clock may be a wrapper, so their identity says nothing.
func (r *Recorder) compareClocksLocked(from, theirs time.Time) {
	ours := r.clock.Now()
	if r.clockErr == nil && !theirs.IsZero() && (theirs.Before(from) || theirs.After(ours)) {
		r.clockErr = fmt.Errorf("the recorder and the tracker are on different clocks, which read %s and %s: give one clock to NewRecorder, Advance and ephemeral.WithClock",
			ours.UTC().Format(time.RFC3339Nano), theirs.UTC().Format(time.RFC3339Nano))
	}
}
