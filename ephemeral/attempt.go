package ephemeral

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/internal/core/tally"
)

// An attempt is one call of Reopen, and the closing of what it returns if that
// cannot become the successor. It has a goroutine of its own.
type attempt struct {
	lease    *lease // the generation to replace
	plan     *succession.Attempt[*lease]
	ctx      context.Context
	cancel   context.CancelCauseFunc
	began    time.Time
	returned atomic.Bool

	// Guarded by the tracker's lock.
	timedOut bool
	onEnd    func() // set by the close that waits for it
}

// attemptRef is how a context names its attempt, until that has ended. A successor
// may keep the context, and would otherwise keep all earlier generations with it.
type attemptRef = atomic.Pointer[attempt]

// beginAttempt needs the lock.
func (r *Resources) beginAttempt(now alarm.Instant, plan *succession.Attempt[*lease]) {
	l, s := plan.Lease, plan.Lease.gen.series
	if s.ctx.Err() != nil {
		r.planner.Returned(plan)
		r.halt(s)
		return
	}
	a := &attempt{lease: l, plan: plan, began: now.Wall}
	ref := new(attemptRef)
	ref.Store(a)
	a.ctx, a.cancel = context.WithCancelCause(context.WithValue(r.witnessed(s.ctx, l), r.callerKey(), ref))
	l.gen.attempt, s.running = a, append(s.running, a)
	r.events.post(l, Event{Kind: EventReplacing, Time: now.Wall})
	go func() {
		defer ref.Store(nil)
		var reg ResourceInstanceRegistration
		var diags hcl.Diagnostics
		end := func(crash *confine.Crash) { r.endAttempt(a, &reg, diags, crash) }
		end(confine.Call(func() {
			var given hcl.Diagnostics
			reg, given = s.reopen(a.ctx)
			diags = fault.Adopt(given)
		}, end))
	}()
}

// timeOut cancels an attempt and reports it as failed, even if it has just returned:
// the next may begin before it gets the lock. It needs the lock.
func (r *Resources) timeOut(now alarm.Instant, t succession.Timeout[*lease]) {
	a := t.Lease.gen.attempt
	allowed := t.Allowed.Round(time.Millisecond)
	a.timedOut = true
	a.cancel(fmt.Errorf("replacement timed out after %s: %w", allowed, context.DeadlineExceeded))
	// The time allowed varies, and naming it would keep repeats from folding.
	diags := hcl.Diagnostics{fault.Error(FaultTimeout, "Replacement timed out", "No successor was opened in time.")}
	t.Lease.gen.attempts.Add(tally.Items(diags...))
	r.attemptFailed(now, a, now.Wall.Add(t.Wait), diags)
}

// attemptFailed tells of a failure. next is zero if no attempt follows. It needs the lock.
func (r *Resources) attemptFailed(now alarm.Instant, a *attempt, next time.Time, diags hcl.Diagnostics) {
	g := a.lease.gen
	if g.gap != nil && !g.plan.InPlannedGap(now) {
		r.endGap(a.lease, true)
	}
	if d := firstError(diags); d != nil {
		g.lastError = d
	}
	r.events.post(a.lease, Event{Kind: EventReplaceRetrying, Time: now.Wall, Elapsed: now.Wall.Sub(a.began), RenewAt: next, Diagnostics: diags})
	r.answer(g.series, diags)
}

// checkSuccessor returns the diagnostics of a Reopen that has ended, with an error unless reg is usable.
func checkSuccessor(now time.Time, reg *ResourceInstanceRegistration, diags hcl.Diagnostics, crash *confine.Crash) hcl.Diagnostics {
	switch {
	case crash != nil:
		// The message could hold any input's value, or the successor's, which is unknown.
		return hcl.Diagnostics{fault.Error(FaultPanic, "Replacement crashed", fmt.Sprintf("Reopen %v.", crash.WithoutText()))}
	case diags.HasErrors():
	case reg.Impl == nil:
		return append(diags, fault.Error(FaultMisuse, "Invalid successor", "Reopen returned neither an Impl nor an error."))
	case !reg.ExpiresAt.IsZero() && !reg.ExpiresAt.After(now):
		return append(diags, fault.Error(FaultExpired, "Invalid successor", "The new lease had already expired when it was opened."))
	}
	return diags
}

// endAttempt deals with what Reopen returned.
func (r *Resources) endAttempt(a *attempt, reg *ResourceInstanceRegistration, diags hcl.Diagnostics, crash *confine.Crash) {
	a.returned.Store(true)
	cause := context.Cause(a.ctx)
	a.cancel(nil)
	old := a.lease
	diags = checkSuccessor(r.clock.Now(), reg, diags, crash)
	o := &offer{attempt: a, reg: reg, lease: newLease(old.addr(), reg), usable: !diags.HasErrors(), said: tally.Items(diags...)}
	o.equal = o.usable && o.lease.value.RawEquals(old.value)
	if o.lease.body == nil {
		o.lease.body = old.body
	}
	if cause != nil && !o.usable {
		// The cancellation has been reported, so what only repeats it is left out.
		o.said = tally.WithoutEchoes(slices.DeleteFunc(o.said, func(d tally.Item) bool {
			kind := fault.ExtraOf(d.Diagnostic).Kind
			return kind == FaultCancelled || kind == FaultTimeout
		}), cause)
	}

	op := r.newShutdown(a.ctx, unattended)
	r.mu.Lock()
	adopted := r.settle(o, op)
	r.unlock()
	if !adopted {
		reg = &ResourceInstanceRegistration{Private: reg.Private}
	}
	r.start(old.gen.series.ctx, o.lease, reg)
	if adopted && o.same {
		old.renewal().Halt(op.ctx) // one lease needs one renewer
	}
	_ = op.run() // it saves its diagnostics

	r.mu.Lock()
	defer r.unlock()
	if a.onEnd != nil {
		a.onEnd()
	}
}

// awaitAttempt makes a cancelled attempt a part of the closing. It returns a
// channel that is closed when the attempt has ended, or when Reopen has taken
// longer than the close timeout to return. It needs the lock.
func (c *closing) awaitAttempt(a *attempt) <-chan struct{} {
	r, done := c.op.tracker, make(chan struct{})
	c.parts++
	a.onEnd = func() {
		a.onEnd = nil
		c.partEnded()
		close(done)
	}
	giveUp := func() {
		r.mu.Lock()
		defer r.unlock()
		if a.onEnd == nil {
			return
		}
		d := fault.Warning(FaultTimeout, "Replacement still running at close",
			"A successor was being opened, and that has not ended. It is closed if it arrives while this process lives.")
		if c.op == r.final && a.returned.Load() {
			d = fault.Error(FaultTimeout, "Close timed out", "A successor arrived during the close, and may still be open.")
		}
		if c.unfinished == nil || d.Severity == hcl.DiagError {
			c.unfinished = d
		}
		a.onEnd()
	}
	timer := r.clock.AfterFunc(c.op.config.CallTimeout, func() {
		if !a.returned.Load() {
			giveUp()
		}
	})
	c.op.cleanUps = append(c.op.cleanUps, func() {
		timer.Stop()
		giveUp()
	})
	return done
}
