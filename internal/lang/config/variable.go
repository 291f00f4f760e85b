package config

import (
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

var variableSchema = schemaOf([]string{"type", "default", "description", "sensitive", "ephemeral", "nullable", "deprecated", "const"}, "validation")

// Secret reports whether the variable's value may not be shown.
func (v *Variable) Secret() bool { return v.Sensitive || v.Ephemeral }

func (l *loader) decodeVariable(b *block) {
	content, diags := overlay(b.layers).Content(variableSchema)
	l.report(diags)
	attrs := content.Attributes
	v := &Variable{
		Name: b.Labels[0], Type: cty.DynamicPseudoType, Range: b.DefRange,
		Sensitive: l.flag(attrs["sensitive"], false),
		Ephemeral: l.flag(attrs["ephemeral"], false),
		Early:     l.flag(attrs["const"], false),
		nullable:  l.flag(attrs["nullable"], true),
		literal:   true,
	}
	l.Variables[v.Name] = v
	v.Validations, diags = decodeConditions(content.Blocks)
	l.report(diags)
	if v.Secret() {
		for _, layer := range b.layers {
			content, _, _ := layer.PartialContent(variableSchema)
			if attr := content.Attributes["default"]; attr != nil {
				at := attr.Expr.Range()
				blank(at.SliceBytes(l.sources[at.Filename].Bytes))
			}
		}
	}

	if attr := attrs["type"]; attr != nil {
		ty, defaults, diags := decodeType(attr.Expr)
		l.report(diags)
		if diags.HasErrors() {
			return
		}
		v.Type, v.defaults, v.literal = ty, defaults, ty.IsPrimitiveType()
	}
	if attr := attrs["default"]; attr != nil {
		val, diags := v.evaluate(attr.Expr)
		l.report(diags)
		if diags.HasErrors() {
			return
		}
		val, err := v.convert(val)
		if err != nil {
			l.report(diag.Errorf(attr.Expr.Range().Ptr(), "Invalid default value for variable", "The default does not suit var.%s: %s.", v.Name, err))
			return
		}
		v.Default = val
	}
}

var (
	variableText = regexp.MustCompile(`(?s)\bvariable\b.*?(?:\n}\s*\n\w|\z)`)
	secretText   = regexp.MustCompile(`\b(?:sensitive|ephemeral)"?\s*[=:]\s*"?true`)
	defaultText  = regexp.MustCompile(`\bdefault\b"?\s*[=:]?\s*`)
)

// blankUnparsed hides what may be a secret variable's default in a file with a
// syntax error, which may well be in that default. Nothing says where the value
// ends, so it takes the rest of the block.
func blankUnparsed(src []byte) []byte {
	for rest := src; ; {
		at := variableText.FindIndex(rest)
		if at == nil {
			return src
		}
		end := at[1]
		if end < len(rest) {
			end-- // the first letter of the next block
		}
		block := rest[at[0]:end]
		if at := defaultText.FindIndex(block); at != nil && secretText.Match(block) {
			blank(block[at[1]:])
		}
		rest = rest[end:]
	}
}

// blank hides a part of a source from snippets.
func blank(text []byte) {
	for i, c := range text {
		if c != '\n' && c != '\r' {
			text[i] = '*'
		}
	}
}

func decodeType(expr hcl.Expression) (cty.Type, *typeexpr.Defaults, hcl.Diagnostics) {
	// In JSON a type is a string, which HCL is about to parse.
	if _, native := expr.(hclsyntax.Expression); !native {
		text, diags := constantString(&hcl.Attribute{Name: "type", Expr: expr})
		if !diags.HasErrors() {
			diags = syntax.CheckExpression([]byte(text), expr.Range().Filename, expr.Range().Start)
		}
		if diags.HasErrors() {
			return cty.NilType, nil, diags
		}
	}
	switch hcl.ExprAsKeyword(expr) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil, nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil, nil
	}
	return typeexpr.TypeConstraintWithDefaults(expr)
}

// evaluate gives the value of a constant that was written for v.
func (v *Variable) evaluate(expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	val, diags := expr.Value(nil)
	for _, d := range diags {
		d.Expression, d.EvalContext = nil, nil
		if v.Secret() {
			d.Detail = redact.Quoted(d.Detail)
		}
	}
	return val, diags
}
