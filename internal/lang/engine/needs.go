package engine

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
)

// outputNeeds is what an expression takes from one module call.
type outputNeeds struct {
	all     bool // some use of the call is not known to take only one output
	outputs []namedOutput
}

type namedOutput struct {
	name string
	at   hcl.Range
}

// level is how far an expression has gone into the value of a module call.
type level int

const (
	instanceList   level = iota // the instances, by number
	instanceMap                 // the instances, by key
	singleInstance              // an object of outputs
)

// outputsNeeded finds, for each call of module that expr refers to, the outputs
// that it can reach. HCL's own list of references ends at the first step that is
// not constant, which would make module.m[count.index].a need every output.
func outputsNeeded(module *config.Tree, expr hclsyntax.Expression) map[string]*outputNeeds {
	x := indexExpression(expr)
	needs := map[string]*outputNeeds{}
	for _, root := range x.roots["module"] {
		ref, ok := parseReference(root.Traversal)
		call := module.Calls[ref.name]
		if !ok || call == nil {
			continue
		}
		if needs[ref.name] == nil {
			needs[ref.name] = &outputNeeds{}
		}
		at := singleInstance
		if call.Count != nil {
			at = instanceList
		} else if call.ForEach != nil {
			at = instanceMap
		}
		x.follow(needs[ref.name], root, ref.rest, at)
	}
	return needs
}

// expressionIndex lets a search go outwards from a reference.
type expressionIndex struct {
	path    []hclsyntax.Node
	parents map[hclsyntax.Node]hclsyntax.Node
	roots   map[string][]*hclsyntax.ScopeTraversalExpr // by their first name
}

func indexExpression(expr hclsyntax.Expression) *expressionIndex {
	x := &expressionIndex{parents: map[hclsyntax.Node]hclsyntax.Node{}, roots: map[string][]*hclsyntax.ScopeTraversalExpr{}}
	_ = hclsyntax.Walk(expr, x)
	return x
}

// Enter records the parents of the nodes that follow can stand on.
func (x *expressionIndex) Enter(n hclsyntax.Node) hcl.Diagnostics {
	switch n := n.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		x.roots[n.Traversal.RootName()] = append(x.roots[n.Traversal.RootName()], n)
		x.parents[n] = x.enclosing(n)
	case *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr, *hclsyntax.FunctionCallExpr, *hclsyntax.AnonSymbolExpr:
		x.parents[n] = x.enclosing(n)
	}
	x.path = append(x.path, n)
	return nil
}

func (x *expressionIndex) Exit(hclsyntax.Node) hcl.Diagnostics {
	x.path = x.path[:len(x.path)-1]
	return nil
}

// enclosing gives the nearest node around n that does more than wrap it.
func (x *expressionIndex) enclosing(n hclsyntax.Node) hclsyntax.Node {
	for i := len(x.path) - 1; i >= 0; i-- {
		switch outer := x.path[i].(type) {
		case *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr, *hclsyntax.SplatExpr:
			return outer
		default: // package syntax's wrappers have the range of what they hold
			if outer.Range() != n.Range() {
				return outer
			}
		}
	}
	return nil
}

// follow adds what is taken from the value of n, once steps are applied to it.
func (x *expressionIndex) follow(needs *outputNeeds, n hclsyntax.Node, steps hcl.Traversal, at level) {
	if at != singleInstance && len(steps) > 0 {
		at, steps = singleInstance, steps[1:]
	}
	if len(steps) > 0 {
		name := stepName(steps[0])
		if index, ok := steps[0].(hcl.TraverseIndex); ok && index.Key.Type() == cty.String {
			name = index.Key.AsString()
		}
		needs.all = needs.all || name == ""
		needs.outputs = append(needs.outputs, namedOutput{name, steps[0].SourceRange()})
		return
	}
	if !x.followOutwards(needs, n, at) {
		needs.all = true
	}
}

// followOutwards goes on to the expression around n, if it is one of those
// whose use of n is known.
func (x *expressionIndex) followOutwards(needs *outputNeeds, n hclsyntax.Node, at level) bool {
	is := func(part hclsyntax.Expression) bool { return part.Range() == n.Range() }
	switch outer := x.parents[n].(type) {
	case *hclsyntax.RelativeTraversalExpr:
		x.follow(needs, outer, outer.Traversal, at)
	case *hclsyntax.IndexExpr:
		if at == singleInstance || !is(outer.Collection) {
			return false
		}
		x.follow(needs, outer, nil, singleInstance)
	case *hclsyntax.SplatExpr:
		if at == instanceMap || !is(outer.Source) || n == hclsyntax.Node(outer.Item) {
			return false
		}
		x.follow(needs, outer.Item, nil, singleInstance)
	case *hclsyntax.ForExpr:
		if at == singleInstance || !is(outer.CollExpr) {
			return false
		}
		for _, item := range x.roots[outer.ValVar] {
			if outer.Range().Overlaps(item.Range()) && !outer.CollExpr.Range().Overlaps(item.Range()) {
				x.follow(needs, item, item.Traversal[1:], singleInstance)
			}
		}
	case *hclsyntax.FunctionCallExpr:
		return at != singleInstance && len(outer.Args) == 1 && !outer.ExpandFinal && x.followCall(needs, outer)
	default:
		return false
	}
	return true
}

// followCall goes through a function whose one argument is all the instances.
func (x *expressionIndex) followCall(needs *outputNeeds, call *hclsyntax.FunctionCallExpr) bool {
	switch functionName(call) {
	case "length", "keys":
	case "values":
		x.follow(needs, call, nil, instanceList)
	case "one":
		x.follow(needs, call, nil, singleInstance)
	default:
		return false
	}
	return true
}

func functionName(call *hclsyntax.FunctionCallExpr) string {
	return strings.TrimPrefix(call.Name, "core::")
}
