package eval

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// instanceNames are what only some expressions of a block may use.
var instanceNames = map[string]struct {
	attributes []string
	where      string
}{
	"count": {[]string{"index"}, "the arguments and conditions of a block that has count"},
	"each":  {[]string{"key", "value"}, "the arguments and conditions of a block that has for_each"},
	"self":  {nil, "a postcondition"},
}

// use adds the references of an expression, which may be nil. allowed are the
// instanceNames that it may use.
func (g *Graph) use(v *vertex, expr hcl.Expression, allowed ...string) {
	if expr != nil {
		g.useAll(v, []config.Expression{{Expression: expr}}, allowed...)
	}
}

func (g *Graph) useConditions(v *vertex, conditions []config.Condition, allowed ...string) {
	for _, c := range conditions {
		g.use(v, c.Condition, allowed...)
		g.use(v, c.Message, allowed...)
	}
}

func (g *Graph) useAll(v *vertex, exprs []config.Expression, allowed ...string) {
	for _, expr := range exprs {
		g.useExpression(v, expr, chooser{}, allowed)
	}
}

// useRepetition adds the references of count, for_each or enabled. Under
// for_each = B, where B has for_each too, each instance needs only its namesake.
func (g *Graph) useRepetition(v *vertex, r config.Repetition) {
	for _, expr := range repetitionExprs(r) {
		namesake := r.ForEach != nil && g.repetitionBehind(v.module, expr.Expression).ForEach != nil
		g.useExpression(v, expr, chooser{own: namesake}, nil)
	}
}

// useValue adds the references of the expression that gives a node its value.
// An alias needs only those instances that are needed of it.
func (g *Graph) useValue(n Node, expr hcl.Expression) {
	v := n.common()
	v.alias = hasKeys(g.repetitionOf(n))
	g.useExpression(v, config.Expression{Expression: expr}, chooser{own: v.alias}, nil)
}

// useExpression adds the references of expr. whole chooses the instances for a
// reference that does not choose any itself.
func (g *Graph) useExpression(v *vertex, expr config.Expression, whole chooser, allowed []string) {
	v.exprs = append(v.exprs, expr)
	o := &outline{tree: nativeTree(expr.Expression), iterators: expr.Iterators}
	neverEvaluated := g.useFunctions(v, expr.Expression, o.tree)
	seen := map[address]bool{}
	for _, t := range expr.Variables() {
		if slices.Contains(expr.Iterators, t.RootName()) || slices.ContainsFunc(neverEvaluated, t.SourceRange().Overlaps) {
			continue
		}
		ref, ok := g.resolve(v, t, allowed)
		if !ok {
			continue
		}
		first := !seen[ref.address]
		seen[ref.address] = true
		if ref.kind == moduleKind {
			if first {
				g.useCall(v, o, ref, whole)
			}
		} else if to := g.refer(v, ref); to != nil && first {
			for _, s := range o.sitesOf(ref.address) {
				g.pickAt(v, o, s, pick{to: to}, whole)
			}
		}
	}
}

// pickAt adds p to the picks of v, with the key by which the expression chooses
// among the instances of p's node. The value of that node is at s.
func (g *Graph) pickAt(v *vertex, o *outline, s site, p pick, whole chooser) {
	key, instances := o.instances(s, g.repetitionOf(p.to), whole)
	v.picks = append(v.picks, pick{to: p.to, keys: slices.Concat(p.keys, []chooser{key})})
	if b, ok := p.to.(*Block); ok {
		b.noteAttributes(o, instances)
	}
}

// repetitionOf says which instances the value of n consists of. A local value or
// an output is an alias if it only passes on a resource or a module call that has
// count or for_each, and then it has the instances of that.
func (g *Graph) repetitionOf(n Node) config.Repetition {
	if r := resourceOf(n); r != nil {
		return r.Repetition
	}
	if r, known := g.aliases[n]; known {
		return r
	}
	g.aliases[n] = config.Repetition{} // for a cycle to find
	var expr hcl.Expression
	switch n := n.(type) {
	case *localNode:
		expr = n.expr
	case *outputNode:
		if n.output.Type == cty.DynamicPseudoType && n.module.Parent != nil {
			expr = n.output.Value
		}
	}
	g.aliases[n] = g.repetitionBehind(n.common().module, expr)
	return g.aliases[n]
}

// repetitionBehind gives the repetition of what expr refers to, if it is no more
// than a reference.
func (g *Graph) repetitionBehind(module *config.Tree, expr hcl.Expression) config.Repetition {
	ref, ok := bareReference(expr)
	switch {
	case !ok || !g.declares(module, ref.address):
		return config.Repetition{}
	case ref.kind == moduleKind:
		return module.Calls[ref.name].Repetition
	}
	return g.repetitionOf(g.lookup(module, ref.address))
}

// resolve checks a reference from v. It returns true if that leads to a
// declaration, and not to a built-in name or to nothing.
func (g *Graph) resolve(v *vertex, t hcl.Traversal, allowed []string) (reference, bool) {
	if g.errors >= maxErrors {
		return reference{}, false
	}
	ref, complete := parseReference(t)
	root := t.RootName()
	checkAttribute := func(attributes []string) {
		if !complete || !slices.Contains(attributes, ref.names[1]) {
			g.report(diag.Errorf(&ref.at, "Invalid reference", "There is no %s. Use %s.%s.", ref, root, strings.Join(attributes, " or "+root+".")))
		}
	}
	global, isGlobal := g.globals.Variables[root]
	instance, isInstance := instanceNames[root]
	form, hasForm := forms[root]
	switch {
	case isGlobal:
		checkAttribute(sortedKeys(global.Type().AttributeTypes()))
	case isInstance && !slices.Contains(allowed, root):
		g.report(diag.Errorf(&ref.at, "Invalid reference", "%s can be used only in %s.", ref, instance.where))
	case root == "self":
		v.uses = append(v.uses, use{reference: reference{rest: t[1:]}, to: g.path[len(g.path)-1], self: true})
	case isInstance:
		v.perInstance = true
		checkAttribute(instance.attributes)
	case !complete && hasForm:
		g.report(diag.Errorf(&ref.at, "Invalid reference", "A reference that starts with %s has the form %s.", root, form.pattern))
	case !complete || !g.declares(v.module, ref.address):
		g.report(g.undeclared(v.module, ref))
	default:
		return ref, true
	}
	return ref, false
}

func (g *Graph) declares(module *config.Tree, addr address) bool {
	if addr.kind == moduleKind {
		return module.Calls[addr.name] != nil
	}
	return g.lookup(module, addr) != nil
}

// refer gives v the value of a declaration other than a module call, and returns
// its node. That is nil for a variable in its own validation.
func (g *Graph) refer(v *vertex, ref reference) Node {
	to := g.lookup(v.module, ref.address)
	if ref.kind == variableKind && to.common() == v {
		return nil
	}
	if managed, ok := to.(*managedNode); ok {
		managed.referredToBy(ref, g.path)
	}
	v.uses = append(v.uses, use{reference: ref, to: to})
	g.depend(v, to, ref.at)
	return to
}
