package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// addProbe puts the block of Request.Probe in the graph.
func (g *Graph) addProbe() hcl.Diagnostics {
	t, diags := g.parseTarget("address", g.req.Probe)
	if diags.HasErrors() {
		return diags
	}
	if t.block == nil || !t.block.Ephemeral() {
		return diag.Errorf(&t.at, "Invalid address", "Only an ephemeral block can be checked.")
	}
	g.probed = t
	g.addRoot(t.block, t.keys...)
	return nil
}

// dropUnprobedValues leaves out the outputs that were not asked for by name and
// that need a lease which the probed block does not. It refuses a value that
// needs a lease opened from the probed one.
func (g *Graph) dropUnprobedValues() (diags hcl.Diagnostics) {
	block := g.probed.block
	needed, after := map[*Block]bool{}, dependents(block, closure(g.rootNodes()...))
	for _, b := range leasesAmong(closure(block)) {
		needed[b] = true
	}
	dropped := map[Node]bool{}
	for _, wanted := range g.wanted {
		asked := wanted.export != Export{} || len(g.req.Outputs) > 0
		for _, other := range leasesAmong(closure(wanted)) {
			switch {
			case needed[other]:
			case !asked:
				dropped[wanted] = true
			case after[other]:
				diags = append(diags, diag.Errorf(wanted.output.Value.Range().Ptr(), "Value cannot be checked",
					"%s needs %s, which is opened from %s. Check that block instead.", wanted.name, other.name, block.name)...)
			}
		}
	}
	g.wanted = slices.DeleteFunc(g.wanted, func(n *outputNode) bool { return dropped[n] })
	g.roots = slices.DeleteFunc(g.roots, func(r root) bool { return dropped[r.node] })
	return diags
}

// dependents gives n and those of nodes that depend on it, however indirectly.
// Each of nodes must come after its dependencies.
func dependents(n Node, nodes []Node) map[Node]bool {
	found := map[Node]bool{n: true}
	for _, other := range nodes {
		if slices.ContainsFunc(other.common().deps, func(dep Node) bool { return found[dep] }) {
			found[other] = true
		}
	}
	return found
}

// Probed gives the block of Request.Probe, and the nodes that do not depend on it.
func (p *Plan) Probed() (block *Block, others []Node) {
	block = p.graph.probed.block
	after := dependents(block, p.Nodes)
	return block, slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool { return after[n] })
}

// Probed gives the number of the first instance that Request.Probe names.
func (in *Instances) Probed() (int, hcl.Diagnostics) {
	t := &in.frame.probed
	number, ok := t.first(in)
	if !ok {
		return 0, diag.Errorf(&t.at, "No such instance", "%s has no instance at this address.", in.Block.name)
	}
	return number, nil
}
