package eval

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// callUse gathers what one node's expressions take from one module call.
type callUse struct {
	reference // the first
	child     *config.Tree
	members   map[string]member   // by their joined names
	nested    map[string]*callUse // the calls within the module, by name
	// reached has the keys that lead to the calling module, for each use.
	reached [][]chooser
	whole   bool // some instance is used as an object of all its outputs
}

func newCallUse(ref reference, child *config.Tree) *callUse {
	return &callUse{reference: ref, child: child, members: map[string]member{}, nested: map[string]*callUse{}}
}

// callLinker follows one expression of a node into the modules that it uses.
type callLinker struct {
	*Graph
	*outline
	v *vertex
	// lenient says that a missing output is left for evaluation to find, since
	// the expression may skip that part of itself, or go on after it has failed.
	lenient bool
}

// useCall notes what an expression takes from the call that ref names.
func (g *Graph) useCall(v *vertex, o *outline, ref reference, whole chooser) {
	child := v.module.Children[ref.name]
	if !g.readable(child) {
		v.uses = append(v.uses, use{reference: ref})
		return
	}
	if v.calls[ref.name] == nil {
		v.calls[ref.name] = newCallUse(ref, child)
	}
	l := callLinker{g, o, v, o.mayCatchErrors()}
	for _, s := range o.sitesOf(ref.address) {
		l.intoCall(v.calls[ref.name], s, nil, whole)
	}
}

// intoCall follows the value of a call, which is at s. keys lead to the calling
// module, and whole chooses the instances if the expression does not.
func (l callLinker) intoCall(u *callUse, s site, keys []chooser, whole chooser) {
	u.reached = append(u.reached, keys)
	key, instances := l.instances(s, u.child.Call.Repetition, whole)
	for _, instance := range instances {
		l.intoInstance(u, instance, slices.Concat(keys, []chooser{key}))
	}
}

// intoInstance follows the value of the module instance at s, which keys lead to.
func (l callLinker) intoInstance(u *callUse, s site, keys []chooser) {
	name, at, next := l.attribute(s)
	form, isForm := forms[name]
	switch {
	case name == "":
		u.whole = true
		for _, name := range sortedKeys(u.child.Outputs) {
			l.take(u, []string{name}, address{kind: outputKind, name: name}, site{}, keys)
		}
	case u.child.Outputs[name] != nil:
		l.take(u, []string{name}, address{kind: outputKind, name: name}, next, keys)
	case isForm && l.linkingExport() && (form.kind == moduleKind || form.kind == resourceKind && form.mode != addrs.ManagedResourceMode):
		l.intoDeclaration(u, hcl.Traversal{hcl.TraverseRoot{Name: name, SrcRange: at}}, next, keys)
	case !l.lenient && l.errors < maxErrors:
		l.report(diag.Errorf(&at, "Unsupported attribute", "%s has no output %q.%s", u.child.Path, name, offer(name, sortedKeys(u.child.Outputs))))
	}
}

// intoDeclaration follows an address within a module, whose first name is t.
func (l callLinker) intoDeclaration(u *callUse, t hcl.Traversal, s site, keys []chooser) {
	ref, complete := parseReference(t)
	for !complete {
		name, at, next := l.attribute(s)
		if name == "" {
			l.report(diag.Errorf(&ref.at, "Invalid reference", "%s has no output %q, so this has to go on as %s.",
				u.child.Path, t.RootName(), forms[t.RootName()].pattern))
			return
		}
		t, s = append(t, hcl.TraverseAttr{Name: name, SrcRange: at}), next
		ref, complete = parseReference(t)
	}
	switch {
	case !l.declares(u.child, ref.address):
		l.report(l.undeclared(u.child, ref))
	case ref.kind != moduleKind:
		l.take(u, ref.names, ref.address, s, keys)
	case l.readable(u.child.Children[ref.name]):
		if u.nested[ref.name] == nil {
			u.nested[ref.name] = newCallUse(ref, u.child.Children[ref.name])
		}
		l.intoCall(u.nested[ref.name], s, keys, chooser{})
	}
}

// take makes a declaration of the module a member. Its value is at s.
func (l callLinker) take(u *callUse, names []string, addr address, s site, keys []chooser) {
	to := l.lookup(u.child, addr)
	u.members[strings.Join(names, ".")] = member{names, to}
	l.pickAt(l.v, l.outline, s, pick{to: to, keys: keys}, chooser{})
}

// mayCatchErrors reports whether the expression may skip a part of itself, or go
// on after a part has failed.
func (o *outline) mayCatchErrors() bool {
	if o.catches == nil {
		o.catches = new(false)
		_ = hclsyntax.VisitAll(o.tree, func(n hclsyntax.Node) hcl.Diagnostics {
			switch n := n.(type) {
			case *hclsyntax.FunctionCallExpr:
				*o.catches = *o.catches || functionName(n) == "try" || functionName(n) == "can"
			case *hclsyntax.ConditionalExpr, *hclsyntax.BinaryOpExpr, *hclsyntax.SplatExpr, *hclsyntax.ForExpr:
				*o.catches = true
			}
			return nil
		})
	}
	return *o.catches
}

// linkCalls makes v depend on what useCall has noted. All of v's expressions
// share one scope, and so one value for each call.
func (g *Graph) linkCalls(v *vertex) {
	for _, name := range sortedKeys(v.calls) {
		u := v.calls[name]
		n := g.callNode(v, u)
		v.uses = append(v.uses, use{reference: u.reference, to: n})
		g.depend(v, n, u.at)
	}
}

// callNode gives the node that has the members which v takes from a call.
func (g *Graph) callNode(v *vertex, u *callUse) *callNode {
	n := &callNode{vertex: vertex{name: u.child.Path.String(), module: u.child.Parent}, child: u.child}
	names := sortedKeys(u.members)
	for _, name := range names {
		n.members = append(n.members, u.members[name])
	}
	for _, name := range sortedKeys(u.nested) {
		n.members = append(n.members, member{[]string{"module", name}, g.callNode(v, u.nested[name])})
	}
	if u.whole && len(n.members) > len(u.child.Outputs) { // the object would have more than its outputs
		g.report(diag.Errorf(&u.at, "Invalid reference", "One expression cannot use both %s as a whole and a block within it.", n.name))
	}
	if key := (callKey{u.child, strings.Join(names, " ")}); len(u.nested) == 0 {
		if g.calls[key] == nil {
			g.calls[key] = n
		}
		n = g.calls[key]
	}
	for _, keys := range u.reached {
		v.picks = append(v.picks, pick{to: n, keys: keys})
	}
	return n
}
