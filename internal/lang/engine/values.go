package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// variableNode is a variable block.
type variableNode struct {
	vertex
	variable *config.Variable
	input    *inputNode // if a module call sets it
	value    cty.Value  // otherwise
}

func (n *variableNode) link(g *graph) {
	if call := n.module.Call; call != nil && call.Inputs[n.variable.Name] != nil {
		attr := call.Inputs[n.variable.Name]
		n.input = &inputNode{vertex{name: "the input " + attr.Name + " of " + n.module.Path.String(), module: n.module.Parent}, n.home, n.variable, attr.Expr}
		g.depend(&n.vertex, n.input, attr.Range)
	}
	g.useConditions(&n.vertex, n.variable.Validations)
}

// read finds the value of a variable that no module call sets.
func (n *variableNode) read(p pass) (diags hcl.Diagnostics) {
	v := n.variable
	n.value = v.Default
	if n.module.Parent == nil {
		n.value, diags = n.module.Inputs.Value(v)
		// A default may be a placeholder that is never used, so Terraform's
		// validation does not look at it.
		if p == validating && !n.module.Inputs.Given(v) {
			n.value = cty.NilVal
		}
	}
	if n.value == cty.NilVal {
		n.value = n.unknown()
		if p != validating && !diags.HasErrors() {
			return diag.Errorf(&v.Range, "No value for required variable",
				"var.%s has no default. Set it with -var %[1]s=VALUE, in a .tfvars file, or as TF_VAR_%[1]s.", v.Name)
		}
	}
	return diags
}

func (n *variableNode) unknown() cty.Value {
	return cty.UnknownVal(n.variable.Type.WithoutOptionalAttributesDeep())
}

func (n *variableNode) visit(w *walk, res *result) bool {
	v := n.variable
	return w.inEachModule(&n.vertex, res, func(s scope) (cty.Value, hcl.Diagnostics) {
		val := n.value
		if s.blind {
			val = n.unknown()
		} else if n.input != nil {
			val = w.results[n.input].in(s.module)
		}
		val = w.markSecret(val, v.Sensitive, v.Ephemeral)
		if len(v.Validations) == 0 {
			return val, nil
		}
		return val, s.withVariable(v.Name, val).check(v.Validations, "Invalid value for variable")
	})
}

// markSecret gives val the marks that its declaration asks for.
func (w *walk) markSecret(val cty.Value, sensitive, ephemeral bool) cty.Value {
	if sensitive {
		val = val.Mark(provider.Sensitive)
	}
	if ephemeral {
		val = val.Mark(provider.Ephemeral)
	}
	if sensitive || ephemeral {
		w.secrets.Add(val, cty.NilVal)
	}
	return val
}

// localNode is a local value.
type localNode struct {
	vertex
	expr hcl.Expression
}

func (n *localNode) link(g *graph) { g.use(&n.vertex, n.expr) }

func (n *localNode) visit(w *walk, res *result) bool {
	return w.inEachModule(&n.vertex, res, func(s scope) (cty.Value, hcl.Diagnostics) { return w.evaluate(n.name, s, n.expr) })
}

// outputNode is an output block, or an export, which is like an ephemeral
// output that is written on the command line.
type outputNode struct {
	vertex
	output *config.Output
	export Export // zero for a block
}

func (n *outputNode) link(g *graph) {
	g.use(&n.vertex, n.output.Value)
	g.useConditions(&n.vertex, n.output.Preconditions)
	g.useDependsOn(&n.vertex, n.output.DependsOn)
}

func (n *outputNode) visit(w *walk, res *result) bool {
	o, inChild := n.output, n.module.Parent != nil
	return w.inEachModule(&n.vertex, res, func(s scope) (cty.Value, hcl.Diagnostics) {
		if diags := s.check(o.Preconditions, "Output precondition failed"); diags.HasErrors() {
			return cty.NilVal, diags
		}
		val, diags := w.evaluate(n.name, s, o.Value)
		if diags.HasErrors() {
			return cty.NilVal, diags
		}
		if inChild && !o.Ephemeral && isEphemeral(val) { // checkOutputs looks at the root's
			return cty.NilVal, diag.Errorf(o.Value.Range().Ptr(), "Ephemeral value in an ordinary output",
				"%s holds an ephemeral value, but does not have ephemeral = true.", n.name)
		}
		if o.Type != cty.DynamicPseudoType {
			var err error
			if val, err = o.Convert(val); err != nil {
				return cty.NilVal, diag.Errorf(o.Value.Range().Ptr(), "Invalid value for output", "The value does not suit the type of %s: %s.", n.name, w.Scrub(err.Error()))
			}
		}
		// In the root, ephemeral = true only asks for a variable, whose value
		// may well be public.
		return w.markSecret(val, o.Sensitive, o.Ephemeral && inChild), diags
	})
}

// inEachModule fills in res with a value for each instance of v's module.
func (w *walk) inEachModule(v *vertex, res *result, value func(scope) (cty.Value, hcl.Diagnostics)) bool {
	modules := w.modulesOf(v).all
	if len(modules) == 0 && w.pass == validating {
		_, diags := value(w.blindScope(v))
		return w.report(diags)
	}
	if len(modules) > 1 && w.uniform(v) {
		modules = modules[:1]
	}
	res.values = make([]cty.Value, len(modules))
	for i, m := range modules {
		var diags hcl.Diagnostics
		if res.values[i], diags = value(w.scopeIn(v, m)); !w.report(inModule(m, diags)) {
			return false
		}
	}
	return true
}

// uniform reports whether v's expressions give the same in every instance of
// its module, so that they need evaluating only once.
func (w *walk) uniform(v *vertex) bool {
	for _, dep := range v.deps {
		if len(w.results[dep].values) > 1 {
			return false
		}
	}
	return !v.impure
}

// evaluate gives the value of the expression that name stands for.
func (w *walk) evaluate(name string, s scope, expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	val, diags := s.eval(expr)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	if err := values.CheckSize(val); err != nil {
		return cty.NilVal, diag.Errorf(expr.Range().Ptr(), "Value too large", "The value of %s is past the limits: %s.", name, err)
	}
	if w.pass.opens() && !val.IsWhollyKnown() {
		return cty.NilVal, diag.Errorf(expr.Range().Ptr(), "Value not known", "The value of %s is still unknown with everything open.", name)
	}
	return val, diags
}

func isEphemeral(val cty.Value) bool { return val.HasMarkDeep(provider.Ephemeral) }
