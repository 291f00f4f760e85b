package engine

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// providerNode is a provider's configuration. It has a process of its own.
type providerNode struct {
	vertex
	need  providerNeed
	block *config.Provider // an empty one, if none is written
	label string           // NAME or NAME.ALIAS, after its module's path
}

// provider gives the node of a configuration that ref resolves to.
func (g *graph) provider(c config.ProviderConfig, ref config.ProviderRef) *providerNode {
	if g.providers[c] != nil {
		return g.providers[c]
	}
	block := c.Block
	if block == nil {
		body := emptyBody{Body: hcl.EmptyBody(), at: ref.Range}
		block = &config.Provider{Name: ref.Name, Range: ref.Range, Arguments: config.Arguments{Body: body}}
	}
	label := config.ProviderName{Name: block.Name, Alias: block.Alias}.String()
	g.providers[c] = &providerNode{
		vertex: vertex{name: qualified(c.In, "provider."+label), module: c.In},
		need:   providerNeed{c.Source, c.In, block.Name, block.Range},
		block:  block,
		label:  qualified(c.In, label),
	}
	if len(g.providers) == maxProviders+1 {
		g.report(diag.Errorf(&block.Range, "Too many providers", "A run may use at most %d provider configurations.", maxProviders))
	}
	return g.providers[c]
}

func (n *providerNode) link(g *graph) {
	g.report(n.block.Faults)
	g.useAll(&n.vertex, n.block.Arguments.Expressions)
}

// start gives res the process that the checks and the opening use.
func (n *providerNode) start(w *walk, res *result) bool {
	var diags hcl.Diagnostics
	if w.pass == validating { // an unconfigured process serves every alias
		res.process, diags = w.unconfigured(w.ctx, n.need)
	} else {
		res.process, diags = w.processes.first.get(n, func() (*process, hcl.Diagnostics) { return w.start(w.ctx, n.need, n.label) })
	}
	return w.reportUnavailable(&n.vertex, diags)
}

// reportUnavailable reports why v's provider cannot be used, if it cannot. That
// is no error if targets were named, and nothing that was asked for needs v.
func (w *walk) reportUnavailable(v *vertex, diags hcl.Diagnostics) bool {
	if diags.HasErrors() && v.optional && len(w.req.Targets) > 0 {
		w.report(asWarnings(diags, "\n\nNo target needs it, and the blocks that do were not checked."))
		return false
	}
	return w.report(diags)
}

func (n *providerNode) visit(w *walk, res *result) bool {
	modules := w.modulesOf(&n.vertex).all
	switch {
	case w.pass == validating && len(n.block.Arguments.Expressions) == 0:
		return true // Terraform leaves an empty configuration to the plan
	case len(modules) == 0: // then no block that uses it has an instance
		if res.previous != nil {
			res.process = res.previous.process
		}
		return true
	case w.pass == refreshing:
		return n.reconfigure(w, res, modules[0])
	}
	p, body := res.process.provider, n.block.Arguments.Body
	if !w.pass.opens() {
		w.hideLiterals(body, p.ConfigSchema())
	}
	args, ok := n.arguments(w, res.process, modules[0])
	if !ok {
		return false
	}
	if w.pass == opening {
		return w.report(n.configure(w.ctx, w.Engine, res.process, args))
	}
	return w.report(w.fromProvider(p.ValidateConfig(w.ctx, args, body), n.block.Range))
}

func (n *providerNode) arguments(w *walk, p *process, m moduleInstance) (cty.Value, bool) {
	args, diags := w.scopeIn(&n.vertex, m).decode(n.block.Arguments.Body, p.decoder(p.provider.ConfigSchema()))
	return args, w.report(diags)
}

func (n *providerNode) configure(ctx context.Context, e *Engine, p *process, args cty.Value) hcl.Diagnostics {
	p.args = args
	return e.fromProvider(p.provider.Configure(ctx, args, n.block.Arguments.Body), n.block.Range)
}

// reconfigure keeps the previous process if it runs and its arguments still
// hold. A process takes one configuration, so otherwise it starts another.
func (n *providerNode) reconfigure(w *walk, res *result, m moduleInstance) bool {
	// A probe's values may need a provider that was only checked so far.
	old, _ := w.processes.first.get(n, nil)
	if res.previous != nil {
		old = res.previous.process
	}
	args, ok := n.arguments(w, old, m)
	if !ok {
		return false
	}
	if res.previous != nil && !old.ended() && args.RawEquals(old.args) {
		res.process = old
		return true
	}
	fresh, diags := n.another(w.ctx, w.Engine, args)
	if !w.report(diags) {
		return false
	}
	res.process = fresh
	old.supersede()
	return true
}

// another starts and configures one more process, or gives nil.
func (n *providerNode) another(ctx context.Context, e *Engine, args cty.Value) (*process, hcl.Diagnostics) {
	p, diags := e.start(ctx, n.need, n.label)
	if diags.HasErrors() {
		return nil, diags
	}
	secrets, forget := e.secrets.Scope()
	addSecrets(secrets, args, p.provider.ConfigSchema())
	p.afterStop = func(diags hcl.Diagnostics) hcl.Diagnostics {
		defer forget()
		return e.ScrubDiagnostics(diags)
	}
	// The first process has given any warnings about finding and starting it.
	if diags = n.configure(ctx, e, p, args); diags.HasErrors() {
		p.supersede()
		return nil, diags
	}
	return p, diags
}
