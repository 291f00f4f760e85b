package eval

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
)

// An outline shows what an expression does with the value of each reference.
// HCL's own list of references ends at the first step that is not constant, and
// so cannot tell which instance or output module.m[count.index].a needs.
type outline struct {
	tree      hclsyntax.Expression
	iterators []string // of the dynamic blocks around it

	// These are filled in when first needed.
	path    []hclsyntax.Node
	parents map[hclsyntax.Node]hclsyntax.Node
	loops   map[*hclsyntax.IndexExpr][]*hclsyntax.ForExpr
	byName  map[string][]*hclsyntax.ScopeTraversalExpr // by their first name
	sites   map[address][]site
	catches *bool
}

// A site is a value within an expression: that of a node, before the steps that
// the node itself goes on to take. Nothing is known of how the zero site is used.
type site struct {
	node  hclsyntax.Node
	steps hcl.Traversal
}

// sitesOf lists where the expression refers to an address.
func (o *outline) sitesOf(addr address) []site {
	if o.sites == nil {
		o.parents, o.loops = map[hclsyntax.Node]hclsyntax.Node{}, map[*hclsyntax.IndexExpr][]*hclsyntax.ForExpr{}
		o.byName, o.sites = map[string][]*hclsyntax.ScopeTraversalExpr{}, map[address][]site{}
		_ = hclsyntax.Walk(o.tree, o)
	}
	if len(o.sites[addr]) == 0 {
		return []site{{}}
	}
	return o.sites[addr]
}

// Enter records the references, and the parents of the nodes that can be sites.
func (o *outline) Enter(n hclsyntax.Node) hcl.Diagnostics {
	switch n := n.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		o.parents[n] = o.enclosing(n)
		o.byName[n.Traversal.RootName()] = append(o.byName[n.Traversal.RootName()], n)
		if ref, ok := parseReference(n.Traversal); ok {
			o.sites[ref.address] = append(o.sites[ref.address], site{n, ref.rest})
		}
	case *hclsyntax.IndexExpr:
		o.parents[n] = o.enclosing(n)
		for _, outer := range o.path {
			if loop, ok := outer.(*hclsyntax.ForExpr); ok {
				o.loops[n] = append(o.loops[n], loop)
			}
		}
	case *hclsyntax.RelativeTraversalExpr, *hclsyntax.FunctionCallExpr, *hclsyntax.AnonSymbolExpr, *hclsyntax.ParenthesesExpr:
		o.parents[n] = o.enclosing(n)
	}
	o.path = append(o.path, n)
	return nil
}

func (o *outline) Exit(hclsyntax.Node) hcl.Diagnostics {
	o.path = o.path[:len(o.path)-1]
	return nil
}

// enclosing gives the nearest node around n that does more than wrap it.
func (o *outline) enclosing(n hclsyntax.Node) hclsyntax.Node {
	for _, outer := range slices.Backward(o.path) {
		switch outer.(type) {
		case *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr, *hclsyntax.SplatExpr:
			return outer
		}
		if outer.Range() != n.Range() { // package syntax's wrappers have the range of what they hold
			return outer
		}
	}
	return nil
}

// settle moves a site that has no steps left outwards, past parentheses and to
// the traversal that follows it.
func (o *outline) settle(s site) site {
	for len(s.steps) == 0 {
		switch outer := o.parents[s.node].(type) {
		case *hclsyntax.ParenthesesExpr:
			s = site{node: outer}
		case *hclsyntax.RelativeTraversalExpr:
			s = site{outer, outer.Traversal}
		default:
			return s
		}
	}
	return s
}

func (s site) is(part hclsyntax.Expression) bool { return part.Range() == s.node.Range() }

// attribute gives the attribute that is taken from s, and the site of its value.
func (o *outline) attribute(s site) (name string, at hcl.Range, next site) {
	s = o.settle(s)
	if len(s.steps) == 0 {
		return "", at, next
	}
	step := s.steps[0]
	name = config.StepName(step)
	if index, ok := step.(hcl.TraverseIndex); ok && index.Key.Type() == cty.String && !index.Key.IsNull() {
		name = index.Key.AsString()
	}
	return name, step.SourceRange(), site{s.node, s.steps[1:]}
}

// instances follows a value at s whose instances repeat by r. It gives the key
// that chooses among them, which is whole unless the expression has its own, and
// the sites at which single instances turn up.
func (o *outline) instances(s site, r config.Repetition, whole chooser) (chooser, []site) {
	if !hasKeys(r) {
		return chooser{}, []site{s}
	}
	if key, next, ok := o.instance(s, r); ok {
		return key, []site{next}
	}
	if each, ok := o.eachInstance(s, r.ForEach != nil); ok {
		return whole, each
	}
	return whole, []site{{}}
}

// instance gives the key that chooses one of the instances at s, which repeat by
// r, and the site of that instance. ok is false if no single one is chosen.
func (o *outline) instance(s site, r config.Repetition) (key chooser, next site, ok bool) {
	s = o.settle(s)
	if len(s.steps) > 0 {
		if index, ok := s.steps[0].(hcl.TraverseIndex); ok {
			key.fixed = instanceKey(index.Key, r)
		} else if r.ForEach != nil { // under count an attribute is an error, which the check explains
			key.fixed = addrs.StringKey(config.StepName(s.steps[0]))
		}
		return key, site{s.node, s.steps[1:]}, true
	}
	if index, ok := o.parents[s.node].(*hclsyntax.IndexExpr); ok && s.is(index.Collection) {
		return newChooser(index, r, o.loops[index], o.iterators), site{node: index}, true
	}
	return chooser{}, site{}, false
}

// eachInstance gives the sites at which the instances at s turn up, one by one.
// There are none if they are only counted. ok is false if their use is not known.
func (o *outline) eachInstance(s site, byName bool) (sites []site, ok bool) {
	s = o.settle(s)
	if len(s.steps) > 0 {
		return []site{{s.node, s.steps[1:]}}, true
	}
	switch outer := o.parents[s.node].(type) {
	case *hclsyntax.IndexExpr:
		return []site{{node: outer}}, s.is(outer.Collection)
	case *hclsyntax.SplatExpr:
		return []site{{node: outer.Item}}, !byName && s.is(outer.Source) && s.node != hclsyntax.Node(outer.Item)
	case *hclsyntax.ForExpr:
		for _, item := range o.byName[outer.ValVar] {
			if outer.Range().Overlaps(item.Range()) && !outer.CollExpr.Range().Overlaps(item.Range()) {
				sites = append(sites, site{item, item.Traversal[1:]})
			}
		}
		return sites, s.is(outer.CollExpr)
	case *hclsyntax.FunctionCallExpr:
		if len(outer.Args) != 1 || outer.ExpandFinal {
			return nil, false
		}
		switch functionName(outer) {
		case "length", "keys":
			return nil, true
		case "values":
			return o.eachInstance(site{node: outer}, false)
		case "one":
			return []site{{node: outer}}, true
		}
	}
	return nil, false
}

// bareReference gives the reference that is all of an expression, if there is one.
func bareReference(expr hcl.Expression) (reference, bool) {
	tree := nativeTree(expr)
	if wrap, ok := tree.(*hclsyntax.TemplateWrapExpr); ok {
		tree = wrap.Wrapped
	}
	traversal, ok := tree.(*hclsyntax.ScopeTraversalExpr)
	if !ok {
		return reference{}, false
	}
	ref, ok := parseReference(traversal.Traversal)
	return ref, ok && len(ref.rest) == 0
}

func functionName(call *hclsyntax.FunctionCallExpr) string {
	return strings.TrimPrefix(call.Name, "core::")
}

// nativeTree gives expr, which may be nil, as a tree that can be walked.
func nativeTree(expr hcl.Expression) hclsyntax.Expression {
	if tree, native := expr.(hclsyntax.Expression); native || expr == nil {
		return tree
	}
	return syntax.Bound(syntax.FromJSON(expr))
}
