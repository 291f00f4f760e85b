package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
)

var (
	resourceSchema  = schemaOf([]string{"count", "for_each", "provider", "depends_on"}, "lifecycle", escapeBlock)
	lifecycleSchema = schemaOf([]string{"enabled"}, "precondition", "postcondition")
	managedSchema   = schemaOf([]string{"count", "for_each", "provider"})
	enabledSchema   = schemaOf([]string{"enabled"})

	modes = map[string]addrs.ResourceMode{
		"resource":  addrs.ManagedResourceMode,
		"data":      addrs.DataResourceMode,
		"ephemeral": addrs.EphemeralResourceMode,
	}
)

func decodeResource(b *block) *Resource {
	r := &Resource{
		Addr:  addrs.Resource{Mode: modes[b.Type], Type: b.Labels[0], Name: b.Labels[1]},
		Range: b.DefRange, TypeRange: b.LabelRanges[0], Faults: b.faults,
	}
	implied, _, _ := strings.Cut(r.Addr.Type, "_")
	r.ProviderRef = ProviderRef{ProviderName{Name: implied}, r.TypeRange}
	if r.Addr.Mode == addrs.ManagedResourceMode {
		r.decodeManaged(b.layers)
	} else {
		r.decodeEvaluated(b.layers)
	}
	return r
}

func (r *Resource) report(diags hcl.Diagnostics) { r.Faults = append(r.Faults, diags...) }

// decodeManaged reads only what says which instances to look for in state, and
// whose schema they have. The rest of the block is Terraform's concern.
func (r *Resource) decodeManaged(layers []hcl.Body) {
	content, _, _ := overlay(layers).PartialContent(managedSchema)
	if attr := content.Attributes["provider"]; attr != nil {
		if ref, diags := decodeProviderRef(attr.Expr); !diags.HasErrors() {
			r.ProviderRef = ref
		} else if name := indexedProvider(attr.Expr); name != "" {
			r.ProviderRef = ProviderRef{ProviderName{Name: name}, attr.Expr.Range()}
		} else {
			r.report(diags)
		}
	}
	lifecycles, _ := lifecycleBodies(layers)
	lifecycle, _, _ := lifecycles.PartialContent(enabledSchema)
	var diags hcl.Diagnostics
	r.Repetition, diags = decodeRepetition(content, lifecycle)
	r.report(diags)
}

// indexedProvider gives NAME for OpenTofu's NAME.ALIAS[KEY], or else "".
func indexedProvider(expr hcl.Expression) string {
	if _, native := expr.(hclsyntax.Expression); !native {
		text, _ := constantString(&hcl.Attribute{Expr: expr})
		if name, _, _ := strings.Cut(text, "."); hclsyntax.ValidIdentifier(name) {
			return name
		}
	} else if refs := expr.Variables(); len(refs) > 0 {
		return refs[0].RootName()
	}
	return ""
}

// decodeEvaluated reads an ephemeral or a data block.
func (r *Resource) decodeEvaluated(layers []hcl.Body) {
	content, args, diags := splitArguments(layers, resourceSchema)
	r.Arguments = args
	r.report(diags)
	if attr := content.Attributes["provider"]; attr != nil {
		ref, diags := decodeProviderRef(attr.Expr)
		r.report(diags)
		if !diags.HasErrors() {
			r.ProviderRef = ref
		}
	}
	r.DependsOn, diags = decodeDependsOn(content.Attributes["depends_on"])
	r.report(diags)

	lifecycles, diags := lifecycleBodies(layers)
	r.report(diags)
	for _, body := range lifecycles { // an override never takes a condition away
		lifecycle, diags := body.Content(lifecycleSchema)
		r.report(diags)
		pre, diags := decodeConditions(lifecycle.Blocks.OfType("precondition"))
		r.report(diags)
		post, diags := decodeConditions(lifecycle.Blocks.OfType("postcondition"))
		r.report(diags)
		r.Preconditions, r.Postconditions = slices.Concat(r.Preconditions, pre), slices.Concat(r.Postconditions, post)
	}
	lifecycle, _, _ := lifecycles.PartialContent(enabledSchema)
	r.Repetition, diags = decodeRepetition(content, lifecycle)
	r.report(diags)
}

// lifecycleBodies gives the lifecycle block of each layer that has one, or else
// an empty body. Unlike other nested blocks, they merge argument by argument.
func lifecycleBodies(layers []hcl.Body) (bodies overlay, diags hcl.Diagnostics) {
	for _, layer := range layers {
		content, _, _ := layer.PartialContent(schemaOf(nil, "lifecycle")) // reading the whole block repeats the errors
		if len(content.Blocks) > 1 {
			diags = append(diags, duplicate("This block's lifecycle", content.Blocks[1].DefRange, content.Blocks[0].DefRange)...)
		}
		if len(content.Blocks) > 0 {
			bodies = append(bodies, content.Blocks[0].Body)
		}
	}
	if len(bodies) == 0 {
		bodies = overlay{hcl.EmptyBody()}
	}
	return bodies, diags
}

func decodeRepetition(content, lifecycle *hcl.BodyContent) (r Repetition, diags hcl.Diagnostics) {
	var previous *hcl.Attribute
	take := func(attr *hcl.Attribute) hcl.Expression {
		if attr == nil {
			return nil
		}
		if previous != nil {
			diags = append(diags, diag.Errorf(&attr.NameRange, "Invalid combination of arguments", "A block cannot have both %s and %s.", previous.Name, attr.Name)...)
		}
		previous = attr
		return attr.Expr
	}
	r.Count = take(content.Attributes["count"])
	r.ForEach = take(content.Attributes["for_each"])
	r.Enabled = take(lifecycle.Attributes["enabled"])
	return r, diags
}

func decodeDependsOn(attr *hcl.Attribute) ([]hcl.Traversal, hcl.Diagnostics) {
	if attr == nil {
		return nil, nil
	}
	exprs, diags := hcl.ExprList(attr.Expr)
	var refs []hcl.Traversal
	for _, expr := range exprs {
		ref, more := decodeReference(expr)
		diags = append(diags, more...)
		if !more.HasErrors() {
			refs = append(refs, ref)
		}
	}
	return refs, diags
}

func decodeProviderRef(expr hcl.Expression) (ProviderRef, hcl.Diagnostics) {
	ref := ProviderRef{Range: expr.Range()}
	switch t, _ := decodeReference(expr); len(t) {
	case 1:
		ref.Name = t.RootName()
		return ref, nil
	case 2:
		if alias, ok := t[1].(hcl.TraverseAttr); ok {
			ref.Name, ref.Alias = t.RootName(), alias.Name
			return ref, nil
		}
	}
	return ref, diag.Errorf(&ref.Range, "Invalid provider reference", "Write NAME or NAME.ALIAS here.")
}

// decodeReference reads a reference, which may be in quotes as Terraform 0.11
// had it. The traversal is nil on an error.
func decodeReference(expr hcl.Expression) (hcl.Traversal, hcl.Diagnostics) {
	inner := expr
	if key, ok := expr.(*hclsyntax.ObjectConsKeyExpr); ok {
		inner = key.Wrapped
	}
	quoted, ok := inner.(*hclsyntax.TemplateExpr)
	if !ok || !quoted.IsStringLiteral() {
		return hcl.AbsTraversalForExpr(expr)
	}
	text, _ := quoted.Value(nil) // a literal cannot fail
	src, at := []byte(text.AsString()), quoted.Parts[0].Range()
	if diags := syntax.CheckExpression(src, at.Filename, at.Start); diags.HasErrors() {
		return nil, diags
	}
	t, diags := hclsyntax.ParseTraversalAbs(src, at.Filename, at.Start)
	if diags.HasErrors() {
		return nil, diags
	}
	return t, nil
}
