package engine

import (
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// A Probe opens one instance again and again, outside the tracker.
type Probe struct {
	Addr addrs.AbsResourceInstance

	engine *Engine
	plan   *plan
	lease  lease // all but its registration
}

// addProbe puts the block of Request.Probe in the graph.
func (e *Engine) addProbe() hcl.Diagnostics {
	t, diags := e.parseTarget("address", e.req.Probe)
	if diags.HasErrors() {
		return diags
	}
	if t.block == nil || !t.block.leases() {
		return diag.Errorf(&t.at, "Invalid address", "Only an ephemeral block can be checked.")
	}
	e.probed = t
	e.addRoot(t.block)
	return nil
}

// Probe takes the place of Open. It opens what the instance that Request.Probe
// names needs, and what the values need, but not the instance. Before it opens
// anything it calls announce with how many leases that is, as far as is known.
// Close the probe's own leases before the engine.
func (e *Engine) Probe(ctx context.Context, announce func(others int)) (*Probe, hcl.Diagnostics) {
	w, block := e.newWalk(ctx), e.probed.block
	if !w.report(e.dropUnprobedValues()) {
		return nil, w.diagnostics()
	}
	nodes, ok := w.check(checking, e.roots)
	if !ok {
		return nil, w.diagnostics()
	}
	after := dependents(block, nodes)
	nodes = slices.DeleteFunc(nodes, func(n node) bool { return after[n] })
	others := 0
	for _, n := range nodes {
		if b := w.results[n].block; b != nil && b.node.leases() {
			others += b.total
		}
	}
	announce(others)
	if !w.open(nodes) {
		return nil, w.diagnostics()
	}
	p, ok := block.plan(w)
	if !ok {
		return nil, w.diagnostics()
	}
	for i := range p.total {
		if addr := p.addr(i); e.probed.matches(addr) {
			l := lease{instance: instance{block, addr, i, w.leasesUnder(&block.vertex)}, process: p.process}
			var diags hcl.Diagnostics
			if l.scope, l.args, diags = p.arguments(w, i); !w.report(ofInstance(addr, diags)) {
				return nil, w.diagnostics()
			}
			return &Probe{Addr: addr, engine: e, plan: p, lease: l}, w.diagnostics()
		}
	}
	w.report(diag.Errorf(&e.probed.at, "No such instance", "%s has no instance at this address.", block.name))
	return nil, w.diagnostics()
}

// dropUnprobedValues leaves out the outputs that were not asked for by name and
// that need a lease which the probed block does not. It refuses a value that
// needs a lease opened from the probed one.
func (e *Engine) dropUnprobedValues() (diags hcl.Diagnostics) {
	block, nodes := e.probed.block, closure(e.roots...)
	needed, after := map[node]bool{}, dependents(block, nodes)
	for _, n := range closure(block) {
		needed[n] = true
	}
	dropped := map[node]bool{}
	for _, wanted := range e.wanted {
		asked := wanted.export != Export{} || len(e.req.Outputs) > 0
		for _, n := range closure(wanted) {
			switch other, ok := n.(*resourceNode); {
			case !ok || !other.leases() || needed[n]:
			case !asked:
				dropped[wanted] = true
			case after[n]:
				diags = append(diags, diag.Errorf(wanted.output.Value.Range().Ptr(), "Value cannot be checked",
					"%s needs %s, which is opened from %s. Check that block instead.", wanted.name, other.name, block.name)...)
			}
		}
	}
	e.wanted = slices.DeleteFunc(e.wanted, func(n *outputNode) bool { return dropped[n] })
	e.roots = slices.DeleteFunc(e.roots, func(n node) bool { return dropped[n] })
	return diags
}

// dependents gives n and those of nodes that depend on it, however indirectly.
// Each of nodes must come after its dependencies.
func dependents(n node, nodes []node) map[node]bool {
	found := map[node]bool{n: true}
	for _, other := range nodes {
		if slices.ContainsFunc(other.common().deps, func(dep node) bool { return found[dep] }) {
			found[other] = true
		}
	}
	return found
}

// Fresh starts and configures another process of the instance's provider. The
// caller may stop it, and otherwise Engine.Close does.
func (p *Probe) Fresh(ctx context.Context) (*provider.Provider, hcl.Diagnostics) {
	fresh, diags := p.plan.node.provider.another(ctx, p.engine, p.plan.process.args)
	if fresh == nil {
		return nil, diags
	}
	return fresh.provider, diags
}

// Open opens a new lease on a process from Fresh. It is the caller's to close.
// The diagnostics are not scrubbed, so that they can be searched for secrets.
func (p *Probe) Open(ctx context.Context, on *provider.Provider) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	l := p.lease
	diags := l.open(ctx, on)
	return l.registration, placed(diags, l.block.resource.Range)
}

// Values gives what Engine.Open would, if the instance had the value val. A
// value that needs another instance of its block is an error.
func (p *Probe) Values(ctx context.Context, val cty.Value) ([]Value, hcl.Diagnostics) {
	values := slices.Repeat([]cty.Value{cty.DynamicVal}, p.plan.total)
	values[p.lease.number] = val
	return p.engine.currentValues(ctx, func() { p.engine.current.setLeases(p.plan, values) })
}
