package run

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/provider"
	"github.com/tflease/tflease/renewal"
)

// openLease opens an instance, and gives its registration with all that the run
// adds to it. If that has an Impl the lease is open, even after an error, and the
// caller must see that it is closed. The diagnostics are not scrubbed.
func (e *Engine) openLease(ctx context.Context, b *block, inst eval.Instance, on *process) (ephemeral.ResourceInstanceRegistration, eval.Result, hcl.Diagnostics) {
	began := time.Now() // the lease's lifetime cannot have started earlier
	reg, result, diags := b.open(ctx, inst, on.provider)
	if diags.HasErrors() {
		return reg, result, diags
	}
	on.leased.Store(true)
	reg.ID = cmp.Or(reg.ID, leaseID(reg.Value))
	diags = append(diags, b.configuration.adapter.opened(ctx, on.args, inst.Addr, &reg)...)
	if reg.ExpiresAt.IsZero() {
		at, more := result.Expiry(began)
		diags = append(diags, more...)
		if !at.IsZero() {
			reg.ExpiresAt, reg.Impl = at, expiring{wrapper{reg.Impl}, at}
		}
	}
	return reg, result, diags
}

// open makes the provider's call. Its diagnostics are not scrubbed.
func (b *block) open(ctx context.Context, inst eval.Instance, on *provider.Provider) (ephemeral.ResourceInstanceRegistration, eval.Result, hcl.Diagnostics) {
	reg, diags := on.Open(ctx, provider.OpenRequest{
		Addr: inst.Addr, Config: inst.Args, ConfigBody: b.Resource.Arguments.Body, DependsOn: b.under.dependsOn(),
	})
	if diags.HasErrors() {
		return reg, eval.Result{}, diags
	}
	return reg, inst.Result(reg.Value), diags // which records its secrets before a renewal can echo them
}

// leaseID gives the attribute by which many providers name a lease at its server.
func leaseID(result cty.Value) string {
	id := plainAttribute(result, "lease_id")
	if id.Type() != cty.String || id.IsNull() {
		return ""
	}
	return id.AsString()
}

// keepUntilDone is for a run that replaces leases. It keeps the lease's process
// running, and its secrets known, for as long as the tracker may call it.
func (e *Engine) keepUntilDone(reg *ephemeral.ResourceInstanceRegistration, on *process, forget func()) {
	release, done := on.hold(), reg.Done
	reg.Impl = scrubbing{wrapper{reg.Impl}, e}
	reg.Done = func(leftOpen bool) {
		if done != nil {
			done(leftOpen)
		}
		release()
		if !leftOpen { // else it still works, and its provider may yet quote it
			forget()
		}
	}
}

// wrapper is the base of an Impl around a provider's.
type wrapper struct{ ephemeral.ResourceInstance }

// Backend passes on the name by which the tracker tells providers apart.
func (w wrapper) Backend() string {
	if impl, ok := w.ResourceInstance.(interface{ Backend() string }); ok {
		return impl.Backend()
	}
	return ""
}

// scrubbing scrubs each diagnostic as it is made, because the tracker may hold
// one for longer than the secrets of its lease are known.
type scrubbing struct {
	wrapper
	engine *Engine
}

func (s scrubbing) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := s.wrapper.Renew(ctx, req)
	return next, s.engine.ScrubDiagnostics(diags)
}

func (s scrubbing) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	return s.engine.ScrubDiagnostics(s.wrapper.Close(ctx, private))
}

// expiring is the Impl of a lease whose expiry came from the request. Nothing
// says that a renewal moves that time, so it stays until the provider tells another.
type expiring struct {
	wrapper
	at time.Time
}

func (x expiring) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := x.wrapper.Renew(ctx, req)
	if next == nil {
		next = new(renewal.Request)
	}
	if next.ExpiresAt.IsZero() {
		next.ExpiresAt = x.at
	}
	return next, diags
}
