package ephemeral

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

var errClosing = errors.New("the instance is being closed")

// An attempt is one call of Reopen, and the closing of what it returns if that
// cannot become the successor. It has a goroutine of its own.
type attempt struct {
	inst     *instance // the generation to replace
	ctx      context.Context
	cancel   context.CancelCauseFunc
	began    time.Time
	returned atomic.Bool

	// Guarded by the replacer's lock.
	timedOut bool
	over     bool
	onEnd    func() // set by the close that waits for it
}

// attemptRef is how a context names its attempt, until that has ended. A successor
// may keep the context, and would otherwise keep all earlier generations with it.
type attemptRef = atomic.Pointer[attempt]

// begin starts an attempt. It needs the replacer's lock.
func (x *replacer) begin(now alarm.Instant, inst *instance) {
	g := inst.generation()
	if g.lineage.ctx.Err() != nil {
		x.planner.Halt(g.plan)
		return
	}
	a := &attempt{inst: inst, began: now.Wall}
	ref := new(attemptRef)
	ref.Store(a)
	a.ctx, a.cancel = context.WithCancelCause(context.WithValue(g.lineage.ctx, x.tracker.callerKey(), ref))
	g.attempt = a
	x.tracker.events.post(posted{inst: inst, kind: EventReplacing, time: now.Wall})
	go func() {
		defer ref.Store(nil)
		var reg ResourceInstanceRegistration
		var diags hcl.Diagnostics
		end := func(crash *confine.Crash) { x.end(a, &reg, diags, crash) }
		end(confine.Call(func() {
			var given hcl.Diagnostics
			reg, given = g.lineage.reopen(a.ctx)
			diags = inst.locate(given)
		}, end))
	}()
}

// timeOut cancels an attempt and reports it as failed. It needs the replacer's lock.
func (x *replacer) timeOut(now alarm.Instant, inst *instance, wait time.Duration) {
	g := inst.generation()
	if g.attempt.returned.Load() {
		return // it is closing what Reopen returned, and will report its own failure
	}
	g.attempt.timedOut = true
	g.attempt.cancel(fmt.Errorf("replacement timed out after %s: %w", x.cfg.Timeout, context.DeadlineExceeded))
	items := tally.Items(fault(FaultTimeout, "Replacement timed out", fmt.Sprintf("No successor was opened within %s.", x.cfg.Timeout)))
	g.attempts.Add(items)
	x.postRetry(now, g.attempt, wait, items)
}

func (x *replacer) postRetry(now alarm.Instant, a *attempt, wait time.Duration, items []tally.Item) {
	x.tracker.events.post(posted{
		inst: a.inst, kind: EventReplaceRetrying, time: now.Wall, elapsed: now.Wall.Sub(a.began),
		renewAt: now.Wall.Add(wait), diags: tally.Diagnostics(items),
	})
}

// end deals with what Reopen returned.
func (x *replacer) end(a *attempt, reg *ResourceInstanceRegistration, diags hcl.Diagnostics, crash *confine.Crash) {
	a.returned.Store(true)
	cause := context.Cause(a.ctx)
	a.cancel(nil)
	switch {
	case crash != nil:
		// The message could hold any input's value, or the successor's, which is unknown.
		diags = hcl.Diagnostics{fault(FaultPanic, "Replacement crashed", fmt.Sprintf("Reopen %v.", crash.WithoutText()))}
	case diags.HasErrors():
	case reg.Impl == nil:
		diags = append(diags, fault(FaultMisuse, "Invalid successor", "Reopen returned neither an Impl nor an error."))
	case !reg.ExpiresAt.IsZero() && !reg.ExpiresAt.After(x.tracker.closing.Clock.Now()):
		diags = append(diags, fault(FaultExpired, "Invalid successor", "The new lease had already expired when it was opened."))
	}
	items := tally.Items(diags...)
	successor := newInstance(a.inst.addr(), reg)
	successor.resource, successor.dependsOn = a.inst.resource, a.inst.dependsOn
	if successor.body == nil {
		successor.body = a.inst.body
	}
	reg.Private = slices.Clone(reg.Private)
	if !diags.HasErrors() && x.adopt(a, successor, reg, items) {
		return
	}
	if cause != nil {
		items = slices.DeleteFunc(tally.WithoutEchoes(items, cause), func(d tally.Item) bool {
			return extraOf(d.Diagnostic).Kind == FaultCancelled
		})
	}
	// These are saved first, because a close may report before the discard has ended.
	x.mu.Lock()
	a.inst.generation().attempts.Add(items)
	x.mu.Unlock()
	closed := x.tracker.discard(a.ctx, successor, reg.Private)
	x.keep(a.inst.generation().lineage, new(describer).describe(successor, closed))
	if onEnd := x.fail(a, items); onEnd != nil {
		onEnd()
	}
}

// adopt puts successor in the place of the attempt's generation, unless a close has taken that.
func (x *replacer) adopt(a *attempt, successor *instance, reg *ResourceInstanceRegistration, warnings []tally.Item) bool {
	r, old := x.tracker, a.inst.generation()
	r.mu.Lock()
	defer r.mu.Unlock()
	x.mu.Lock()
	if old.claimed {
		x.mu.Unlock()
		return false
	}
	now := x.alarm.Now()
	old.attempt, old.lostInUse = nil, old.plan.Lost(now)
	old.attempts.Add(warnings)
	old.old.Store(true)
	g := &generation{
		ResourceInstance: successor.impl, lineage: old.lineage, number: old.number + 1,
		plan: x.planner.Opened(now, old.plan, successor, reg.times()),
	}
	successor.impl, g.lineage.current = g, g
	if g.lineage.ctx.Err() != nil {
		x.planner.Halt(g.plan)
	}
	successor.resource.add(successor)
	// Within the replacer's lock, so that no dependent is reopened from the old value.
	r.index.replace(a.inst, successor)
	r.events.post(posted{
		inst: successor, kind: EventReplaced, time: now.Wall, elapsed: now.Wall.Sub(a.began),
		renewAt: reg.RenewAt, expiresAt: reg.ExpiresAt, diags: tally.Diagnostics(warnings),
	})
	x.unlock()
	successor.lease.Store(r.supervisor.Start(old.lineage.ctx, successor, reg.request()))
	return true
}

// fail ends an attempt that gave no successor, and returns its onEnd.
func (x *replacer) fail(a *attempt, items []tally.Item) (onEnd func()) {
	g := a.inst.generation()
	x.mu.Lock()
	defer x.unlock()
	g.attempt, a.over = nil, true
	switch now := x.alarm.Now(); {
	case g.claimed:
	case g.lineage.ctx.Err() != nil:
		x.planner.Halt(g.plan)
	case a.timedOut:
		x.planner.OpenFailed(now, g.plan)
	default:
		x.postRetry(now, a, x.planner.OpenFailed(now, g.plan), items)
	}
	return a.onEnd
}

// awaitAttempt makes a cancelled attempt a part of the claim on its instance. It
// returns a channel that is closed when the attempt has ended, or when Reopen has
// taken longer than the close timeout to return. It needs the tracker's lock.
func (op *shutdown) awaitAttempt(a *attempt, c *claim) <-chan struct{} {
	x, g, done := op.tracker.replacer, a.inst.generation(), make(chan struct{})
	x.mu.Lock()
	defer x.mu.Unlock()
	if a.over {
		return nil
	}
	c.parts.Add(1)
	g.parts++
	stopWaiting := sync.OnceFunc(func() {
		x.mu.Lock()
		if !a.over {
			g.attempts.Add(tally.Items(caution("Replacement still running at close",
				"A successor was being opened, and that has not ended. It is closed if it arrives while this process lives.")))
		}
		x.mu.Unlock()
		x.partEnded(g)
		c.partEnded()
		close(done)
	})
	a.onEnd = stopWaiting
	cfg := &op.tracker.closing
	timer := cfg.Clock.AfterFunc(cfg.CallTimeout, func() {
		if !a.returned.Load() {
			stopWaiting()
		}
	})
	op.cleanUps = append(op.cleanUps, func() {
		timer.Stop()
		stopWaiting()
	})
	return done
}

func (reg *ResourceInstanceRegistration) request() renewal.Request {
	return renewal.Request{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, Private: reg.Private}
}
