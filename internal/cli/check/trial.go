package check

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
	"github.com/tflease/tflease/renewal"
)

// A trial is one schedule, played on one lease and one process.
type trial struct {
	*checker
	*result
	random *rand.Rand
	errors hcl.Diagnostics // what kept it from going on

	provider  *provider.Provider
	processes processes
	crashed   bool

	lease      ephemeral.ResourceInstanceRegistration
	openedAt   time.Time
	private    []byte // the latest
	renewalDue bool   // the last answer asked for a Renew
	hurried    int    // how many Renews asked for the next at once
	closed     bool   // some Close has succeeded
	released   bool   // the Impl's Close has, so that Stop will send no other
}

// run opens a lease, takes the steps, and leaves neither lease nor process.
func (t *trial) run(ctx context.Context, steps func(*trial, context.Context)) hcl.Diagnostics {
	var diags hcl.Diagnostics
	t.provider, diags = t.probe.Fresh(ctx)
	if t.abort(diags) {
		return t.errors
	}
	if !t.open(ctx) {
		return append(t.errors, t.engine.ScrubDiagnostics(t.provider.Stop())...)
	}
	t.totals.Opened++
	steps(t, ctx)
	t.cleanUp(ctx)
	if t.closed {
		t.totals.Closed++
	}
	return t.errors
}

// abort keeps diags if they have an error, and reports whether they do.
func (t *trial) abort(diags hcl.Diagnostics) bool {
	if diags.HasErrors() {
		t.errors = append(t.errors, t.engine.ScrubDiagnostics(diags)...)
	}
	return diags.HasErrors()
}

func (t *trial) stopped(ctx context.Context) bool { return ctx.Err() != nil || t.errors.HasErrors() }

func (t *trial) open(ctx context.Context) bool {
	var diags hcl.Diagnostics
	t.processes.noteExisting()
	sent := time.Now()
	t.lease, diags = t.probe.Open(ctx, t.provider)
	if t.abort(diags) {
		return false
	}
	t.openedAt = time.Now()
	t.processes.follow(t.lease.Impl)
	first := &renewal.Request{RenewAt: t.lease.RenewAt, ExpiresAt: t.lease.ExpiresAt, Private: t.lease.Private}
	t.keepPrivate(first)
	t.judge("Open", diags, fault)
	t.takeTimes("Open", sent, first)
	return true
}

func (t *trial) renewalRequest() renewal.Request { return renewal.Request{Private: t.private} }

// renewUpTo renews for as long as the provider asks for that and succeeds, and
// returns how often.
func (t *trial) renewUpTo(ctx context.Context, n int) (done int) {
	for done < n && t.renewalDue && !t.renewFails && !t.stopped(ctx) {
		if t.renew(ctx) {
			done++
		} else {
			t.renewFails = true
		}
	}
	return done
}

func (t *trial) renew(ctx context.Context) bool {
	callCtx, cancel := withTimeout(ctx, t.RenewTimeout)
	defer cancel()
	written, sent := t.processes.written(), time.Now()
	next, diags := t.lease.Impl.Renew(callCtx, t.renewalRequest())
	answered := time.Now()
	if took := answered.Sub(sent); t.renewTakes == 0 || took < t.renewTakes {
		t.renewTakes = took
	}
	t.keepPrivate(next)
	if ctx.Err() != nil {
		return false
	}
	t.judge("Renew", diags, fault)
	t.findCrash("Renew")
	t.findFlood("Renew", written)
	if diags.HasErrors() {
		return false
	}
	if len(t.private) > 0 && len(next.Private) == 0 {
		t.add(fault, "private_dropped", "Renew dropped the private data", "Terraform and OpenTofu would send the next Renew none.")
	}
	// A time that had passed before the call is a finding of its own.
	if !next.RenewAt.Before(sent) && next.RenewAt.Sub(answered) < shortestPause {
		t.hurried++
	}
	t.takeTimes("Renew", sent, next)
	return true
}

func (t *trial) keepPrivate(answer *renewal.Request) {
	if answer != nil && len(answer.Private) > 0 {
		t.private = answer.Private
		t.engine.Secrets().AddText(string(answer.Private))
	}
}

// takeTimes reads and judges the times in the answer to a call.
func (t *trial) takeTimes(call string, sent time.Time, answer *renewal.Request) {
	renewAt, expiresAt := answer.RenewAt, answer.ExpiresAt
	t.renewalDue = !renewAt.IsZero()
	switch {
	case t.renewalDue && renewAt.Before(sent):
		t.add(fault, "past_time", call+" asked for a renewal in the past", "Terraform and OpenTofu would call Renew without a pause.")
	case !expiresAt.IsZero() && expiresAt.Before(sent):
		t.add(fault, "past_time", call+" gave an expiry in the past", "")
	case t.renewalDue && !expiresAt.IsZero() && !renewAt.Before(expiresAt):
		t.add(fault, "late_renewal", call+" asked for a renewal that is not before its expiry", "")
	}
}

// close sends the lease's first Close. call is what findings call it.
func (t *trial) close(ctx context.Context, call string) {
	written := t.processes.written()
	t.judge(call, t.release(ctx), fault)
	t.findCrash(call)
	t.findFlood(call, written)
}

// release closes the lease as a run would, even if ctx has ended.
func (t *trial) release(ctx context.Context) hcl.Diagnostics {
	ctx, cancel := withTimeout(context.WithoutCancel(ctx), t.CloseTimeout)
	defer cancel()
	diags := t.lease.Impl.Close(ctx, t.private)
	if !diags.HasErrors() {
		t.closed, t.released = true, true
	}
	return diags
}

// sendClose sends a Close that package provider would not: a second one, one that
// leaves a Renew running, or one to a process that did not open the lease.
func (t *trial) sendClose(ctx context.Context, to *provider.Provider) hcl.Diagnostics {
	ctx, cancel := withTimeout(context.WithoutCancel(ctx), t.CloseTimeout)
	defer cancel()
	client := wire.Client{Conn: to.Conn(), Version: to.ProtocolVersion()}
	request := &wire.LeaseRequest{TypeName: t.probe.Addr.Resource.Resource.Type, Private: t.private}
	var response wire.DiagnosticsResponse
	err := client.Call(ctx, wire.Close, request, &response)
	switch {
	case err == nil:
		return wire.Diagnostics(response.GetDiagnostics(), nil)
	case ctx.Err() != nil:
		diags := diag.Errorf(nil, "No answer", "The call %v.", context.Cause(ctx))
		diags[0].Extra = &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultTimeout}
		return diags
	}
	return diag.Errorf(nil, "No answer", "%s", status.Convert(err).Message())
}

// cleanUp closes the lease if the steps have not, and stops the provider.
func (t *trial) cleanUp(ctx context.Context) {
	const tries = 2
	for i := 0; i < tries && !t.released; i++ {
		diags := t.release(ctx)
		t.findSecrets("Close", diags)
		t.findCrash("Close")
		if t.closed || timedOut(diags) {
			break
		}
	}
	if !t.closed {
		t.add(fault, "left_open", "The lease may still be open", "No Close succeeded, so it lasts until it expires.")
	}
	// After an earlier failure, Stop only repeats it.
	if diags := t.provider.Stop(); t.released && !t.crashed {
		t.judge("shutdown", diags, fault)
	}
}

// A timeout is the cause of a call that was given up.
type timeout time.Duration

func (t timeout) Error() string { return fmt.Sprint("timed out after ", time.Duration(t)) }
func (timeout) Unwrap() error   { return context.DeadlineExceeded }

func withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, timeout(limit))
}
