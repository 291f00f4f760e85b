package eval

import (
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/dynblock"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// maxDynamicBlocks bounds the blocks that one body generates, since nested
// dynamic blocks multiply.
const maxDynamicBlocks = 100_000

// bindings are values by the names that lead to them, such as data, TYPE and NAME.
type bindings map[string]*binding

type binding struct {
	value   cty.Value
	members bindings // if there are any, the value is an object of them
}

func (b bindings) set(names []string, val cty.Value) {
	if b[names[0]] == nil {
		b[names[0]] = &binding{}
	}
	first := b[names[0]]
	if len(names) == 1 {
		first.value = val
		return
	}
	if first.members == nil {
		first.members = bindings{}
	}
	first.members.set(names[1:], val)
}

func (b bindings) values() map[string]cty.Value {
	byName := make(map[string]cty.Value, len(b))
	for name, member := range b {
		if member.members == nil {
			byName[name] = member.value
		} else {
			byName[name] = cty.ObjectVal(member.members.values())
		}
	}
	return byName
}

// scope evaluates one node's expressions in one instance of its module. It is
// the only way from HCL's evaluator to a diagnostic, and makes each safe to print.
type scope struct {
	graph   *Graph
	secrets *redact.Secrets // where those that it meets are recorded
	stop    <-chan struct{}
	ctx     *hcl.EvalContext
	exprs   []config.Expression // those that may be evaluated in it

	module moduleInstance
	blind  bool // it is in no instance, and all that it refers to is unknown
}

// scopeIn binds what the node refers to in one instance of its module.
func (f *frame) scopeIn(m moduleInstance) scope {
	s := f.bind(f.shared, func(to Node) cty.Value { return f.deps[to].in(m) })
	s.module = m
	return s
}

// blindScope serves to check what has no known instance. The values that it
// refers to need not suit it then, so they are left unknown.
func (f *frame) blindScope() scope {
	s := f.bind(nil, func(Node) cty.Value { return cty.DynamicVal })
	s.blind = true
	return s
}

// sharedCache holds the costly parts of the node's expressions that are alike in
// all the instances of its module.
func (f *frame) sharedCache() *syntax.Shared {
	alike := map[address]bool{}
	for _, u := range f.uses {
		if !u.self && u.to != nil {
			alike[u.address] = len(f.deps[u.to].values) == 1
		}
	}
	return syntax.NewShared(func(t hcl.Traversal) bool {
		ref, ok := parseReference(t)
		return ok && alike[ref.address]
	})
}

func (f *frame) bind(shared *syntax.Shared, valueOf func(Node) cty.Value) scope {
	bound := bindings{}
	for _, u := range f.uses {
		switch {
		case u.self:
		case u.to == nil:
			bound.set(u.names, cty.DynamicVal)
		default:
			bound.set(u.names, valueOf(u.to))
		}
	}
	ctx := f.v.globals.NewChild()
	ctx.Variables, ctx.Functions = bound.values(), f.ownFunctions()
	// What is costly and alike in all instances, or in all turns of a loop, is
	// then evaluated once.
	return scope{graph: f.Graph, secrets: f.secrets, stop: f.ctx.Done(), ctx: syntax.WithCache(ctx, shared), exprs: f.v.exprs}
}

// ownFunctions gives those that the node has beyond the globals, or nil.
func (f *frame) ownFunctions() map[string]function.Function {
	blurred := f.mode == surveying && f.v.impure
	if len(f.v.functions) == 0 && !blurred {
		return nil
	}
	table := map[string]function.Function{}
	for name, n := range f.v.functions {
		if found := f.deps[n].function; found != nil {
			table[name] = *found
		}
	}
	if blurred {
		maps.Copy(table, unforeseen)
	}
	return table
}

// with gives a scope that has more names.
func (s scope) with(names map[string]cty.Value) scope {
	if len(names) > 0 {
		s.ctx = s.ctx.NewChild()
		s.ctx.Variables = names
	}
	return s
}

// withVariable gives a scope that has one more input variable.
func (s scope) withVariable(name string, val cty.Value) scope {
	variables := map[string]cty.Value{name: val}
	if others, diags := (hcl.Traversal{hcl.TraverseRoot{Name: "var"}}).TraverseAbs(s.ctx); !diags.HasErrors() {
		maps.Copy(variables, others.AsValueMap())
	}
	return s.with(map[string]cty.Value{"var": cty.ObjectVal(variables)})
}

func (s scope) eval(expr hcl.Expression) (cty.Value, hcl.Diagnostics) {
	return s.interruptibly(expr.Range(), func() (cty.Value, hcl.Diagnostics) { return expr.Value(s.ctx) })
}

// decode evaluates a block's arguments, and records the secrets among them.
func (s scope) decode(body hcl.Body, d *decoder) (cty.Value, hcl.Diagnostics) {
	blocks := 0
	limit := dynblock.OptCheckForEach(func(val cty.Value, expr hcl.Expression, _ *hcl.EvalContext) hcl.Diagnostics {
		val, _ = val.Unmark()
		if val.IsKnown() && !val.IsNull() && val.CanIterateElements() {
			blocks += val.LengthInt()
		}
		if blocks > maxDynamicBlocks {
			// An error would be repeated for every enclosing block.
			panic(abort(diag.Errorf(expr.Range().Ptr(), "Too many dynamic blocks", "A block may generate at most %d nested blocks.", maxDynamicBlocks)))
		}
		return nil
	})
	return s.interruptibly(body.MissingItemRange(), func() (cty.Value, hcl.Diagnostics) {
		val, diags := d.decode(dynblock.Expand(body, s.ctx, limit), s.ctx)
		if err := values.CheckSize(val); err != nil {
			return cty.DynamicVal, diag.Errorf(body.MissingItemRange().Ptr(), "Value too large", "The arguments of this block are past the limits: %s.", err)
		}
		if !diags.HasErrors() {
			AddSecrets(s.secrets, val, d.schema)
		}
		return val, diags
	})
}

// evalAs gives the value of expr as a primitive type, not null, and apart from
// its marks. what names it in errors.
func (s scope) evalAs(expr hcl.Expression, ty cty.Type, what string) (cty.Value, cty.ValueMarks, hcl.Diagnostics) {
	val, diags := s.eval(expr)
	if diags.HasErrors() {
		return cty.NilVal, nil, diags
	}
	val, marks := val.Unmark()
	val, err := convert.Convert(val, ty)
	if err != nil || val.IsNull() {
		return cty.NilVal, nil, diag.Errorf(expr.Range().Ptr(), "Invalid "+what, "The %s must be a %s, and not null.", what, ty.FriendlyName())
	}
	return val, marks, diags
}

// check reports the conditions that are known to be false.
func (s scope) check(conditions []config.Condition, summary string) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, c := range conditions {
		holds, _, more := s.evalAs(c.Condition, cty.Bool, "condition")
		diags = append(diags, more...)
		if more.HasErrors() || !holds.IsKnown() || holds.True() {
			continue
		}
		detail := "The condition is false."
		switch message, marks, more := s.evalAs(c.Message, cty.String, "error message"); {
		case more.HasErrors():
			diags = append(diags, more...)
		case len(marks) > 0:
			detail += " Its error message is not shown, because it holds an ephemeral or sensitive value."
		case message.IsKnown():
			detail = s.secrets.Scrub(strings.TrimSpace(message.AsString()))
		}
		diags = append(diags, diag.Errorf(c.Condition.Range().Ptr(), summary, "%s", detail)...)
	}
	return diags
}
