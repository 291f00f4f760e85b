package run

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
)

// A configuration is a provider block, and the process that serves it now. After
// the opening has configured it, its fields are guarded by the engine's turn.
type configuration struct {
	*eval.Provider
	adapter adapter
	under   []addrs.ConfigResource // the leases that its arguments stand on

	process *process
}

// An adapter makes up for what the leases of one particular provider lack. Each
// configuration has its own.
type adapter interface {
	// arguments gives what the provider is configured with in place of what is
	// written. It is asked again before each replacement, and if its answer
	// changes, a new process takes that. under are the leases that written stands on.
	arguments(ctx context.Context, written cty.Value, under []addrs.ConfigResource) (cty.Value, hcl.Diagnostics)
	// leases lists those that arguments has given to the tracker. Every lease of
	// the provider depends on them.
	leases() []addrs.AbsResourceInstance
	// opened may change the registration of a lease that has just been opened on
	// a process that was configured with args. After an error the lease is closed.
	opened(ctx context.Context, args cty.Value, addr addrs.AbsResourceInstance, reg *ephemeral.ResourceInstanceRegistration) hcl.Diagnostics
}

func (e *Engine) newAdapter(n *eval.Provider) adapter { return e.vaultAdapterFor(n) }

// unadapted is the adapter of a provider that needs none.
type unadapted struct{}

func (unadapted) arguments(_ context.Context, written cty.Value, _ []addrs.ConfigResource) (cty.Value, hcl.Diagnostics) {
	return written, nil
}

func (unadapted) leases() []addrs.AbsResourceInstance { return nil }

func (unadapted) opened(context.Context, cty.Value, addrs.AbsResourceInstance, *ephemeral.ResourceInstanceRegistration) hcl.Diagnostics {
	return nil
}

// configure gives c a process that has its present arguments. A process takes
// one configuration, so when they change another is started.
func (t *task) configure(c *configuration) bool {
	written, diags := t.values.Configuration(t.ctx, c.Provider)
	if !t.report(diags) || written == cty.NilVal {
		return !diags.HasErrors()
	}
	args, diags := c.adapter.arguments(t.ctx, written, c.under)
	if !t.report(t.fromProvider(diags, c.Block.Range)) {
		return false
	}
	switch {
	case c.process.args == cty.NilVal:
		return t.report(t.fromProvider(c.process.configure(t.ctx, args, c.Block), c.Block.Range))
	case !args.RawEquals(c.process.args):
		fresh, diags := t.startAnother(t.ctx, c.Provider, args)
		if !t.report(diags) {
			return false
		}
		c.process.supersede()
		c.process = fresh
	}
	return true
}

// startAnother starts and configures one more process, or gives nil.
func (e *Engine) startAnother(ctx context.Context, n *eval.Provider, args cty.Value) (*process, hcl.Diagnostics) {
	p, diags := e.start(ctx, n.Need, n.Label)
	if diags.HasErrors() {
		return nil, diags
	}
	secrets, forget := e.secrets.Scope()
	eval.AddSecrets(secrets, args, p.provider.ConfigSchema())
	p.afterStop = func(diags hcl.Diagnostics) hcl.Diagnostics {
		defer forget()
		return e.ScrubDiagnostics(diags)
	}
	// The first process has given any warnings about finding and starting it.
	diags = e.fromProvider(p.configure(ctx, args, n.Block), n.Block.Range)
	if diags.HasErrors() {
		p.supersede()
		return nil, diags
	}
	return p, diags
}
