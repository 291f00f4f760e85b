package ephemeral

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
)

// A closing is one shutdown's work on one lease. It is a [closer.Staged] and a
// [closer.Retried].
type closing struct {
	lease    *lease
	op       *shutdown
	inherits *closing // if set, this one begins only if that leaves the lease open

	// Guarded by the tracker's lock.
	parts   int           // that have not ended: its task, and the wait for a Reopen
	over    chan struct{} // made by the first to wait, and closed when no part is left
	earlier *leftover     // what the close before left, if there was one
	left    *leftover     // set if this one has left the lease open for another

	unfinished *hcl.Diagnostic // set if it gave up waiting for a Reopen
	hasHeir    bool            // the final Close is waiting to take over

	// The closer's calls use these in turn.
	began    bool // Prepare went ahead
	calls    bool // and Close is to be passed on to the Impl
	outlived bool // a leftover has expired, and needs no further call
	oneCall  bool // a caller has already waited out a whole bound for this lease
	live     bool // the lease still worked when its turn came
	private  []byte
	calledAt time.Time       // of the latest call, if there is an observer
	failures *tally.Log      // nil until a call has failed
	renewals hcl.Diagnostics // of its whole life
	closes   hcl.Diagnostics // of closing it
}

func (c *closing) underWay() bool { return c != nil && c.parts > 0 }

// claim makes c the lease's closing. It needs the tracker's lock.
func (c *closing) claim() {
	l := c.lease
	if l.closing != nil {
		c.earlier = l.closing.left
	}
	l.closing, c.parts = c, 1
}

// partEnded needs the tracker's lock.
func (c *closing) partEnded() {
	c.parts--
	if c.parts > 0 {
		return
	}
	if c.over != nil {
		close(c.over)
	}
	switch r, l := c.op.tracker, c.lease; {
	case l.closing != c:
	case c.left == nil:
		r.forget(l)
	default:
		r.keep(c)
	}
}

// begin decides whether the close goes ahead, now that its turn has come.
func (c *closing) begin() {
	r, l := c.op.tracker, c.lease
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.inherits != nil {
		c.inherits.hasHeir = false
		if !l.claimable() {
			return
		}
		c.claim()
		r.interrupt(l)
	}
	if c.postpone() {
		r.arm()
		return
	}
	c.began, l.unreadable = true, true
	c.calls = l.impl != nil && !l.sameAsAnother()
	if c.earlier != nil {
		c.outlived, c.oneCall = r.outlived(l), !c.earlier.retried
		c.calls = c.calls && !c.outlived
	}
}

// cancelled is for a Stop that must not wait.
var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Prepare ends renewal, so that Close gets the last private data.
func (c *closing) Prepare(wait func(idle <-chan struct{})) {
	c.begin()
	if !c.began {
		return
	}
	actor := c.lease.renewal()
	c.live = actor.Live()
	idle := actor.Halt(c.op.ctx)
	if idle != nil {
		wait(idle)
	}
	c.private, c.renewals = actor.Stop(cancelled)
	if n := len(c.renewals) - 1; n >= 0 && fault.ExtraOf(c.renewals[n]).Wrapped == (fault.StillRenewing{}) {
		if idle != nil { // a Renew that closes its own lease needs no warning
			c.closes = c.renewals[n:]
		}
		c.renewals = c.renewals[:n:n]
	}
	c.post(EventClosing, c.closes)
}

// Once tells the closer, after Prepare, not to retry.
func (c *closing) Once() bool { return c.oneCall }

func (c *closing) Close(ctx context.Context) error {
	// A retry looks again, because a successor may have turned out to be this lease.
	if !c.calls || c.lease.sameAsAnother() {
		return nil
	}
	// A copy, because the original is needed for a retry and to redact a panic.
	diags := fault.Adopt(c.lease.impl.Close(c.op.tracker.witnessed(ctx, c.lease), slices.Clone(c.private)))
	if len(diags) == 0 {
		return nil
	}
	return closeError{diags}
}

// A closeError carries the diagnostics of a Close through the closer, which asks
// its HasErrors whether they are a failure.
type closeError struct{ hcl.Diagnostics }

func (e closeError) Is(target error) bool { return target == closer.ErrFinal && isFinal(e.Diagnostics) }

func (c *closing) Retrying(err error) {
	diags := c.diagnose(err)
	c.note(diags)
	c.post(EventCloseRetrying, diags)
}

// diagnose turns the end of one call into diagnostics. It takes constant time,
// because other closes wait for it: a panic is redacted when it is described.
func (c *closing) diagnose(err error) hcl.Diagnostics {
	if err == nil || !c.calls {
		return nil
	}
	if failure, ok := errors.AsType[closeError](err); ok {
		return failure.Diagnostics
	}
	detail := err.Error() + ". The lease may still be open."
	if crash, ok := errors.AsType[*confine.Crash](err); ok {
		d := fault.Error(FaultPanic, "Close crashed", detail)
		fault.ExtraOf(d).Wrapped = closeCrash{crash, c.private}
		return hcl.Diagnostics{d}
	}
	return hcl.Diagnostics{fault.Error(FaultTimeout, "Close timed out", detail)}
}

// note keeps the diagnostics of a call that is not the only one.
func (c *closing) note(diags hcl.Diagnostics) {
	c.failures = addTo(c.failures, tally.Items(diags...))
	c.lease.noteError(diags)
}

func (c *closing) post(kind EventKind, diags hcl.Diagnostics) {
	r := c.op.tracker
	if r.events == nil || c.lease.discarded || c.earlier != nil && !c.calls {
		return
	}
	e := Event{Kind: kind, Time: r.clock.Now(), Diagnostics: diags}
	if kind == EventClosed {
		e.Elapsed = e.Time.Sub(c.calledAt)
	}
	c.calledAt = e.Time
	r.events.post(c.lease, e)
}

// Finish settles what becomes of the lease, and what is said about its close.
func (c *closing) Finish(err error) {
	if !c.began {
		return
	}
	r, last := c.op.tracker, c.diagnose(err)
	c.post(EventClosed, last)
	fate := closedWell
	if c.outlived {
		fate = expired
	} else if last.HasErrors() {
		c.lease.noteError(last)
		fate = c.fateAfter(err)
	}
	c.conclude(fate, last)
	if fate != retryLater && fate != leftForClose {
		c.lease.tellDone(fate == givenUp)
	}
	if c.op.role == unattended {
		r.save(c.lease, c.op.describer.resolve(c.lease, c.diagnostics()))
	}
	r.mu.Lock()
	defer r.unlock()
	c.partEnded()
}
