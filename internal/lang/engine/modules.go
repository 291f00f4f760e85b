package engine

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// moduleInstance is one instance of a module.
type moduleInstance struct {
	addr  addrs.ModuleInstance
	index int // among all the instances of its place in the tree
}

// moduleInstances are the instances of one place in the tree of modules.
type moduleInstances struct {
	all      []moduleInstance
	byParent []moduleGroup
	partial  bool // there may be more, which only opening will tell
}

// moduleGroup is what a call comes to in one instance of the calling module.
type moduleGroup struct {
	expansion
	instances []moduleInstance
}

var rootInstances = &moduleInstances{all: []moduleInstance{{}}}

// modulesOf gives the instances that v is evaluated in.
func (w *walk) modulesOf(v *vertex) *moduleInstances {
	if v.home == nil {
		return rootInstances
	}
	return w.results[v.home].modules
}

// expansionNode finds the instances of a module call. Everything in the module
// depends on it, and so on the call's depends_on.
type expansionNode struct {
	vertex
	child *config.Tree
}

func (g *graph) expansion(child *config.Tree) *expansionNode {
	if g.expansions[child] == nil {
		g.expansions[child] = &expansionNode{vertex{name: "the instances of " + child.Path.String(), module: child.Parent}, child}
	}
	return g.expansions[child]
}

func (n *expansionNode) link(g *graph) {
	g.use(&n.vertex, repetitionExpr(n.child.Call.Repetition))
	g.useDependsOn(&n.vertex, n.child.Call.DependsOn)
}

func (n *expansionNode) visit(w *walk, res *result) bool {
	call, parents := n.child.Call, w.modulesOf(&n.vertex)
	expansions, ok := w.expandAll(&n.vertex, call.Repetition, call.Range)
	if !ok {
		return false
	}
	total := 0
	for _, x := range expansions {
		total += x.count
	}
	modules := &moduleInstances{all: make([]moduleInstance, 0, total), partial: parents.partial}
	for p, x := range expansions {
		first := len(modules.all)
		for i := range x.count {
			modules.all = append(modules.all, moduleInstance{parents.all[p].addr.Child(call.Name, x.key(i)), first + i})
		}
		modules.byParent = append(modules.byParent, moduleGroup{x, modules.all[first:]})
		modules.partial = modules.partial || !x.known
	}
	if res.previous != nil && !slices.Equal(res.previous.modules.all, modules.all) {
		return w.report(instancesChanged(n.child.Path.String(), call.Range))
	}
	res.modules = modules
	return true
}

// inputNode is an argument of a module call. It is evaluated in the calling
// module, and has a value for each instance of the module that is called.
type inputNode struct {
	vertex
	expansion *expansionNode
	variable  *config.Variable
	expr      hcl.Expression
}

func (n *inputNode) link(g *graph) {
	call := n.expansion.child.Call
	g.depend(&n.vertex, n.expansion, call.Range)
	g.use(&n.vertex, n.expr, repeatedNames(call.Repetition)...)
}

func (n *inputNode) visit(w *walk, res *result) bool {
	parents, children := w.modulesOf(&n.vertex).all, w.results[n.expansion].modules
	if len(children.all) == 0 && w.pass == validating {
		_, diags := n.evaluate(w, w.blindScope(&n.vertex).with(anyInstance(n.expansion.child.Call.Repetition)))
		return w.report(diags)
	}
	alike := !n.perInstance && !n.impure // for the instances of one call
	uniform := alike && w.uniform(&n.vertex)
	for p, group := range children.byParent {
		s := w.scopeIn(&n.vertex, parents[p])
		for i, m := range group.instances {
			if alike && i > 0 {
				res.values = append(res.values, res.values[len(res.values)-1])
				continue
			}
			val, diags := n.evaluate(w, s.with(group.names(i)))
			if !w.report(inModule(m, diags)) {
				return false
			}
			if res.values = append(res.values, val); uniform {
				return true
			}
		}
	}
	return true
}

func (n *inputNode) evaluate(w *walk, s scope) (cty.Value, hcl.Diagnostics) {
	val, diags := w.evaluate(n.name, s, n.expr)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	v, module := n.variable, n.expansion.child.Path
	if !v.Ephemeral && isEphemeral(val) {
		return cty.NilVal, diag.Errorf(n.expr.Range().Ptr(), "Ephemeral value in an ordinary variable",
			"This value is ephemeral, but the variable %q of %s does not have ephemeral = true.", v.Name, module)
	}
	val, err := v.Convert(val)
	if err != nil {
		return cty.NilVal, diag.Errorf(n.expr.Range().Ptr(), "Invalid value for variable",
			"The value does not suit the variable %q of %s: %s.", v.Name, module, w.Scrub(err.Error()))
	}
	return val, diags
}

// inModule says which instance of a module diags are about, unless the root.
func inModule(m moduleInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	if m.addr.IsRoot() || len(diags) == 0 {
		return diags
	}
	return annotated(diags, "\n\nThis is in "+m.addr.String()+".")
}
