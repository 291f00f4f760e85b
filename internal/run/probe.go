package run

import (
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/provider"
)

// A Probe opens one instance again and again, outside the tracker.
type Probe struct {
	Addr addrs.AbsResourceInstance

	engine   *Engine
	block    *block
	number   int
	instance eval.Instance
}

// Probe takes the place of Open. It opens what the instance that Request.Probe
// names needs, and what the values need, but not the instance. Before it opens
// anything it calls announce with how many leases that is, as far as is known.
// Close the probe's own leases before the engine.
func (e *Engine) Probe(ctx context.Context, announce func(others int)) (*Probe, hcl.Diagnostics) {
	t := e.newTask(ctx, e.req.Hooks)
	if !t.check() {
		return nil, t.diagnostics()
	}
	probed, nodes := e.plan.Probed()
	others := 0
	for _, n := range nodes {
		if b, ok := n.(*eval.Block); ok {
			others += e.plan.Leases[b]
		}
	}
	announce(others)
	p := &Probe{engine: e, block: e.blocks[probed]}
	steps, ok := t.open(nodes)
	if !ok || !p.prepare(t, steps) {
		return nil, t.diagnostics()
	}
	return p, t.diagnostics()
}

// prepare evaluates the probed instance's arguments.
func (p *Probe) prepare(t *task, steps map[eval.Node]*progress) bool {
	b := p.block
	var parts []*leaseSet
	for _, dep := range t.plan.Dependencies(b.Block) {
		parts = append(parts, steps[dep].leases)
	}
	b.under = new(leaseSets).union(parts)

	var diags hcl.Diagnostics
	b.instances, diags = t.values.Instances(t.ctx, b.Block)
	if !t.report(diags) {
		return false
	}
	p.number, diags = b.instances.Probed()
	if !t.report(diags) {
		return false
	}
	p.instance, diags = b.instances.Instance(t.ctx, p.number, &t.secrets)
	p.Addr = p.instance.Addr
	return t.report(diags)
}

// Fresh starts and configures another process of the instance's provider. The
// caller may stop it, and otherwise Engine.Close does.
func (p *Probe) Fresh(ctx context.Context) (*provider.Provider, hcl.Diagnostics) {
	c := p.block.configuration
	fresh, diags := p.engine.startAnother(ctx, c.Provider, c.process.args)
	if fresh == nil {
		return nil, diags
	}
	return fresh.provider, diags
}

// Open opens a new lease on a process from Fresh. It is the caller's to close.
// The diagnostics are not scrubbed, so that they can be searched for secrets.
func (p *Probe) Open(ctx context.Context, on *provider.Provider) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	reg, _, diags := p.block.open(ctx, p.instance, on)
	return reg, eval.Placed(diags, p.block.Resource.Range)
}

// Values gives what Engine.Open would, if the instance had the value val. A
// value that needs another instance of its block is an error.
func (p *Probe) Values(ctx context.Context, val cty.Value) ([]Value, hcl.Diagnostics) {
	results := slices.Repeat([]cty.Value{cty.DynamicVal}, p.block.instances.Len())
	results[p.number] = val
	p.engine.outdated.Store(true)
	s, diags := p.engine.snapshotAfter(ctx, func() { p.engine.values.Set(p.block.instances, results) })
	return s.Values, diags
}
