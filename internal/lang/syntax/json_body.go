package syntax

import (
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// jsonBody is a body in JSON syntax whose expressions are evaluated as native ones,
// with a budget and a cache. HCL would parse their strings again for each evaluation.
type jsonBody struct {
	hcl.Body
	expressions *sync.Map // of the whole file, by offset: int -> *jsonExpression
}

func (b jsonBody) Content(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	content, diags := b.Body.Content(schema)
	return b.wrapContent(content), diags
}

func (b jsonBody) PartialContent(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Body, hcl.Diagnostics) {
	content, rest, diags := b.Body.PartialContent(schema)
	return b.wrapContent(content), jsonBody{rest, b.expressions}, diags
}

func (b jsonBody) JustAttributes() (hcl.Attributes, hcl.Diagnostics) {
	attrs, diags := b.Body.JustAttributes()
	return b.wrapAttributes(attrs), diags
}

// wrapContent changes content, which HCL makes anew for each caller.
func (b jsonBody) wrapContent(content *hcl.BodyContent) *hcl.BodyContent {
	b.wrapAttributes(content.Attributes)
	for _, block := range content.Blocks {
		block.Body = jsonBody{block.Body, b.expressions}
	}
	return content
}

func (b jsonBody) wrapAttributes(attrs hcl.Attributes) hcl.Attributes {
	for _, attr := range attrs {
		original := attr.Expr
		expr, _ := b.expressions.LoadOrStore(original.Range().Start.Byte,
			&jsonExpression{original, sync.OnceValue(func() hclsyntax.Expression { return Bound(FromJSON(original)) })})
		attr.Expr = expr.(*jsonExpression)
	}
	return attrs
}

type jsonExpression struct {
	hcl.Expression
	native func() hclsyntax.Expression
}

func (e *jsonExpression) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if ctx == nil { // strings are then no templates
		return e.Expression.Value(nil)
	}
	return e.native().Value(ctx)
}

func (e *jsonExpression) Variables() []hcl.Traversal { return e.native().Variables() }

// UnwrapExpression lets HCL read the expression as a list, a map or a reference.
func (e *jsonExpression) UnwrapExpression() hcl.Expression { return e.Expression }

// FromJSON gives a new native tree for an expression from [ParseJSON], which has
// none that can be walked.
func FromJSON(expr hcl.Expression) hclsyntax.Expression {
	at := expr.Range()
	if items, diags := hcl.ExprList(expr); !diags.HasErrors() {
		tuple := &hclsyntax.TupleConsExpr{SrcRange: at}
		for _, item := range items {
			tuple.Exprs = append(tuple.Exprs, FromJSON(item))
		}
		return tuple
	}
	if pairs, diags := hcl.ExprMap(expr); !diags.HasErrors() {
		object := &hclsyntax.ObjectConsExpr{SrcRange: at}
		for _, pair := range pairs {
			object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: FromJSON(pair.Key), ValueExpr: FromJSON(pair.Value)})
		}
		return &jsonObject{Enclose(object), len(pairs)}
	}
	val, _ := expr.Value(nil) // without a context, a string is given as it is
	if val.Type() != cty.String || !isTemplate(val.AsString()) {
		return &hclsyntax.LiteralValueExpr{Val: val, SrcRange: at}
	}
	start := at.Start // past the opening quote
	start.Byte++
	start.Column++
	template, diags := hclsyntax.ParseTemplate([]byte(val.AsString()), at.Filename, start)
	if diags.HasErrors() {
		return &evaluated{Enclose(&hclsyntax.LiteralValueExpr{Val: cty.DynamicVal, SrcRange: at}), cty.DynamicVal, firstFew(diags)}
	}
	return template
}

// isTemplate is false for a string that stands for itself, and so needs no parsing.
func isTemplate(text string) bool {
	return strings.Contains(text, "${") || strings.Contains(text, "%{")
}

// jsonObject refuses a repeated key, which native syntax allows.
type jsonObject struct {
	*hclsyntax.ParenthesesExpr
	members int
}

func (o *jsonObject) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	val, diags := o.Expression.Value(ctx)
	if ty := val.Type(); !diags.HasErrors() && ty.IsObjectType() && len(ty.AttributeTypes()) < o.members {
		diags = append(diags, diag.Errorf(o.Range().Ptr(), "Duplicate object attribute", "Two members of this object have the same name.")...)
	}
	return val, diags
}
