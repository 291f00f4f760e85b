package engine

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
	engine  *Engine
	secrets *redact.Secrets // where those that it meets are recorded
	stop    <-chan struct{}
	ctx     *hcl.EvalContext
	exprs   []config.Expression // those that may be evaluated in it

	module moduleInstance
	blind  bool // it is in no instance, and all that it refers to is unknown
}

// scopeIn binds what v refers to in one instance of its module.
func (w *walk) scopeIn(v *vertex, m moduleInstance) scope {
	s := w.bind(v, w.sharedCache(v), func(to node) cty.Value { return w.results[to].in(m) })
	s.module = m
	return s
}

// blindScope serves to check what has no known instance. The values that it
// refers to need not suit it then, so they are left unknown.
func (w *walk) blindScope(v *vertex) scope {
	s := w.bind(v, nil, func(node) cty.Value { return cty.DynamicVal })
	s.blind = true
	return s
}

// sharedCache holds the costly parts of v's expressions that are alike in all
// the instances of its module. It is nil if there is only one.
func (w *walk) sharedCache(v *vertex) *syntax.Shared {
	if len(w.modulesOf(v).all) < 2 {
		return nil
	}
	shared, _ := w.caches.get(v, func() (*syntax.Shared, hcl.Diagnostics) {
		alike := map[address]bool{}
		for _, u := range v.uses {
			if !u.self && u.to != nil {
				alike[u.address] = len(w.results[u.to].values) == 1
			}
		}
		return syntax.NewShared(func(t hcl.Traversal) bool {
			ref, ok := parseReference(t)
			return ok && alike[ref.address]
		}), nil
	})
	return shared
}

func (w *walk) bind(v *vertex, shared *syntax.Shared, valueOf func(node) cty.Value) scope {
	s := scope{engine: w.Engine, secrets: w.secrets, stop: w.ctx.Done(), ctx: w.moduleContext(v), exprs: v.exprs}
	bound := bindings{}
	for _, u := range v.uses {
		switch {
		case u.self:
		case u.to == nil:
			bound.set(u.names, cty.DynamicVal)
		default:
			bound.set(u.names, valueOf(u.to))
		}
	}
	s.ctx = s.ctx.NewChild()
	s.ctx.Variables = bound.values()
	if len(v.functions) > 0 {
		s.ctx.Functions = map[string]function.Function{}
		for name, f := range v.functions {
			s.ctx.Functions[name] = w.results[f].function
		}
	}
	// What is costly and alike in all instances, or in all turns of a loop, is
	// then evaluated once.
	s.ctx = syntax.WithCache(s.ctx, shared)
	return s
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
		if val, _ = val.Unmark(); val.IsKnown() && !val.IsNull() && val.CanIterateElements() {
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
			addSecrets(s.secrets, val, d.schema)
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
		if diags = append(diags, more...); more.HasErrors() || !holds.IsKnown() || holds.True() {
			continue
		}
		detail := "The condition is false."
		switch message, marks, more := s.evalAs(c.Message, cty.String, "error message"); {
		case more.HasErrors():
			diags = append(diags, more...)
		case len(marks) > 0:
			detail += " Its error message is not shown, because it holds an ephemeral or sensitive value."
		case message.IsKnown():
			detail = s.engine.Scrub(strings.TrimSpace(message.AsString()))
		}
		diags = append(diags, diag.Errorf(c.Condition.Range().Ptr(), summary, "%s", detail)...)
	}
	return diags
}
