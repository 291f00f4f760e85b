package engine

import (
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/config"
	"github.com/tflease/tflease/internal/syntax"
	"github.com/tflease/tflease/provider"
)

// checkOutputs finds the outputs that hold an ephemeral value without saying
// so. Nothing is opened for them, so it follows marks through unknown values.
func (e *Engine) checkOutputs() hcl.Diagnostics {
	var diags hcl.Diagnostics
	tracer := markTracer{Engine: e, locals: bindings{}}
	for _, name := range sortedKeys(e.cfg.Outputs) {
		if o := e.cfg.Outputs[name]; !o.Ephemeral && isEphemeral(tracer.value(o.Value, 0)) {
			diags = append(diags, syntax.Errorf(o.Value.Range().Ptr(), "Ephemeral value in an ordinary output",
				"output.%s holds an ephemeral value, but does not have ephemeral = true.\n\n"+
					"Terraform rejects such an output in a root module either way, so there remove it and pass -env %[1]s=EXPRESSION. "+
					"In a folder of tflease's own, add ephemeral = true.", name)...)
		}
	}
	return diags
}

func isEphemeral(val cty.Value) bool { return val.HasMarkDeep(provider.Ephemeral) }

// markTracer evaluates just enough to tell where ephemeral values end up.
type markTracer struct {
	*Engine
	locals bindings
}

func (m markTracer) value(expr hcl.Expression, depth int) cty.Value {
	values, relevant := bindings{}, false
	for _, t := range expr.Variables() {
		addr, _ := splitReference(t)
		val := cty.DynamicVal
		switch root, name, _ := strings.Cut(addr, "."); {
		case root == "ephemeral", root == "var" && m.cfg.Variables[name] != nil && m.cfg.Variables[name].Ephemeral:
			val = val.Mark(provider.Ephemeral)
		case root == "local" && m.cfg.Locals[name] != nil && depth < maxChain:
			if _, seen := m.locals[name]; !seen {
				m.locals[name] = val // for a cycle to find
				m.locals[name] = m.value(m.cfg.Locals[name].Expr, depth+1)
			}
			val = m.locals[name]
		default:
			addr = t.RootName()
		}
		values[addr] = val
		relevant = relevant || isEphemeral(val)
	}
	if !relevant {
		return cty.DynamicVal
	}
	s := m.newScope(values, nil)
	s.ctx.Functions = map[string]function.Function{"try": firstThatWorks}
	// Errors belong to the blocks that are needed, and are found there.
	val, _ := s.eval(expr)
	if config.CheckSize(val) != nil {
		return cty.DynamicVal
	}
	return val.WithMarks(droppedMarks(s, expr))
}

// firstThatWorks is try without its caution, which drops an unknown value's marks.
var firstThatWorks = function.New(&function.Spec{
	VarParam: &function.Parameter{Type: customdecode.ExpressionClosureType},
	Type:     function.StaticReturnType(cty.DynamicPseudoType),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		for _, arg := range args {
			if val, diags := customdecode.ExpressionClosureFromVal(arg).Value(); !diags.HasErrors() {
				return val, nil
			}
		}
		return cty.DynamicVal, nil
	},
})

// droppedMarks gives the marks that HCL puts on the whole of expr's value when
// that is known, and not while it is unknown.
func droppedMarks(s scope, expr hcl.Expression) cty.ValueMarks {
	var parts []hcl.Expression
	switch expr := expr.(type) {
	case *hclsyntax.ForExpr:
		parts = append(parts, expr.CollExpr)
	case *hclsyntax.UnaryOpExpr:
		parts = append(parts, expr.Val)
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			parts = append(parts, item.KeyExpr)
		}
	}
	marks := cty.ValueMarks{}
	for _, part := range parts {
		val, _ := s.eval(part)
		maps.Copy(marks, val.Marks())
	}
	return marks
}
