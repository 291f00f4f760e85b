package syntax

import (
	"fmt"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Budget limits the work of loops and interpolations, which multiplies when
// they nest. It is not safe for concurrent use.
type Budget struct {
	// MaxSteps is how many values they may visit and make.
	MaxSteps int
	// MaxText is how many bytes of text they may build. A text counts again for
	// each loop or string around it.
	MaxText int

	steps, text int
	refusal     string // why an operator was not applied
}

// DefaultBudget is that of one evaluation of an expression.
func DefaultBudget() Budget { return Budget{MaxSteps: 5_000_000, MaxText: 64 << 20} }

// Exceeded says which limit has been passed, in words that follow "The
// expression", or is empty. Once one has, metered expressions give no true value.
func (b *Budget) Exceeded() string {
	switch {
	case b.refusal != "":
		return b.refusal
	case b.steps > b.MaxSteps:
		return fmt.Sprintf("takes more than the limit of %d steps", b.MaxSteps)
	case b.text > b.MaxText:
		return fmt.Sprintf("builds more than the limit of %d MiB of text", b.MaxText>>20)
	}
	return ""
}

// Meter rewrites the loops, interpolations and operators in expr to draw on b, and
// reports whether there are any.
func (b *Budget) Meter(expr hclsyntax.Expression) (hclsyntax.Expression, bool) {
	guarded := b.guardOperators(&expr)
	var places []*hclsyntax.Expression
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			places = append(places, &node.CollExpr, &node.ValExpr)
			if node.KeyExpr != nil {
				places = append(places, &node.KeyExpr)
			}
		case *hclsyntax.TemplateExpr:
			for i, part := range node.Parts {
				if _, literal := part.(*hclsyntax.LiteralValueExpr); !literal {
					places = append(places, &node.Parts[i])
				}
			}
		}
		return nil
	})
	for _, place := range places {
		*place = metered{Enclose(*place), b}
	}
	return expr, guarded || len(places) > 0
}

// Enclose gives a node for a wrapper of expr to embed. A wrapper that embedded
// expr itself would hide it from HCL's search for references.
func Enclose(expr hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: expr, SrcRange: expr.Range()}
}

type metered struct {
	*hclsyntax.ParenthesesExpr
	budget *Budget
}

func (m metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	b := m.budget
	if b.steps > b.MaxSteps || b.text > b.MaxText {
		return cty.DynamicVal, nil
	}
	val, diags := m.Expression.Value(ctx)
	b.steps += 1 + len(diags)
	if plain, _ := val.Unmark(); plain.IsKnown() && !plain.IsNull() {
		if plain.Type() == cty.String {
			b.text += len(plain.AsString())
		} else if plain.CanIterateElements() {
			b.steps += plain.LengthInt()
		}
	}
	return val, diags
}

// bounded is an expression with a new budget for each evaluation.
type bounded struct {
	*hclsyntax.ParenthesesExpr
	mu     sync.Mutex // the budget is a part of the tree, so evaluations take turns
	budget Budget
}

// Bound gives expr, which it changes, a budget for each evaluation and the use
// of [WithCache].
func Bound(expr hclsyntax.Expression) hclsyntax.Expression {
	b := &bounded{budget: DefaultBudget()}
	expr, metered := b.budget.Meter(addCaching(expr, &b.budget))
	if !metered {
		return expr
	}
	b.ParenthesesExpr = Enclose(expr)
	return b
}

func boundBody(body *hclsyntax.Body) {
	for _, attr := range body.Attributes {
		attr.Expr = Bound(attr.Expr)
	}
	for _, block := range body.Blocks {
		boundBody(block.Body)
	}
}

func (b *bounded) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.budget.steps, b.budget.text, b.budget.refusal = 0, 0, ""
	val, diags := b.Expression.Value(ctx)
	if reason := b.budget.Exceeded(); reason != "" {
		return cty.DynamicVal, append(limitErrorf(b.Range().Ptr(), "Expression too costly", "The expression %s.", reason), firstFew(diags)...)
	}
	return val, diags
}

// UnwrapExpression lets HCL read the expression as a list, a map or a call.
func (b *bounded) UnwrapExpression() hcl.Expression { return b.Expression }
