package engine

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/handover"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/renewal"
)

// adjust gives a lease that has just been opened what the request adds to it: an
// expiry, and the way to its successor.
func (e *Engine) adjust(l *lease) hcl.Diagnostics {
	diags := l.applyExpires()
	if e.req.Replace {
		reg := &l.registration
		reg.Impl = &generation{wrapper: wrapper{reg.Impl}, engine: e, release: l.process.hold(), forget: l.forget}
		if !diags.HasErrors() {
			reg.Reopen = e.reopener(l.instance)
		}
	}
	return diags
}

// reopener keeps only the instance, and so nothing of the lease that it is made for.
func (e *Engine) reopener(inst instance) func(context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	return func(ctx context.Context) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
		select {
		case e.reopening <- struct{}{}:
			defer func() { <-e.reopening }()
		case <-ctx.Done():
			return reg, notReplaced()
		}
		l, diags := e.reopen(ctx, inst)
		if l != nil {
			reg = l.registration // after an error too, for the tracker to close
		}
		return reg, diags
	}
}

// notReplaced is the error of a replacement that was cancelled before it opened
// anything. Its kind tells the tracker that there is nothing to report.
func notReplaced() hcl.Diagnostics {
	diags := diag.Errorf(nil, "Interrupted", "The replacement was stopped.")
	diags[0].Extra = &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultCancelled}
	return diags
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

// generation is the Impl of a lease that may be replaced. It keeps its provider
// running, and its secrets known, until it has closed.
//
// The tracker may hold a diagnostic for much longer than that, so each is
// scrubbed as it is made.
type generation struct {
	wrapper
	engine  *Engine
	release func()
	forget  func() // nil for a first generation, whose secrets are kept
	closed  atomic.Bool
}

func (g *generation) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := g.wrapper.Renew(ctx, req)
	return next, g.engine.ScrubDiagnostics(diags)
}

func (g *generation) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	diags := g.wrapper.Close(ctx, private)
	if !diags.HasErrors() {
		g.closed.Store(true)
	}
	return g.engine.ScrubDiagnostics(diags)
}

// Finished implements [handover.Finisher].
func (g *generation) Finished(handover.Token) {
	g.release()
	// A lease that did not close still works, and its provider may yet quote it.
	if g.forget != nil && g.closed.Load() {
		g.forget()
	}
}
