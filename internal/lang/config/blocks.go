package config

import (
	"errors"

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
	outputSchema    = schemaOf([]string{"value", "type", "description", "sensitive", "ephemeral", "depends_on", "deprecated"}, "precondition")
	conditionSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "condition", Required: true},
		{Name: "error_message", Required: true},
	}}
)

func (l *loader) decode(b *block) {
	switch b.Type {
	case "provider":
		l.Providers[ProviderName{b.Labels[0], b.alias}] = decodeProvider(b)
	case "variable":
		l.decodeVariable(b)
	case "output":
		l.decodeOutput(b)
	case "module":
		l.Calls[b.Labels[0]] = decodeCall(b)
	default:
		r := decodeResource(b)
		l.Resources[r.Addr] = r
	}
}

func decodeProvider(b *block) *Provider {
	content, args, diags := splitArguments(b.layers, providerSchema)
	p := &Provider{Name: b.Labels[0], Alias: b.alias, Arguments: args, Range: b.DefRange}
	p.Version, p.Faults = constantString(content.Attributes["version"])
	p.Faults = append(p.Faults, diags...)
	if attr := content.Attributes["for_each"]; attr != nil {
		p.Faults = append(p.Faults, diag.Errorf(&attr.NameRange, "Unsupported provider for_each",
			"tflease does not repeat provider blocks. Write one block with an alias for each configuration.")...)
	}
	_, unexpected := args.Body.Content(&hcl.BodySchema{})
	p.empty = !unexpected.HasErrors() && p.Version == "" && len(p.Faults) == 0
	return p
}

func (l *loader) decodeOutput(b *block) {
	content, diags := overlay(b.layers).Content(outputSchema)
	l.report(diags)
	value := content.Attributes["value"]
	if value == nil {
		l.report(diag.Errorf(&b.DefRange, "Missing required argument", `An output needs the argument "value".`))
		return
	}
	o := &Output{Name: b.Labels[0], Value: value.Expr, Type: cty.DynamicPseudoType, Range: b.DefRange}
	if attr := content.Attributes["type"]; attr != nil {
		if ty, defaults, diags := decodeType(attr.Expr); diags.HasErrors() {
			o.typeErr = errors.New("its type is not valid")
		} else {
			o.Type, o.defaults = ty, defaults
		}
	}
	if attr := content.Attributes["sensitive"]; attr != nil {
		val, diags := constant(attr, cty.Bool)
		o.Sensitive = diags.HasErrors() || val.True() // in doubt, a value is secret
	}
	o.Ephemeral = l.flag(content.Attributes["ephemeral"], false)
	o.DependsOn, diags = decodeDependsOn(content.Attributes["depends_on"])
	l.report(diags)
	o.Preconditions, diags = decodeConditions(content.Blocks)
	l.report(diags)
	l.Outputs[o.Name] = o
}

func decodeConditions(blocks hcl.Blocks) (conditions []Condition, diags hcl.Diagnostics) {
	for _, b := range blocks {
		content, more := b.Body.Content(conditionSchema)
		diags = append(diags, more...)
		if !more.HasErrors() {
			conditions = append(conditions, Condition{content.Attributes["condition"].Expr, content.Attributes["error_message"].Expr})
		}
	}
	return conditions, diags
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
