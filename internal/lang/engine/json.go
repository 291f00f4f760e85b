package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// fromJSON gives a native tree for an expression in JSON syntax, which has none
// that can be walked.
func fromJSON(expr hcl.Expression) hclsyntax.Expression {
	at := expr.Range()
	if items, diags := hcl.ExprList(expr); !diags.HasErrors() {
		tuple := &hclsyntax.TupleConsExpr{SrcRange: at}
		for _, item := range items {
			tuple.Exprs = append(tuple.Exprs, fromJSON(item))
		}
		return tuple
	}
	if pairs, diags := hcl.ExprMap(expr); !diags.HasErrors() {
		object := &hclsyntax.ObjectConsExpr{SrcRange: at}
		for _, pair := range pairs {
			object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: fromJSON(pair.Key), ValueExpr: fromJSON(pair.Value)})
		}
		return object
	}
	val, _ := expr.Value(nil) // without a context, a string is given as it is
	if val.Type() != cty.String {
		return &hclsyntax.LiteralValueExpr{Val: val, SrcRange: at}
	}
	at.Start.Byte++ // past the opening quote
	at.Start.Column++
	return parse([]byte(val.AsString()), at, hclsyntax.ParseTemplate)
}

// parse parses text that was found to be within the limits when it was loaded.
func parse(src []byte, at hcl.Range, parser func([]byte, string, hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics)) hclsyntax.Expression {
	expr, diags := parser(src, at.Filename, at.Start)
	if diags.HasErrors() {
		return &hclsyntax.LiteralValueExpr{Val: cty.DynamicVal, SrcRange: at}
	}
	return expr
}
