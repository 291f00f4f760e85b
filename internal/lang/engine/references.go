package engine

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// forms shows how a reference to each kind of declaration is written.
var forms = map[string]string{
	"var":       "var.NAME",
	"local":     "local.NAME",
	"data":      "data.TYPE.NAME",
	"ephemeral": "ephemeral.TYPE.NAME",
}

// instanceNames are what only some expressions of a resource may use.
var instanceNames = map[string]struct {
	attributes []string
	where      string
}{
	"count": {[]string{"index"}, "the arguments and conditions of a block that has count"},
	"each":  {[]string{"key", "value"}, "the arguments and conditions of a block that has for_each"},
	"self":  {nil, "a postcondition"},
}

func attrName(step hcl.Traverser) string {
	attr, _ := step.(hcl.TraverseAttr)
	return attr.Name
}

// splitReference parts the address that a reference starts with from the steps
// into the value there. The address is short if the reference is.
func splitReference(t hcl.Traversal) (addr string, rest hcl.Traversal) {
	addr, rest = t.RootName(), t[1:]
	names := 1
	if addr == "data" || addr == "ephemeral" || addr == "resource" {
		names = 2
	}
	for ; names > 0 && len(rest) > 0 && attrName(rest[0]) != ""; names-- {
		addr, rest = addr+"."+attrName(rest[0]), rest[1:]
	}
	return addr, rest
}

// refer resolves a reference from n. names are the instanceNames it may use.
func (g *graph) refer(n *node, t hcl.Traversal, names []string) {
	if g.errors >= maxErrors {
		return
	}
	addr, rest := splitReference(t)
	root, name, _ := strings.Cut(addr, ".")
	at := t.SourceRange()
	checkAttribute := func(attributes []string) {
		if !slices.Contains(attributes, name) {
			g.report(diag.Errorf(&at, "Invalid reference", "There is no %s. Use %s.%s.", addr, root, strings.Join(attributes, " or "+root+".")))
		}
	}

	if global, ok := g.globals.Variables[root]; ok {
		checkAttribute(sortedKeys(global.Type().AttributeTypes()))
		return
	}
	if instance, ok := instanceNames[root]; ok {
		switch {
		case !slices.Contains(names, root):
			g.report(diag.Errorf(&at, "Invalid reference", "%s can be used only in %s.", addr, instance.where))
		case root == "self":
			n.refs = append(n.refs, reference{to: n, rest: t[1:], self: true})
		default:
			n.perInstance = true
			checkAttribute(instance.attributes)
		}
		return
	}
	form, ok := forms[root]
	if !ok {
		g.referForeign(n, addr, at)
		return
	}
	if strings.Count(addr, ".") != strings.Count(form, ".") {
		g.report(diag.Errorf(&at, "Invalid reference", "A reference that starts with %s has the form %s.", root, form))
		return
	}
	switch to := g.lookup(addr); {
	case to == nil:
		g.undeclared(addr, at)
	case to == n && n.variable != nil: // in its own validation
	default:
		n.refs = append(n.refs, reference{to: to, rest: rest})
		g.depend(n, to, at)
	}
}

// referForeign deals with a reference to a managed resource or a module, or to
// nothing at all.
func (g *graph) referForeign(n *node, addr string, at hcl.Range) {
	root, _, _ := strings.Cut(addr, ".")
	addr = strings.TrimPrefix(addr, "resource.")
	if _, ok := g.cfg.Foreign[addr]; !ok {
		g.undeclared(addr, at)
		return
	}
	what := "managed resource"
	if root == "module" {
		what = "module"
	}
	diags := diag.Errorf(&at, "Reference to a "+what,
		"tflease reads no state and loads no modules, so it has no value for the %s %s, which is needed through:\n  %s\nPass the value in a variable, or read it with a data block.",
		what, addr, chain(g.path, addr))
	if g.optional { // Terraform can still open it
		diags[0].Severity = hcl.DiagWarning
		n.foreign = append(n.foreign, root)
	}
	g.report(diags)
}

func (g *graph) undeclared(addr string, at hcl.Range) {
	root, name, dotted := strings.Cut(addr, ".")
	hint := g.suggestion(addr)
	switch root {
	case "var":
		g.report(diag.Errorf(&at, "Reference to undeclared variable", "No variable block declares %q.%s", name, hint))
	case "local":
		g.report(diag.Errorf(&at, "Reference to undeclared local value", "No locals block declares %q.%s", name, hint))
	case "data", "ephemeral":
		g.report(diag.Errorf(&at, "Reference to undeclared "+root+" resource", "No block declares %s.%s", addr, hint))
	default:
		switch from := g.path[len(g.path)-1]; {
		case hint != "":
		case from.output != nil && strings.HasPrefix(from.addr, "-"):
			hint = quotingHint(from.addr)
		case !dotted:
			hint = " If it is meant as text, it needs double quotes."
		}
		g.report(diag.Errorf(&at, "Reference to an unknown name", "Nothing is named %s.%s", addr, hint))
	}
}

// suggestion offers the address that a mistyped one was meant to be.
func (g *graph) suggestion(addr string) string {
	if g.errors >= maxSuggestions {
		return ""
	}
	declared := slices.Concat(sortedKeys(g.cfg.Resources), sortedKeys(g.cfg.Foreign))
	for _, name := range sortedKeys(g.cfg.Variables) {
		declared = append(declared, "var."+name)
	}
	for _, name := range sortedKeys(g.cfg.Locals) {
		declared = append(declared, "local."+name)
	}

	root, name, dotted := strings.Cut(addr, ".")
	var siblings []string
	for _, candidate := range declared {
		// The first word is left out or wrong, or the type is left out.
		first, tail, _ := strings.Cut(candidate, ".")
		if tail == addr || tail == name || first == root && name != "" && strings.HasSuffix(tail, "."+strings.Split(name, ".")[0]) {
			return diag.Offer(candidate)
		}
		if first == root {
			siblings = append(siblings, tail)
		}
	}
	if meant := diag.Closest(name, siblings); meant != "" {
		return diag.Offer(root + "." + meant)
	}
	if _, known := forms[root]; known || !dotted || len(siblings) > 0 {
		return ""
	}
	return diag.DidYouMean(root, slices.Concat(sortedKeys(forms), sortedKeys(g.globals.Variables), sortedKeys(instanceNames)))
}

// checkAttribute checks the first attribute that a reference takes from a
// resource whose result is res. Evaluation would miss it in a branch not yet taken.
func (ref reference) checkAttribute(res *result) hcl.Diagnostics {
	r, rest, ty := ref.to.resource, ref.rest, res.object
	if (r.Count != nil || r.ForEach != nil) && !ref.self && len(rest) > 0 {
		switch name, byKey := attrName(rest[0]), res.value.Type(); {
		case name != "" && r.Count != nil:
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				"%s has count, so choose an instance first: %[1]s[0].%s.", ref.to.addr, name)
		// An attribute can also be the key of an instance.
		case ty.HasAttribute(name) && byKey.IsObjectType() && len(byKey.AttributeTypes()) > 0 && !byKey.HasAttribute(name):
			return diag.Errorf(rest[0].SourceRange().Ptr(), "Missing instance key",
				`%s has for_each, so choose an instance first: %[1]s["KEY"].%s.`, ref.to.addr, name)
		}
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return nil
	}
	if name := attrName(rest[0]); name != "" && !ty.HasAttribute(name) {
		names := sortedKeys(ty.AttributeTypes())
		hint := diag.DidYouMean(name, names)
		if hint == "" && len(names) > 0 {
			hint = " It has " + abridge(names, ", ") + "."
		}
		return diag.Errorf(rest[0].SourceRange().Ptr(), "Unsupported attribute", "%s has no attribute %q.%s", ref.to.addr, name, hint)
	}
	return nil
}
