package eval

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
	keys  keyPath
	index int // among all the instances of its place in the tree
}

// moduleInstances are the instances of one place in the tree of modules.
type moduleInstances struct {
	all      []moduleInstance
	byParent [][]moduleInstance // all, cut up by the instance of the calling module
	partial  bool               // there may be more, which only opening will tell
}

var rootModule = &moduleInstances{all: []moduleInstance{{}}}

// expansionNode finds the instances of a module call. Everything in the module
// depends on it, and so on the call's depends_on. Its own key is that of the call.
type expansionNode struct {
	vertex
	child *config.Tree
}

func (g *Graph) expansion(child *config.Tree) *expansionNode {
	if g.expansions[child] == nil {
		g.expansions[child] = &expansionNode{vertex{name: "the instances of " + child.Path.String(), module: child.Parent}, child}
	}
	return g.expansions[child]
}

func (n *expansionNode) link(g *Graph) {
	g.useRepetition(&n.vertex, n.child.Call.Repetition)
	g.useDependsOn(&n.vertex, n.child.Call.DependsOn)
}

func (n *expansionNode) visit(f *frame) *result {
	call := n.child.Call
	expansions := f.expandAll(call.Repetition, call.Range)
	if expansions == nil {
		return nil
	}
	total := 0
	for _, x := range expansions {
		total += x.count
	}
	modules := &moduleInstances{all: make([]moduleInstance, 0, total), partial: f.modules.partial}
	for _, parent := range f.modules.all {
		x, first := &expansions[parent.index], len(modules.all)
		for i := range x.count {
			modules.all = append(modules.all, moduleInstance{parent.addr.Child(call.Name, x.key(i)), parent.keys.with(x.key(i)), first + i})
		}
		modules.byParent = append(modules.byParent, modules.all[first:])
		modules.partial = modules.partial || !x.known && f.need.has(parent.keys)
	}
	sameAddr := func(a, b moduleInstance) bool { return a.addr == b.addr }
	if earlier := f.results[n]; earlier != nil && !slices.EqualFunc(earlier.modules.all, modules.all, sameAddr) {
		f.report(instancesChanged(n.child.Path.String(), call.Range))
		return nil
	}
	return &result{expansions: expansions, modules: modules}
}

// inputNode is an argument of a module call. It is evaluated in the calling
// module, and has a value for each instance of the module that is called. Its
// own key is that of the call.
type inputNode struct {
	vertex
	expansion *expansionNode
	variable  *config.Variable
	expr      hcl.Expression
}

func (n *inputNode) link(g *Graph) {
	call := n.expansion.child.Call
	g.depend(&n.vertex, n.expansion, call.Range)
	n.picks = append(n.picks, pick{to: n.expansion, keys: []chooser{{own: true}}})
	n.forInstances(func() { g.use(&n.vertex, n.expr, repeatedNames(call.Repetition)...) })
}

func (n *inputNode) visit(f *frame) *result {
	call := f.deps[n.expansion]
	if len(call.modules.all) == 0 && f.mode == validating {
		if _, diags := n.evaluate(f, f.blindScope().with(anyInstance(n.expansion.child.Call.Repetition))); !f.report(diags) {
			return nil
		}
	}
	alike := !n.perInstance && !n.impure // for the instances of one call
	uniform := alike && f.uniform()
	values := slices.Repeat([]cty.Value{cty.DynamicVal}, len(call.modules.all))
	for _, parent := range f.modules.all {
		if !f.need.has(parent.keys) {
			continue
		}
		s, val := f.scopeIn(parent), cty.NilVal
		for i, m := range call.modules.byParent[parent.index] {
			if !f.need.has(m.keys) {
				continue
			}
			if val == cty.NilVal || !alike {
				given, diags := n.evaluate(f, s.with(call.expansions[parent.index].names(i)))
				accepted, ok := f.accept(m, given, diags)
				if !ok {
					return nil
				}
				val = accepted
			}
			if uniform {
				return &result{values: []cty.Value{val}}
			}
			values[m.index] = val
		}
	}
	return &result{values: values}
}

func (n *inputNode) evaluate(f *frame, s scope) (cty.Value, hcl.Diagnostics) {
	val, diags := f.evaluate(s, n.expr)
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
			"The value does not suit the variable %q of %s: %s.", v.Name, module, f.secrets.Scrub(err.Error()))
	}
	return val, diags
}
