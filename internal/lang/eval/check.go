package eval

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
)

// A Plan is what a request needs.
type Plan struct {
	// Nodes has each node that is needed, after those that it depends on.
	Nodes []Node
	// Leases is how many instances of each ephemeral block are needed, as far as
	// that is known before anything opens.
	Leases map[*Block]int

	graph  *Graph
	needed map[Node]*selection
}

// Dependencies lists the nodes that n needs directly.
func (p *Plan) Dependencies(n Node) []Node {
	return slices.DeleteFunc(slices.Clone(n.common().deps), func(dep Node) bool { return p.needed[dep] == nil })
}

// Requested lists the nodes whose values are asked for.
func (p *Plan) Requested() []Node {
	nodes := make([]Node, len(p.graph.wanted))
	for i, n := range p.graph.wanted {
		nodes[i] = n
	}
	return nodes
}

// A Draft is arguments for a provider to validate. Parts of them may be unknown.
type Draft struct {
	Of   Node // a *Block or a *Provider
	Args cty.Value
	// Instance is zero unless the instances of the block may differ.
	Instance addrs.AbsResourceInstance
}

// Check works out what the request needs, and looks for the errors in that which
// do not depend on any block's result. The plan is nil after an error, but there
// may be drafts all the same.
func (g *Graph) Check(ctx context.Context) (*Plan, []Draft, hcl.Diagnostics) {
	if len(g.roots) == 0 {
		return nil, nil, g.nothingToOpen()
	}
	p, nodes, diags := g.check(ctx, checking)
	if !diags.HasErrors() {
		diags = append(diags, g.checkTargets(func(b *Block) *Instances { return p.results[b].instances })...)
	}
	if diags.HasErrors() {
		return nil, p.drafts, diags
	}
	plan := &Plan{Nodes: nodes, Leases: map[*Block]int{}, graph: g, needed: p.needed}
	for _, b := range leasesAmong(nodes) {
		plan.Leases[b] = p.results[b].instances.Len()
	}
	return plan, p.drafts, diags
}

// Validate makes the checks of Check on every instance of what the request
// refers to, and on every other ephemeral block. In a configuration with no
// managed resource or module it checks all the other blocks too. It reads no
// state, and takes a variable that was given no value as unknown.
func (g *Graph) Validate(ctx context.Context) ([]Draft, hcl.Diagnostics) {
	g.addRest()
	diags := g.takeDiagnostics()
	if diags.HasErrors() {
		return nil, diags
	}
	p, _, more := g.check(ctx, validating)
	return p.drafts, append(diags, more...)
}

// check makes a pass over the nodes that are needed. It starts again if that
// shows that a managed resource needs more of the configuration.
func (g *Graph) check(ctx context.Context, m mode) (*pass, []Node, hcl.Diagnostics) {
	for {
		p, nodes := g.newPass(m, nil), closure(g.rootNodes()...)
		// A missing value or state is reported at once, before any provider starts.
		diags := g.readVariables(m, nodes)
		if m == checking && !diags.HasErrors() {
			p.needed = g.needs(ctx, nodes)
			nodes = slices.DeleteFunc(nodes, func(n Node) bool { return p.needed[n] == nil })
			diags = append(diags, g.readState(ctx, nodes)...)
		}
		if !diags.HasErrors() {
			diags = append(diags, p.visitAll(ctx, nodes)...)
		}
		if diags.HasErrors() {
			return p, nodes, diags
		}
		grew := g.linkRepetitions(nodes)
		diags = append(diags, g.takeDiagnostics()...)
		if diags.HasErrors() || !grew {
			return p, nodes, diags
		}
	}
}

// visitAll goes on after an error, with all that does not depend on it.
func (p *pass) visitAll(ctx context.Context, nodes []Node) (diags hcl.Diagnostics) {
	defer p.askAhead(ctx, nodes).Wait()
	for _, n := range nodes {
		if ctx.Err() != nil {
			break
		}
		f := p.newFrame(ctx, n, func(dep Node) *result { return p.results[dep] })
		if provider, ok := n.(*Provider); ok && f == nil { // that it is missing is an error of its own
			_, more := p.outside.Providers.ConfigSchema(ctx, provider)
			diags = append(diags, p.unavailable(&provider.vertex, more)...)
		}
		if f == nil {
			continue
		}
		if f.checkAttributes() {
			p.results[n] = n.visit(f)
		}
		diags = append(diags, f.diags...)
	}
	if ctx.Err() != nil {
		return append(diags, Cancelled()...)
	}
	return diags
}

// askAhead has all the providers start side by side. The pass asks each of them
// again in its turn, and reports their errors then.
func (p *pass) askAhead(ctx context.Context, nodes []Node) *sync.WaitGroup {
	group := new(sync.WaitGroup)
	for _, n := range nodes {
		switch n := n.(type) {
		case *Provider:
			group.Go(func() { _, _ = p.outside.Providers.ConfigSchema(ctx, n) })
		case *functionNode:
			group.Go(func() { _, _ = p.function(ctx, n.need, n.call) })
		}
	}
	return group
}

// unavailable gives the reason why v's provider cannot be used. That is no error
// if targets were named, and nothing that was asked for needs v.
func (g *Graph) unavailable(v *vertex, diags hcl.Diagnostics) hcl.Diagnostics {
	if diags.HasErrors() && v.optional && len(g.req.Targets) > 0 {
		return asWarnings(diags, "\n\nNo target needs it, and the blocks that do were not checked.")
	}
	return diags
}

// checkAttributes checks what the node takes from resources against their types.
func (f *frame) checkAttributes() bool {
	ok := true
	for _, u := range f.uses {
		if r := resourceOf(u.to); r != nil && !u.self {
			ok = f.report(u.checkAttribute(r, f.deps[u.to])) && ok
		}
	}
	return ok
}
