package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// variableNode is a variable block.
type variableNode struct {
	vertex
	variable *config.Variable
	input    *inputNode // if a module call sets it
	value    cty.Value  // otherwise
}

func (n *variableNode) link(g *Graph) {
	if call := n.module.Call; call != nil && call.Inputs[n.variable.Name] != nil {
		attr := call.Inputs[n.variable.Name]
		n.input = &inputNode{vertex{name: "the input " + attr.Name + " of " + n.module.Path.String(), module: n.module.Parent}, n.home, n.variable, attr.Expr}
		g.dependOnAll(&n.vertex, n.input, attr.Range)
	}
	g.useConditions(&n.vertex, n.variable.Validations)
}

// readVariables finds the values of the variables among nodes that no module call sets.
func (g *Graph) readVariables(m mode, nodes []Node) (diags hcl.Diagnostics) {
	for _, n := range nodes {
		if v, ok := n.(*variableNode); ok && v.input == nil && v.value == cty.NilVal {
			diags = append(diags, v.read(m)...)
			markSecret(g.outside.Secrets, v.value, v.variable.Sensitive, v.variable.Ephemeral)
		}
	}
	return diags
}

func (n *variableNode) read(m mode) (diags hcl.Diagnostics) {
	v := n.variable
	n.value = v.Default
	if n.module.Parent == nil {
		n.value, diags = n.module.Inputs.Value(v)
		// A default may be a placeholder that is never used, so Terraform's
		// validation does not look at it.
		if m == validating && !n.module.Inputs.Given(v) {
			n.value = cty.NilVal
		} else if refusal := n.module.CheckHosted(v); refusal != nil {
			n.value, diags = cty.NilVal, refusal
		}
	}
	if n.value == cty.NilVal {
		n.value = n.unknown()
		if m != validating && !diags.HasErrors() {
			return diag.Errorf(&v.Range, "No value for required variable",
				"var.%s has no default. Set it with -var %[1]s=VALUE, in a .tfvars file, or as TF_VAR_%[1]s.", v.Name)
		}
	}
	return diags
}

func (n *variableNode) unknown() cty.Value {
	return cty.UnknownVal(n.variable.Type.WithoutOptionalAttributesDeep())
}

func (n *variableNode) visit(f *frame) *result {
	v := n.variable
	return f.inEachModule(func(s scope) (cty.Value, hcl.Diagnostics) {
		val := n.value
		if s.blind {
			val = n.unknown()
		} else if n.input != nil {
			val = f.deps[n.input].in(s.module)
		}
		val = markSecret(f.secrets, val, v.Sensitive, v.Ephemeral)
		if len(v.Validations) == 0 {
			return val, nil
		}
		return val, s.withVariable(v.Name, val).check(v.Validations, "Invalid value for variable")
	})
}

// markSecret gives val the marks that its declaration asks for.
func markSecret(secrets *redact.Secrets, val cty.Value, sensitive, ephemeral bool) cty.Value {
	if sensitive {
		val = val.Mark(marks.Sensitive)
	}
	if ephemeral {
		val = val.Mark(marks.Ephemeral)
	}
	if sensitive || ephemeral {
		secrets.Add(val, cty.NilVal)
	}
	return val
}

// localNode is a local value.
type localNode struct {
	vertex
	expr hcl.Expression
}

func (n *localNode) link(g *Graph) { g.useValue(n, n.expr) }

func (n *localNode) visit(f *frame) *result {
	return f.inEachModule(func(s scope) (cty.Value, hcl.Diagnostics) { return f.evaluate(s, n.expr) })
}

// outputNode is an output block, or an export, which is like an ephemeral
// output that is written on the command line.
type outputNode struct {
	vertex
	output *config.Output
	export Export // zero for a block
}

func (n *outputNode) link(g *Graph) {
	g.useValue(n, n.output.Value)
	g.useConditions(&n.vertex, n.output.Preconditions)
	g.useDependsOn(&n.vertex, n.output.DependsOn)
}

func (n *outputNode) visit(f *frame) *result {
	o, inChild := n.output, n.module.Parent != nil
	return f.inEachModule(func(s scope) (cty.Value, hcl.Diagnostics) {
		if diags := s.check(o.Preconditions, "Output precondition failed"); diags.HasErrors() {
			return cty.NilVal, diags
		}
		val, diags := f.evaluate(s, o.Value)
		if diags.HasErrors() {
			return cty.NilVal, diags
		}
		if inChild && !o.Ephemeral && isEphemeral(val) { // checkOutputs looks at the root's
			return cty.NilVal, diag.Errorf(o.Value.Range().Ptr(), "Ephemeral value in an ordinary output",
				"%s holds an ephemeral value, but does not have ephemeral = true.", n.name)
		}
		if o.Type != cty.DynamicPseudoType {
			var err error
			val, err = o.Convert(val)
			if err != nil {
				return cty.NilVal, diag.Errorf(o.Value.Range().Ptr(), "Invalid value for output", "The value does not suit the type of %s: %s.", n.name, f.secrets.Scrub(err.Error()))
			}
		}
		// In the root, ephemeral = true only asks for a variable, whose value
		// may well be public.
		return markSecret(f.secrets, val, o.Sensitive, o.Ephemeral && inChild), diags
	})
}

// evaluate gives the value of the expression that the node stands for.
func (f *frame) evaluate(s scope, expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	val, diags := s.eval(expr)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	if err := values.CheckSize(val); err != nil {
		return cty.NilVal, diag.Errorf(expr.Range().Ptr(), "Value too large", "The value of %s is past the limits: %s.", f.v.name, err)
	}
	if f.mode == evaluating && !f.v.alias && !val.IsWhollyKnown() {
		return cty.NilVal, diag.Errorf(expr.Range().Ptr(), "Value not known", "The value of %s is still unknown with everything open.", f.v.name)
	}
	return val, diags
}

func isEphemeral(val cty.Value) bool { return val.HasMarkDeep(marks.Ephemeral) }
