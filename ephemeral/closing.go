package ephemeral

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/handover"
	"github.com/tflease/tflease/internal/core/tally"
)

// closeCalls makes the Close calls of one Impl. It is a [closer.Retried].
type closeCalls struct {
	inst    *instance
	private []byte
	earlier *tally.Log // the diagnostics of all calls but the last; nil if there was one call
}

func (c *closeCalls) Close(ctx context.Context) error {
	if c.inst.impl == nil {
		return nil
	}
	// A copy, because the original is needed for a retry and to redact a panic.
	if diags := c.inst.locate(c.inst.impl.Close(ctx, slices.Clone(c.private))); len(diags) > 0 {
		return diags
	}
	return nil
}

func (c *closeCalls) Retrying(err error) { c.keep(c.diagnose(err)) }

func (c *closeCalls) keep(diags hcl.Diagnostics) {
	if c.earlier == nil {
		c.earlier = new(tally.Log)
	}
	c.earlier.Add(tally.Items(diags...))
}

// diagnose turns the end of one call into diagnostics. It takes constant time,
// because other closes wait for it: a panic is redacted when it is described.
func (c *closeCalls) diagnose(err error) hcl.Diagnostics {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*closer.Error[*resource]](err); ok {
		err = failure.Err
	}
	if diags, ok := errors.AsType[hcl.Diagnostics](err); ok {
		return diags
	}
	detail := err.Error() + ". The lease may still be open."
	if crash, ok := errors.AsType[*confine.Crash](err); ok {
		return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Close crashed", Detail: detail, Extra: closeCrash{crash, c.private}}}
	}
	return hcl.Diagnostics{fault(FaultTimeout, "Close timed out", detail)}
}

var closeFormat = tally.Format{MadeGood: "The lease was closed afterwards.", Omitted: "Further close diagnostics", Extra: counted}

// conclude returns the diagnostics of all the calls, given those of the last.
func (c *closeCalls) conclude(last hcl.Diagnostics) hcl.Diagnostics {
	if impl, ok := c.inst.ownImpl().(handover.Finisher); ok {
		impl.Finished(handover.Token{})
	}
	if c.earlier == nil {
		return last
	}
	c.keep(last)
	if !last.HasErrors() {
		c.earlier.MadeGood()
	}
	return c.earlier.Report(closeFormat)
}

// discard closes an instance that is not tracked. The observer hears nothing of it.
func (r *Resources) discard(ctx context.Context, inst *instance, private []byte) hcl.Diagnostics {
	if inst.impl == nil {
		return nil
	}
	c := &closeCalls{inst: inst, private: private}
	return c.conclude(c.diagnose(closer.Run(ctx, r.closing, []task{{Closer: c}})))
}

// backend names the server behind the instance. It runs the Impl's code.
func (inst *instance) backend() (name string) {
	if impl, ok := inst.ownImpl().(interface{ Backend() string }); ok {
		// After a panic the instance must still be closed, so it gets the default.
		_ = confine.Call(func() { name = impl.Backend() }, func(*confine.Crash) {})
	}
	if name == "" {
		name, _, _ = strings.Cut(inst.resource.addr.Resource.Type, "_")
	}
	return name
}

// A closing takes one tracked instance through the stages of [closer.Staged].
type closing struct {
	closeCalls
	op    *shutdown
	claim *claim
	began time.Time // when the latest call did, if there is an observer

	renewals, last hcl.Diagnostics // of all its renewals, and of the last Close call
	renewing       bool            // a Renew outlasted the grace
}

func (c *closing) Prepare(wait func(idle <-chan struct{})) {
	c.inst.closing.Store(true)
	lease, ctx := c.inst.lease.Load(), c.op.ended
	if idle := lease.Halt(c.op.ctx); idle != nil {
		wait(idle)
		ctx = graceEnded{ctx, c}
	}
	c.private, c.renewals = lease.Stop(ctx)
	c.began = c.op.tracker.events.closeStep(c.inst, EventClosing, c.began, c.staleWarning())
}

// graceEnded is the [handover.Stopper] of a closing that has waited for a renewal.
type graceEnded struct {
	context.Context
	closing *closing
}

func (g graceEnded) LeftRenewRunning(handover.Token) { g.closing.renewing = true }

func (c *closing) staleWarning() hcl.Diagnostics {
	if !c.renewing {
		return nil
	}
	return hcl.Diagnostics{caution("Renewal still running at close",
		"Renew had not returned when its grace ended, so Close may have been given stale private data.")}
}

func (c *closing) Retrying(err error) {
	diags := c.diagnose(err)
	c.keep(diags)
	c.began = c.op.tracker.events.closeStep(c.inst, EventCloseRetrying, c.began, diags)
}

func (c *closing) Finish(err error) {
	c.last = c.diagnose(err)
	r := c.op.tracker
	r.events.closeStep(c.inst, EventClosed, c.began, c.last)
	if g := c.inst.generation(); g != nil {
		r.replacer.partEnded(g)
	}
	c.claim.partEnded()
}

// diagnostics returns all that there is to say of the instance, yet to be described.
func (c *closing) diagnostics() hcl.Diagnostics {
	diags := c.renewals
	if g := c.inst.generation(); g != nil {
		diags = c.op.tracker.replacer.report(g, diags)
	}
	return slices.Concat(diags, c.staleWarning(), c.conclude(c.last))
}
