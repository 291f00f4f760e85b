package eval

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
)

// callNode is the value of module.NAME, with only the members that the
// expressions of some node take from it.
type callNode struct {
	vertex
	child     *config.Tree
	members   []member
	expansion *expansionNode
}

// member is a part of a module instance's value: an output or, for an expression
// on the command line, a block or a call within the module.
type member struct {
	names []string // that lead to it, such as ephemeral, TYPE and NAME
	node  Node
}

type callKey struct {
	child   *config.Tree
	members string // their names, in order
}

// link picks no instance of the members. Those that use the node pick their own.
func (n *callNode) link(g *Graph) {
	at := n.child.Call.Range
	n.expansion = g.expansion(n.child)
	g.depend(&n.vertex, n.expansion, at)
	n.picks = append(n.picks, pick{to: n.expansion, keys: []chooser{{fixed: absentKey}}})
	for _, m := range n.members {
		if output, ok := m.node.(*outputNode); ok {
			at = output.output.Range
		}
		g.depend(&n.vertex, m.node, at)
	}
}

func (n *callNode) visit(f *frame) *result {
	call, typed := f.deps[n.expansion], n.typed()
	res := &result{}
	for parent, x := range call.expansions {
		objects := make([]cty.Value, x.count)
		for i, m := range call.modules.byParent[parent] {
			objects[i] = n.valueIn(f, m)
		}
		val := x.gather(objects)
		if typed && x.known && len(objects) > 0 {
			val = asCollection(val, n.child.Call.Repetition)
		}
		res.values = append(res.values, val)
	}
	return res
}

func (n *callNode) valueIn(f *frame, m moduleInstance) cty.Value {
	members := make(bindings, len(n.members))
	for _, member := range n.members {
		val := f.deps[member.node].in(m)
		if output, ok := member.node.(*outputNode); ok && val == cty.DynamicVal {
			val = cty.UnknownVal(output.output.Type.WithoutOptionalAttributesDeep())
		}
		members.set(member.names, val)
	}
	return cty.ObjectVal(members.values())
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
