package funcs

import (
	"bytes"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
)

// Terraform gives the functions of the provider that is a part of Terraform, by
// their names within that provider.
func Terraform() map[string]function.Function {
	l := defaultLimits()
	return map[string]function.Function{
		"decode_tfvars": l.guard(dynamicFunc(stringParams("src"), nil, l.decodeTfvars)),
		"encode_tfvars": l.guard(encoder(encodeTfvars)),
		"encode_expr":   l.guard(encoder(encodeExpr)),
	}
}

// encoder makes a function of one value, which encode sees only if wholly known.
func encoder(encode func(val cty.Value) ([]byte, error)) function.Function {
	params := []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType}}
	return typedFunc(cty.String, params, nil, func(args []cty.Value) (cty.Value, error) {
		if !args[0].IsWhollyKnown() {
			return cty.UnknownVal(cty.String), nil
		}
		text, err := encode(args[0])
		return cty.StringVal(string(text)), err
	})
}

func encodeExpr(val cty.Value) ([]byte, error) {
	return bytes.TrimSpace(hclwrite.TokensForValue(val).Bytes()), nil
}

func encodeTfvars(val cty.Value) ([]byte, error) {
	if ty := val.Type(); !ty.IsObjectType() && !ty.IsMapType() {
		return nil, faultf(0, "must be an object or a map")
	}
	file := hclwrite.NewEmptyFile()
	for key, element := range val.Elements() {
		if !hclsyntax.ValidIdentifier(key.AsString()) {
			return nil, faultf(0, "a key is not a valid variable name").quoting("%q", key.AsString())
		}
		file.Body().SetAttributeValue(key.AsString(), element)
	}
	return file.Bytes(), nil
}

func (l limits) decodeTfvars(args []cty.Value) (cty.Value, error) {
	const what = "text"
	src := args[0].AsString()
	if err := l.fitsSource(what, src); err != nil {
		return cty.NilVal, err
	}
	file, diags := syntax.ParseNative([]byte(src), "tfvars")
	var attrs hcl.Attributes
	if !diags.HasErrors() {
		attrs, diags = file.Body.JustAttributes()
	}
	decoded := map[string]cty.Value{}
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		if !diags.HasErrors() {
			decoded[name], diags = attrs[name].Expr.Value(nil)
		}
	}
	return cty.ObjectVal(decoded), sourceFault(what, diags)
}
