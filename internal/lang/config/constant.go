package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Constant evaluates an expression of t that is needed before any provider can
// start, such as a module's source. It may use variables, local values, path,
// terraform.workspace and the built-in functions. The diagnostics are safe to
// show. It is safe for concurrent use.
func (t *Tree) Constant(expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	return (&constants{values: map[constantName]cty.Value{}}).evaluate(t, expr)
}

// ConstantElsewhere is [Tree.Constant] for a program that runs in another folder,
// and so has path.root and path.module absolute.
func (t *Tree) ConstantElsewhere(expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	return (&constants{values: map[constantName]cty.Value{}, absolute: true}).evaluate(t, expr)
}

// constants holds what one call of Constant has evaluated.
type constants struct {
	values   map[constantName]cty.Value // cty.NilVal while it is being evaluated
	secret   bool                       // one of them is marked, so errors must quote none
	absolute bool                       // whether path.root and path.module are
}

// constantName is a variable or a local value.
type constantName struct {
	in         *Tree
	kind, name string
}

func (c *constants) evaluate(t *Tree, expr hcl.Expression) (val cty.Value, diags hcl.Diagnostics) {
	byKind := map[string]map[string]cty.Value{}
	for _, ref := range expr.Variables() {
		n := constantName{in: t, kind: ref.RootName()}
		if len(ref) > 1 {
			step, _ := ref[1].(hcl.TraverseAttr)
			n.name = step.Name
		}
		val, diags = c.lookUp(n, ref.SourceRange())
		if diags.HasErrors() {
			return cty.DynamicVal, diags
		}
		if byKind[n.kind] == nil {
			byKind[n.kind] = map[string]cty.Value{}
		}
		byKind[n.kind][n.name] = val
	}
	ctx := &hcl.EvalContext{Functions: t.functions(), Variables: map[string]cty.Value{}}
	for kind, byName := range byKind {
		ctx.Variables[kind] = cty.ObjectVal(byName)
	}

	defer func() {
		if recover() != nil { // what cty panics with can quote a value
			val, diags = cty.DynamicVal, diag.Errorf(expr.Range().Ptr(), "Cannot evaluate expression", "The expression has no value.")
		}
	}()
	val, diags = expr.Value(ctx)
	for _, d := range diags {
		if c.secret {
			d.Detail = redact.Evaluation(d)
		}
		d.Expression, d.EvalContext, d.Extra = nil, nil, nil
	}
	if err := values.CheckSize(val); err != nil {
		return cty.DynamicVal, diag.Errorf(expr.Range().Ptr(), "Value too large", "The value is past the limits: %s.", err)
	}
	return val, diags
}

func (c *constants) lookUp(n constantName, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	val, seen := c.values[n]
	switch {
	case seen && val == cty.NilVal:
		return val, diag.Errorf(&at, "Cycle", "%s.%s depends on itself.", n.kind, n.name)
	case seen:
		return val, nil
	}
	c.values[n] = cty.NilVal
	val, diags := c.compute(n, at)
	if !diags.HasErrors() {
		c.values[n], c.secret = val, c.secret || val.ContainsMarked()
	}
	return val, diags
}

func (c *constants) compute(n constantName, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	switch t, addr := n.in, n.kind+"."+n.name; {
	case n.kind == "var" && t.Variables[n.name] != nil:
		return c.variable(t, t.Variables[n.name], at)
	case n.kind == "local" && t.Locals[n.name] != nil:
		return c.evaluate(t, t.Locals[n.name].Expr)
	case addr == "path.module":
		return c.path(t), nil
	case addr == "path.root":
		return c.path(t.Root), nil
	case addr == "path.cwd":
		return cty.StringVal(t.Cwd), nil
	case addr == "terraform.workspace", addr == "tofu.workspace":
		return cty.StringVal(t.Workspace), nil
	}
	return cty.NilVal, diag.Errorf(&at, "Value not available yet",
		"This is needed before anything is opened or read, so it can use only declared variables and local values, path and terraform.workspace.")
}

func (c *constants) path(t *Tree) cty.Value {
	if c.absolute {
		return cty.StringVal(t.absolutePath())
	}
	return cty.StringVal(t.PathModule)
}

func (c *constants) variable(t *Tree, v *Variable, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	val, diags := v.Default, hcl.Diagnostics(nil)
	if t.Call == nil {
		val, diags = t.Inputs.Value(v)
	} else if input := t.Call.Inputs[v.Name]; input != nil {
		val, diags = c.evaluate(t.Parent, input.Expr)
		if diags.HasErrors() {
			return cty.NilVal, diags
		}
		var err error
		val, err = v.Convert(val)
		if err != nil {
			diags = diag.Errorf(input.Expr.Range().Ptr(), "Invalid value for variable", "The value does not suit var.%s: %s.", v.Name, err)
		}
	}
	switch {
	case diags.HasErrors():
		return cty.NilVal, diags
	case val == cty.NilVal:
		return cty.NilVal, diag.Errorf(&at, "No value for required variable", "var.%s has no default. Give it a value with -var, -var-file or TF_VAR_%[1]s.", v.Name)
	case v.Secret():
		return val.Mark(marks.Sensitive), nil
	}
	return val, nil
}
