package engine

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/addrs"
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
func (g *graph) use(v *vertex, expr hcl.Expression, allowed ...string) {
	if expr != nil {
		g.useAll(v, []config.Expression{{Expression: expr}}, allowed...)
	}
}

func (g *graph) useConditions(v *vertex, conditions []config.Condition, allowed ...string) {
	for _, c := range conditions {
		g.use(v, c.Condition, allowed...)
		g.use(v, c.Message, allowed...)
	}
}

func (g *graph) useAll(v *vertex, exprs []config.Expression, allowed ...string) {
	for _, expr := range exprs {
		v.exprs = append(v.exprs, expr)
		var calls []reference
		for _, t := range expr.Variables() {
			if slices.Contains(expr.Iterators, t.RootName()) {
				continue
			}
			switch ref, ok := g.resolve(v, t, allowed); {
			case !ok:
			case ref.kind == moduleKind:
				calls = append(calls, ref)
			default:
				g.refer(v, ref)
			}
		}
		tree, native := expr.Expression.(hclsyntax.Expression)
		if !native {
			tree = fromJSON(expr.Expression)
		}
		g.useCalls(v, tree, calls)
		g.useFunctions(v, expr.Expression, tree)
	}
}

// resolve checks a reference from v. It returns true if that leads to a
// declaration, and not to a built-in name or to nothing.
func (g *graph) resolve(v *vertex, t hcl.Traversal, allowed []string) (reference, bool) {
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
		g.report(g.undeclared(v, ref))
	default:
		return ref, true
	}
	return ref, false
}

func (g *graph) declares(module *config.Tree, addr address) bool {
	if addr.kind == moduleKind {
		return module.Calls[addr.name] != nil
	}
	return g.lookup(module, addr) != nil
}

// refer gives v the value of a declaration other than a module call.
func (g *graph) refer(v *vertex, ref reference) {
	to := g.lookup(v.module, ref.address)
	if ref.kind == variableKind && to.common() == v { // in its own validation
		return
	}
	if managed, ok := to.(*managedNode); ok {
		managed.referredToBy(ref, g.path)
	}
	v.uses = append(v.uses, use{reference: ref, to: to})
	g.depend(v, to, ref.at)
}

// useDependsOn makes v wait. A managed resource is there already or not at all,
// so it is not waited for, and needs no state.
func (g *graph) useDependsOn(v *vertex, dependsOn []hcl.Traversal) {
	for _, t := range dependsOn {
		switch ref, ok := g.resolve(v, t, nil); {
		case !ok:
		case ref.kind == moduleKind:
			g.dependOnCall(v, ref)
		case ref.kind != resourceKind || ref.resource.Mode != addrs.ManagedResourceMode:
			g.refer(v, ref)
		}
	}
}

// checkAttribute checks the first attribute that u takes from a resource whose
// result is res. Evaluation would miss it in a branch not yet taken.
func (u use) checkAttribute(r *config.Resource, res *result) hcl.Diagnostics {
	rest, ty, name := u.rest, res.object, u.to.common().name
	if !ty.IsObjectType() {
		return nil
	}
	if hasKeys(r.Repetition) && !u.self && len(rest) > 0 {
		switch attr := stepName(rest[0]); {
		case attr != "" && r.Count != nil:
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				"%s has count, so choose an instance first: %s[0].%s.", name, u, attr)
		case ty.HasAttribute(attr) && lacksKey(res, attr):
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				`%s has for_each, so choose an instance first: %s["KEY"].%s.`, name, u, attr)
		}
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return nil
	}
	if attr := stepName(rest[0]); attr != "" && !ty.HasAttribute(attr) {
		return diag.Errorf(rest[0].SourceRange().Ptr(), "Unsupported attribute", "%s has no attribute %q.%s", name, attr, offer(attr, sortedKeys(ty.AttributeTypes())))
	}
	return nil
}

// lacksKey reports whether a block with for_each is known to have instances, and
// none with the key. What looks like an attribute can be the key of an instance.
func lacksKey(res *result, key string) bool {
	some := false
	for _, val := range res.values {
		ty := val.Type()
		if !ty.IsObjectType() || ty.HasAttribute(key) {
			return false
		}
		some = some || len(ty.AttributeTypes()) > 0
	}
	return some
}
