package eval

import (
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
)

// checkOutputs finds the root's outputs that hold an ephemeral value without saying
// so. Nothing is opened for them, so it follows marks through unknown values.
func (g *Graph) checkOutputs() hcl.Diagnostics {
	var diags hcl.Diagnostics
	tracer := markTracer{Graph: g, locals: map[string]cty.Value{}}
	for _, name := range sortedKeys(g.root.Outputs) {
		if o := g.root.Outputs[name]; !o.Ephemeral && isEphemeral(tracer.value(o.Value, 0)) {
			diags = append(diags, diag.Errorf(o.Value.Range().Ptr(), "Ephemeral value in an ordinary output",
				"output.%s holds an ephemeral value, but does not have ephemeral = true.\n\n"+
					"Terraform rejects such an output in a root module either way, so there remove it and pass -env %[1]s=EXPRESSION. "+
					"In a folder of tflease's own, add ephemeral = true.", name)...)
		}
	}
	return diags
}

// markTracer evaluates just enough of the root to tell where ephemeral values end up.
type markTracer struct {
	*Graph
	locals map[string]cty.Value
}

func (m markTracer) value(expr hcl.Expression, depth int) cty.Value {
	bound, relevant := bindings{}, false
	for _, t := range expr.Variables() {
		ref, ok := parseReference(t)
		val := cty.DynamicVal
		switch {
		case ref.names[0] == "ephemeral":
			val = val.Mark(marks.Ephemeral)
		case !ok:
		case ref.kind == variableKind && m.root.Variables[ref.name] != nil && m.root.Variables[ref.name].Ephemeral:
			val = val.Mark(marks.Ephemeral)
		case ref.kind == localKind && m.root.Locals[ref.name] != nil && depth < maxChain:
			if _, seen := m.locals[ref.name]; !seen {
				m.locals[ref.name] = val // for a cycle to find
				m.locals[ref.name] = m.value(m.root.Locals[ref.name].Expr, depth+1)
			}
			val = m.locals[ref.name]
		}
		bound.set(ref.names, val)
		relevant = relevant || isEphemeral(val)
	}
	if !relevant {
		return cty.DynamicVal
	}
	s := scope{graph: m.Graph, secrets: m.outside.Secrets, ctx: m.globals}.with(bound.values())
	s.ctx.Functions = map[string]function.Function{"try": firstThatWorks}
	// Errors belong to the blocks that are needed, and are found there.
	val, _ := s.eval(withSamples(m.reparse(expr)))
	if values.CheckSize(val) != nil {
		return cty.DynamicVal
	}
	return val
}

// firstThatWorks stands in for try, which drops the marks of an unknown value.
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

// reparse gives a tree for expr, in native syntax, that is the caller's to change.
func (m markTracer) reparse(expr hcl.Expression) hclsyntax.Expression {
	if _, native := expr.(hclsyntax.Expression); !native {
		return syntax.FromJSON(expr)
	}
	at := expr.Range()
	// A heredoc needs the end of its last line.
	src := slices.Concat(at.SliceBytes(m.root.Sources[at.Filename].Bytes), []byte("\n"))
	tree, diags := hclsyntax.ParseExpression(src, at.Filename, at.Start) // it was within the limits when it was loaded
	if diags.HasErrors() {
		return &hclsyntax.LiteralValueExpr{Val: cty.DynamicVal, SrcRange: at}
	}
	return tree
}

// withSamples rewrites expr so that marks survive unknown values. In some places,
// such as the collection of a for expression, HCL gives up on an unknown value and
// drops the marks of all that is around it. A known sample stands in there.
func withSamples(expr hclsyntax.Expression) hcl.Expression {
	var places []*hclsyntax.Expression
	var samples []sampled
	add := func(place *hclsyntax.Expression, needed func(cty.Value) bool, sample cty.Value) {
		places, samples = append(places, place), append(samples, sampled{syntax.Enclose(*place), needed, sample})
	}
	unknown := func(val cty.Value) bool { return !val.IsKnown() }
	addKey := func(place *hclsyntax.Expression) {
		add(place, unknown, cty.StringVal("\x00"+strconv.Itoa(len(places))))
	}

	// An operand gets a sample only if it is ephemeral, because a sample could
	// decide a condition the wrong way.
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			add(&node.CollExpr, unknown, cty.TupleVal([]cty.Value{cty.DynamicVal}))
			if node.KeyExpr != nil {
				addKey(&node.KeyExpr)
			}
		case *hclsyntax.ObjectConsExpr:
			for i := range node.Items {
				addKey(&node.Items[i].KeyExpr)
			}
		case *hclsyntax.TemplateJoinExpr:
			add(&node.Tuple, isEphemeral, cty.EmptyTupleVal.Mark(marks.Ephemeral))
		case *hclsyntax.UnaryOpExpr:
			if node.Op == hclsyntax.OpNegate {
				add(&node.Val, isEphemeral, cty.Zero)
			} else {
				add(&node.Val, isEphemeral, cty.True)
			}
		}
		return nil
	})
	for i, place := range places {
		*place = samples[i]
	}
	return syntax.Bound(expr)
}

// sampled gives a known value, with the same marks, where one is needed.
type sampled struct {
	*hclsyntax.ParenthesesExpr
	needed func(cty.Value) bool
	sample cty.Value
}

func (s sampled) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	val, diags := s.Expression.Value(ctx)
	if s.needed(val) {
		val = s.sample.WithSameMarks(val)
	}
	return val, diags
}
