package provider

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

// A lease is the Impl of an instance that a plugin has opened. The guardian
// makes its calls, with the latest private data.
type lease struct {
	provider *Provider
	entry    *guardian.Lease
}

// String keeps the private data out of a registration that is printed.
func (l lease) String() string { return l.entry.String() }

// Backend has a tracker narrow its closes for each provider separately.
func (l lease) Backend() string { return l.entry.Backend() }

// Process implements [guardian.Hosted].
func (l lease) Process() (root proc.ID, marker string) { return l.entry.Process() }

// Renew leaves its call running when ctx ends, until the lease's next call or
// the call timeout. A provider may rotate the private data regardless, and only
// its answer says to what.
func (l lease) Renew(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	p := l.provider
	if ctx.Err() != nil {
		return nil, l.renewGivenUp(ctx)
	}
	call := l.entry.Renew(nil)
	if call == nil {
		return nil, fault(ephemeral.FaultMisuse, "Instance is closed", "It was closed, or its provider stopped, before this renewal.")
	}
	deadline := time.Now().Add(p.opts.callTimeout)
	limited, cancel := p.limited(ctx)
	defer cancel()
	answer, ok := call.Wait(limited)
	switch {
	case ctx.Err() != nil && (!ok || answer.Err != nil):
		time.AfterFunc(time.Until(deadline), call.Cancel)
		return nil, l.renewGivenUp(ctx)
	case !ok:
		call.Cancel()
		return nil, p.gaveUp(limited, wire.Renew)
	}
	var response wire.RenewResponse
	diags, _ := p.decode(limited, wire.Renew, answer, &response)
	if diags.HasErrors() {
		return nil, diags
	}
	expiresAt, warnings := p.expiry(l.entry.Private())
	return &renewal.Request{RenewAt: response.GetRenewAt().Time(), ExpiresAt: expiresAt, Private: response.GetPrivate()}, append(diags, warnings...)
}

// renewGivenUp has the context's cause as its whole detail. A tracker reports
// its own cancellation, and leaves out an error that only repeats the cause.
func (l lease) renewGivenUp(ctx context.Context) hcl.Diagnostics {
	diags := l.provider.gaveUp(ctx, wire.Renew)
	diags[0].Detail = context.Cause(ctx).Error()
	return diags
}

// Close sends nothing if ctx has already ended, so Stop can still close the lease.
func (l lease) Close(ctx context.Context, _ []byte) hcl.Diagnostics {
	p := l.provider
	ctx, cancel := p.limited(ctx)
	defer cancel()
	answer, ok := l.entry.Close(ctx, nil)
	if !ok {
		return p.gaveUp(ctx, wire.Close)
	}
	diags, answered := p.decode(ctx, wire.Close, answer, &wire.DiagnosticsResponse{})
	if answer.Fresh {
		p.closedAfresh.Store(true)
	}
	if answer.Fresh && answered {
		diags = append(diags, wire.Diagnostics(p.freshWarning(!diags.HasErrors()), providerFault)...)
	}
	return diags
}

// freshWarning goes with the answer of a fresh process to a Close.
func (p *Provider) freshWarning(succeeded bool) []*wire.Diagnostic {
	warning := &wire.Diagnostic{
		Severity: wire.Diagnostic_WARNING,
		Summary:  "Closed through a fresh process",
		Detail:   p.name + " had ended, so a new process of it was sent the Close, and accepted it. Not every provider can close a lease that another process opened: check that it is gone.",
	}
	if !succeeded {
		warning.Summary = "Close sent to a fresh process"
		warning.Detail = p.name + " had ended, so a new process of it was sent the Close. Not every provider can close a lease that another process opened."
	}
	return []*wire.Diagnostic{warning}
}

// discard closes a lease that no caller will get, even if ctx has ended. It has
// the retries that the guardian would have, within one close timeout.
func (l lease) discard(ctx context.Context) hcl.Diagnostics {
	limit := l.provider.opts.closeTimeout
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), limit, timeout(limit))
	defer cancel()
	diags := l.Close(ctx, nil)
	for retry := 0; retry < l.provider.opts.closeRetries && diags.HasErrors(); retry++ {
		select {
		case <-ctx.Done():
			return diags
		case <-time.After(discardBackoff << min(retry, 10)):
		}
		diags = l.Close(ctx, nil)
	}
	return diags
}

// discardBackoff is the wait before the first retry of discard. It then doubles.
const discardBackoff = 100 * time.Millisecond
