package provider

import (
	"context"
	"fmt"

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

// bounded adds the call timeout to a context that could never end.
func (l lease) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Done() != nil {
		return ctx, func() {}
	}
	return l.provider.limited(ctx)
}

// Renew leaves its call running when ctx ends, until the lease's next call. A
// provider may rotate the private data regardless, and only its answer says to what.
func (l lease) Renew(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	p := l.provider
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	if ctx.Err() != nil {
		return nil, p.gaveUp(ctx, wire.Renew)
	}
	call := l.entry.Renew()
	if call == nil {
		return nil, final(fault(ephemeral.FaultMisuse, "Instance is closed", "It was closed before this renewal."))
	}
	answer, ok := call.Wait(ctx)
	if !ok || ctx.Err() != nil && answer.Err != nil {
		return nil, p.gaveUp(ctx, wire.Renew)
	}
	var response wire.RenewResponse
	diags, _ := p.decode(wire.Renew, answer, &response)
	if diags.HasErrors() {
		return nil, diags
	}
	terms, warnings := p.terms(l.entry.State().Private)
	return &renewal.Request{RenewAt: response.GetRenewAt().Time(), ExpiresAt: terms.ExpiresAt, Private: response.GetPrivate()}, append(diags, warnings...)
}

// Close sends nothing if ctx has already ended.
func (l lease) Close(ctx context.Context, _ []byte) hcl.Diagnostics {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	answer, ok := l.entry.Close(ctx)
	if !ok {
		return l.provider.gaveUp(ctx, wire.Close)
	}
	return l.provider.closeDiagnostics(answer)
}

func (p *Provider) closeDiagnostics(answer guardian.Answer) hcl.Diagnostics {
	diags, answered := p.decode(wire.Close, answer, &wire.DiagnosticsResponse{})
	if answer.Fresh && answered {
		diags = append(diags, wire.Diagnostics(p.freshWarning(!diags.HasErrors()), providerFault)...)
	}
	return diags
}

// freshWarning goes with the answer of a fresh process to a Close.
func (p *Provider) freshWarning(succeeded bool) []*wire.Diagnostic {
	summary, did, advice := "Closed through a fresh process", ", and accepted it", ": check that it is gone"
	if !succeeded {
		summary, did, advice = "Close sent to a fresh process", "", ""
	}
	return []*wire.Diagnostic{{
		Severity: wire.Diagnostic_WARNING,
		Summary:  summary,
		Detail: fmt.Sprintf("The provider %s had ended, so a new process of it was sent the Close%s. Not every provider can close a lease that another process opened%s.",
			p.name, did, advice),
	}}
}
