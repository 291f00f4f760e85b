package syntax

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
)

// guardOperators rewrites the arithmetic and the conditionals in *root so that none
// can take long, and reports whether any draws on b.
func (b *Budget) guardOperators(root *hclsyntax.Expression) (found bool) {
	var numbers []*hclsyntax.Expression
	places := []*hclsyntax.Expression{root}
	_ = hclsyntax.VisitAll(*root, func(node hclsyntax.Node) hcl.Diagnostics {
		places = append(places, operands(node)...)
		switch node := node.(type) {
		case *hclsyntax.BinaryOpExpr:
			if node.Op.Type == cty.Number {
				numbers = append(numbers, &node.LHS, &node.RHS)
			}
		case *hclsyntax.UnaryOpExpr:
			if node.Op.Type == cty.Number {
				numbers = append(numbers, &node.Val)
			}
		}
		return nil
	})
	for _, place := range places {
		if node, ok := (*place).(*hclsyntax.ConditionalExpr); ok {
			*place, found = &conditional{Enclose(node), node, b}, true
		}
	}
	for _, place := range numbers {
		if _, literal := (*place).(*hclsyntax.LiteralValueExpr); !literal { // those were checked as tokens
			*place, found = &number{Enclose(*place), b}, true
		}
	}
	return found
}

// number is an operand of arithmetic. HCL converts a string there to a number, which
// may be past the limit.
type number struct {
	*hclsyntax.ParenthesesExpr
	budget *Budget
}

func (n *number) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	val, diags := n.Expression.Value(ctx)
	if values.CheckAsNumber(val) == nil {
		return val, diags
	}
	n.budget.refusal = fmt.Sprintf("computes with a number beyond 10 to the power of ±%d", values.MaxExponent)
	return cty.DynamicVal, diags
}

// conditional gives long results their common type before HCL looks for it.
type conditional struct {
	*hclsyntax.ParenthesesExpr
	node   *hclsyntax.ConditionalExpr
	budget *Budget
}

func (c *conditional) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	yes, yesDiags := c.node.TrueResult.Value(ctx)
	no, noDiags := c.node.FalseResult.Value(ctx)
	yes, no, err := values.Unify(yes, no)
	if err != nil {
		c.budget.refusal = err.Error()
		return cty.DynamicVal, nil
	}
	node := *c.node
	node.TrueResult = &evaluated{Enclose(node.TrueResult), yes, yesDiags}
	node.FalseResult = &evaluated{Enclose(node.FalseResult), no, noDiags}
	return node.Value(ctx)
}

// evaluated is an expression whose value is known already.
type evaluated struct {
	*hclsyntax.ParenthesesExpr
	val   cty.Value
	diags hcl.Diagnostics
}

func (e *evaluated) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return e.val, e.diags }
