package eval

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// undeclared reports a reference in a module that leads to nothing.
func (g *Graph) undeclared(module *config.Tree, ref reference) hcl.Diagnostics {
	hint := g.suggestion(module, ref)
	switch root := ref.names[0]; root {
	case "var":
		return diag.Errorf(&ref.at, "Reference to undeclared variable", "No variable block declares %q.%s", ref.name, hint)
	case "local":
		return diag.Errorf(&ref.at, "Reference to undeclared local value", "No locals block declares %q.%s", ref.name, hint)
	case "module":
		return diag.Errorf(&ref.at, "Reference to undeclared module", "No module block declares %q.%s", ref.name, hint)
	case "data", "ephemeral":
		return diag.Errorf(&ref.at, "Reference to undeclared "+root+" resource", "No block declares %s.%s", qualified(module, ref.String()), hint)
	}
	if hint == "" {
		if from, ok := g.current().(*outputNode); ok && from.export.Name != "" {
			hint = quotingHint(from.export)
		} else if len(ref.names) == 1 {
			hint = " If it is meant as text, it needs double quotes."
		}
	}
	return diag.Errorf(&ref.at, "Reference to an unknown name", "Nothing is named %s.%s", ref, hint)
}

// current gives the node that is being linked, or nil.
func (g *Graph) current() Node {
	if len(g.path) == 0 {
		return nil
	}
	return g.path[len(g.path)-1]
}

// quotingHint is a sentence to append for an export that may have been written
// as for env(1).
func quotingHint(x Export) string {
	return fmt.Sprintf(` %s takes an expression, so plain text needs double quotes: %[1]s '%s="text"'.`, x.flag(), x.Name)
}

// suggestion offers the address that a mistyped one was meant to be.
func (g *Graph) suggestion(module *config.Tree, ref reference) string {
	if g.errors >= maxSuggestions {
		return ""
	}
	root, name := ref.names[0], strings.Join(ref.names[1:], ".")
	var siblings []string
	for _, candidate := range spellings(module) {
		first, tail, _ := strings.Cut(candidate, ".")
		firstLeftOut, firstWrong := tail == ref.String(), tail == name
		typeLeftOut := first == root && name != "" && strings.HasSuffix(tail, "."+ref.names[1])
		if firstLeftOut || firstWrong || typeLeftOut {
			return diag.Offer(candidate)
		}
		if first == root {
			siblings = append(siblings, tail)
		}
	}
	if meant := diag.Closest(name, siblings); meant != "" {
		return diag.Offer(root + "." + meant)
	}
	if _, known := forms[root]; known || name == "" || len(siblings) > 0 {
		return ""
	}
	return diag.DidYouMean(root, slices.Concat(sortedKeys(forms), sortedKeys(g.globals.Variables), sortedKeys(instanceNames)))
}

// spellings lists how each of a module's declarations is referred to.
func spellings(module *config.Tree) []string {
	var all []string
	for _, addr := range resourcesOf(module) {
		all = append(all, addr.String())
	}
	add := func(prefix string, names []string) {
		for _, name := range names {
			all = append(all, prefix+name)
		}
	}
	add("module.", sortedKeys(module.Calls))
	add("var.", sortedKeys(module.Variables))
	add("local.", sortedKeys(module.Locals))
	return all
}

// offer is a sentence to append, with the name nearest to given or else all.
func offer(given string, names []string) string {
	hint := diag.DidYouMean(given, names)
	if hint == "" && len(names) > 0 {
		hint = " It has " + abridge(names, ", ") + "."
	}
	return hint
}

// nestedDataHint is a sentence to append to an error about an attribute that was
// looked for in the envelope of a KV version 2 secret. It is otherwise empty.
func nestedDataHint(d *hcl.Diagnostic) string {
	ref, ok := d.Expression.(*hclsyntax.ScopeTraversalExpr)
	if !ok || d.EvalContext == nil {
		return ""
	}
	for t := ref.Traversal[:len(ref.Traversal)-1]; len(t) > 0; t = t[:len(t)-1] {
		val, diags := t.TraverseAbs(d.EvalContext)
		if diags.HasErrors() {
			continue
		}
		if ty := val.Type(); ty.IsObjectType() && slices.Equal(sortedKeys(ty.AttributeTypes()), []string{"data", "metadata"}) {
			return " A KV version 2 secret is one level further in: write .data.data."
		}
		break
	}
	return ""
}
