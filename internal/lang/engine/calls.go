package engine

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// callNode is the value of module.NAME, with only some of the outputs: those
// that one or more expressions take from it.
type callNode struct {
	vertex
	child     *config.Tree
	names     []string
	expansion *expansionNode
	outputs   []node // one for each of names
}

type callKey struct {
	child   *config.Tree
	outputs string // their names, in order
}

// useCalls notes which outputs the references of one expression need.
func (g *graph) useCalls(v *vertex, expr hclsyntax.Expression, refs []reference) {
	if len(refs) == 0 {
		return
	}
	needs, lenient := outputsNeeded(v.module, expr), mayCatchErrors(expr)
	for _, ref := range refs {
		need, found := needs[ref.name]
		if found && need == nil { // an earlier reference has dealt with it
			continue
		}
		needs[ref.name] = nil
		child := v.module.Children[ref.name]
		if !g.readable(child) {
			v.uses = append(v.uses, use{reference: ref})
			continue
		}
		u := &callUse{ref, map[string]bool{}}
		v.calls = append(v.calls, u)
		if !found || need.all {
			for name := range child.Outputs {
				u.outputs[name] = true
			}
			continue
		}
		for _, o := range need.outputs {
			switch {
			case child.Outputs[o.name] != nil:
				u.outputs[o.name] = true
			case !lenient && g.errors < maxErrors:
				g.report(diag.Errorf(&o.at, "Unsupported attribute", "%s has no output %q.%s", child.Path, o.name, offer(o.name, sortedKeys(child.Outputs))))
			}
		}
	}
}

// mayCatchErrors reports whether expr may skip a part of itself, or go on after
// it has failed. That part may then name an output that does not exist.
func mayCatchErrors(expr hclsyntax.Expression) bool {
	found := false
	_ = hclsyntax.VisitAll(expr, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.FunctionCallExpr:
			found = found || functionName(n) == "try" || functionName(n) == "can"
		case *hclsyntax.ConditionalExpr, *hclsyntax.BinaryOpExpr, *hclsyntax.SplatExpr, *hclsyntax.ForExpr:
			found = true
		}
		return nil
	})
	return found
}

// linkCalls makes v depend on the outputs that useCalls has noted. All of v's
// expressions share one scope, and so one value for each call.
func (g *graph) linkCalls(v *vertex) {
	var merged []*callUse
	byName := map[string]*callUse{}
	for _, u := range v.calls {
		if byName[u.name] == nil {
			byName[u.name], merged = u, append(merged, u)
		}
		for name := range u.outputs {
			byName[u.name].outputs[name] = true
		}
	}
	v.calls = nil
	for _, u := range merged {
		child, names := v.module.Children[u.name], sortedKeys(u.outputs)
		key := callKey{child, strings.Join(names, " ")}
		if g.calls[key] == nil {
			g.calls[key] = &callNode{vertex: vertex{name: child.Path.String(), module: v.module}, child: child, names: names}
		}
		v.uses = append(v.uses, use{reference: u.reference, to: g.calls[key]})
		g.depend(v, g.calls[key], u.at)
	}
}

// dependOnCall makes v wait for the output that depends_on names, or else for
// every ephemeral block in the module. Nothing else there has an effect.
func (g *graph) dependOnCall(v *vertex, ref reference) {
	child := v.module.Children[ref.name]
	if !g.readable(child) {
		return
	}
	g.depend(v, g.expansion(child), ref.at)
	if i := slices.IndexFunc(ref.rest, func(step hcl.Traverser) bool { return stepName(step) != "" }); i >= 0 {
		if output := g.lookup(child, address{kind: outputKind, name: stepName(ref.rest[i])}); output != nil {
			g.depend(v, output, ref.at)
			return
		}
	}
	for _, block := range g.ephemeralBlocks(child) {
		g.depend(v, block, ref.at)
	}
}

// ephemeralBlocks lists those in a module and below it, and reports the modules
// there that cannot be read.
func (g *graph) ephemeralBlocks(module *config.Tree) []*resourceNode {
	if !g.readable(module) {
		return nil
	}
	var blocks []*resourceNode
	for _, addr := range resourcesOf(module) {
		if addr.Mode == addrs.EphemeralResourceMode {
			blocks = append(blocks, g.block(module, addr))
		}
	}
	for _, name := range sortedKeys(module.Children) {
		blocks = append(blocks, g.ephemeralBlocks(module.Children[name])...)
	}
	return blocks
}

// readable reports whether a module can be used, and the first time why not.
// That is only a warning if nothing that was asked for needs the module.
func (g *graph) readable(module *config.Tree) bool {
	if !module.Faults.HasErrors() {
		return true
	}
	if !g.faulted[module] && g.errors < maxErrors {
		g.faulted[module] = true
		if g.optional && !module.PastLimit {
			g.report(asWarnings(module.Faults, "\n\n"+module.Path.String()+" was not checked."))
		} else {
			g.report(neededThrough(module.Faults, chain(g.path, module.Path.String())))
		}
	}
	return false
}

func (n *callNode) link(g *graph) {
	n.expansion = g.expansion(n.child)
	g.depend(&n.vertex, n.expansion, n.child.Call.Range)
	for _, name := range n.names {
		output := g.lookup(n.child, address{kind: outputKind, name: name})
		n.outputs = append(n.outputs, output)
		g.depend(&n.vertex, output, n.child.Outputs[name].Range)
	}
}

func (n *callNode) visit(w *walk, res *result) bool {
	typed := n.typed()
	for _, group := range w.results[n.expansion].modules.byParent {
		objects := make([]cty.Value, group.count)
		for i, m := range group.instances {
			outputs := make(map[string]cty.Value, len(n.names))
			for j, name := range n.names {
				outputs[name] = w.results[n.outputs[j]].in(m)
			}
			objects[i] = cty.ObjectVal(outputs)
		}
		val := group.gather(objects)
		if typed && len(objects) > 0 {
			val = asCollection(val, n.child.Call.Repetition)
		}
		res.values = append(res.values, val)
	}
	return true
}

// typed reports whether every output of the module has a fixed type. Terraform
// then gives its instances as a list or a map.
func (n *callNode) typed() bool {
	for _, o := range n.child.Outputs {
		if o.Type.HasDynamicTypes() {
			return false
		}
	}
	return len(n.child.Outputs) > 0
}

// asCollection turns a tuple of instances into a list, or an object into a map.
func asCollection(val cty.Value, r config.Repetition) cty.Value {
	switch {
	case r.Count != nil && cty.CanListVal(val.AsValueSlice()):
		return cty.ListVal(val.AsValueSlice())
	case r.ForEach != nil && cty.CanMapVal(val.AsValueMap()):
		return cty.MapVal(val.AsValueMap())
	}
	return val
}
