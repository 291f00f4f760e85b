package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// schemaOf describes optional attributes and blocks without labels.
func schemaOf(attributes []string, blocks ...string) *hcl.BodySchema {
	var schema hcl.BodySchema
	for _, name := range attributes {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: name})
	}
	for _, name := range blocks {
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: name})
	}
	return &schema
}

var (
	providerSchema  = schemaOf([]string{"alias", "version", "for_each"}, escapeBlock)
	resourceSchema  = schemaOf([]string{"count", "for_each", "provider", "depends_on"}, "lifecycle", escapeBlock)
	lifecycleSchema = schemaOf([]string{"enabled"}, "precondition", "postcondition")
	outputSchema    = schemaOf([]string{"value", "type", "description", "sensitive", "ephemeral", "depends_on", "deprecated"}, "precondition")
	conditionSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "condition", Required: true},
		{Name: "error_message", Required: true},
	}}
)

func (l *loader) decode(b *block) {
	switch b.Type {
	case "provider":
		l.Providers[strings.TrimPrefix(b.addr, "provider.")] = decodeProvider(b)
	case "variable":
		l.decodeVariable(b)
	case "output":
		l.decodeOutput(b)
	default:
		l.Resources[b.addr] = decodeResource(b)
	}
}

func decodeProvider(b *block) *Provider {
	content, args, diags := splitArguments(b.layers, providerSchema)
	p := &Provider{Name: b.Labels[0], Arguments: args, Range: b.DefRange}
	p.Version, p.Faults = constantString(content.Attributes["version"])
	p.Faults = append(p.Faults, diags...)
	if attr := content.Attributes["for_each"]; attr != nil {
		p.Faults = append(p.Faults, diag.Errorf(&attr.NameRange, "Unsupported provider for_each",
			"tflease does not repeat provider blocks. Write one block with an alias for each configuration.")...)
	}
	return p
}

func decodeResource(b *block) *Resource {
	content, args, diags := splitArguments(b.layers, resourceSchema)
	r := &Resource{
		Data: b.Type == "data", Type: b.Labels[0], Name: b.Labels[1],
		Arguments: args, Range: b.DefRange, TypeRange: b.LabelRanges[0], Faults: diags,
	}
	report := func(diags hcl.Diagnostics) { r.Faults = append(r.Faults, diags...) }

	r.Provider, _, _ = strings.Cut(r.Type, "_")
	r.ProviderRange = r.TypeRange
	if attr := content.Attributes["provider"]; attr != nil {
		r.ProviderRange = attr.Expr.Range()
		if name, ok := providerName(attr.Expr); ok {
			r.Provider = name
		} else {
			report(diag.Errorf(&r.ProviderRange, "Invalid provider reference", "Write NAME or NAME.ALIAS here, without quotes."))
		}
	}
	r.DependsOn, diags = decodeDependsOn(content.Attributes["depends_on"])
	report(diags)

	var repetition *hcl.Attribute
	repeat := func(attr *hcl.Attribute) hcl.Expression {
		if attr == nil {
			return nil
		}
		if repetition != nil {
			report(diag.Errorf(&attr.NameRange, "Invalid combination of arguments", "A block cannot have both %s and %s.", repetition.Name, attr.Name))
		}
		repetition = attr
		return attr.Expr
	}
	r.Count = repeat(content.Attributes["count"])
	r.ForEach = repeat(content.Attributes["for_each"])

	lifecycles := content.Blocks.OfType("lifecycle")
	if len(lifecycles) > 1 {
		report(duplicate("This block's lifecycle", lifecycles[1].DefRange, lifecycles[0].DefRange))
	}
	if len(lifecycles) > 0 {
		content, diags := lifecycles[0].Body.Content(lifecycleSchema)
		report(diags)
		r.Enabled = repeat(content.Attributes["enabled"])
		r.Preconditions, diags = decodeConditions(content.Blocks.OfType("precondition"))
		report(diags)
		r.Postconditions, diags = decodeConditions(content.Blocks.OfType("postcondition"))
		report(diags)
	}
	return r
}

func providerName(expr hcl.Expression) (string, bool) {
	t, diags := hcl.AbsTraversalForExpr(expr)
	if diags.HasErrors() || len(t) > 2 {
		return "", false
	}
	if len(t) == 1 {
		return t.RootName(), true
	}
	alias, ok := t[1].(hcl.TraverseAttr)
	return t.RootName() + "." + alias.Name, ok
}

func (l *loader) decodeOutput(b *block) {
	content, diags := overlay(b.layers).Content(outputSchema)
	l.report(diags)
	value := content.Attributes["value"]
	if value == nil {
		l.report(diag.Errorf(&b.DefRange, "Missing required argument", `An output needs the argument "value".`))
		return
	}
	o := &Output{Name: b.Labels[0], Value: value.Expr, Range: b.DefRange}
	o.Ephemeral = l.flag(content.Attributes["ephemeral"], false)
	o.DependsOn, diags = decodeDependsOn(content.Attributes["depends_on"])
	l.report(diags)
	o.Preconditions, diags = decodeConditions(content.Blocks)
	l.report(diags)
	l.Outputs[o.Name] = o
}

func decodeDependsOn(attr *hcl.Attribute) ([]hcl.Traversal, hcl.Diagnostics) {
	if attr == nil {
		return nil, nil
	}
	exprs, diags := hcl.ExprList(attr.Expr)
	var refs []hcl.Traversal
	for _, expr := range exprs {
		ref, more := hcl.AbsTraversalForExpr(expr)
		if diags = append(diags, more...); !more.HasErrors() {
			refs = append(refs, ref)
		}
	}
	return refs, diags
}

func decodeConditions(blocks hcl.Blocks) (conditions []Condition, diags hcl.Diagnostics) {
	for _, b := range blocks {
		content, more := b.Body.Content(conditionSchema)
		if diags = append(diags, more...); !more.HasErrors() {
			conditions = append(conditions, Condition{content.Attributes["condition"].Expr, content.Attributes["error_message"].Expr})
		}
	}
	return conditions, diags
}

func (l *loader) addRequirements(terraform hcl.Body, override bool) {
	content, _, diags := terraform.PartialContent(schemaOf(nil, "required_providers"))
	l.report(diags)
	for _, b := range content.Blocks {
		attrs, diags := b.Body.JustAttributes()
		l.report(diags)
		for _, attr := range inSourceOrder(attrs) {
			if base := l.Requirements[attr.Name]; base != nil && !override {
				l.report(duplicate("The requirement for "+attr.Name, attr.NameRange, base.Range))
				continue
			}
			l.Requirements[attr.Name] = l.decodeRequirement(attr)
		}
	}
}

func (l *loader) decodeRequirement(attr *hcl.Attribute) *Requirement {
	req := &Requirement{Range: attr.Range}
	pairs, diags := hcl.ExprMap(attr.Expr)
	if diags.HasErrors() { // the older form: a version alone
		req.Version, diags = constantString(attr)
		l.report(diags)
		return req
	}
	for _, pair := range pairs {
		key, diags := constantString(&hcl.Attribute{Name: "a key", Expr: pair.Key})
		if l.report(diags); diags.HasErrors() {
			continue
		}
		switch value := (&hcl.Attribute{Name: key, Expr: pair.Value}); key {
		case "source":
			req.Source, diags = constantString(value)
		case "version":
			req.Version, diags = constantString(value)
		case "configuration_aliases":
		default:
			diags = diag.Errorf(pair.Key.Range().Ptr(), "Unsupported argument",
				"A required provider takes source, version and configuration_aliases, not %q.", key)
		}
		l.report(diags)
	}
	return req
}

// constant evaluates an attribute that may have no references.
func constant(attr *hcl.Attribute, ty cty.Type) (cty.Value, hcl.Diagnostics) {
	val, diags := attr.Expr.Value(nil)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	val, err := convert.Convert(val, ty)
	if err != nil || val.IsNull() || !val.IsKnown() {
		return cty.NilVal, diag.Errorf(attr.Expr.Range().Ptr(), "Incorrect attribute value type", "A %s is required for %s.", ty.FriendlyName(), attr.Name)
	}
	return val, nil
}

// constantString is empty for a nil attribute.
func constantString(attr *hcl.Attribute) (string, hcl.Diagnostics) {
	if attr == nil {
		return "", nil
	}
	val, diags := constant(attr, cty.String)
	if diags.HasErrors() {
		return "", diags
	}
	if attr.Name == "alias" && !hclsyntax.ValidIdentifier(val.AsString()) {
		return "", diag.Errorf(attr.Expr.Range().Ptr(), "Invalid provider alias", "An alias must be a valid name.")
	}
	return val.AsString(), nil
}

func (l *loader) flag(attr *hcl.Attribute, absent bool) bool {
	if attr == nil {
		return absent
	}
	val, diags := constant(attr, cty.Bool)
	l.report(diags)
	return diags.HasErrors() || val.True() // in doubt, a value is secret
}
