package eval

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// mode says what a pass is for. In all but the last, the results of blocks are unknown.
type mode int

const (
	surveying  mode = iota // to find the instances that are needed
	validating             // to find errors, with nothing to follow
	checking               // to find errors before anything opens
	evaluating
)

// A pass evaluates nodes, and keeps their results. It is not safe for concurrent use.
type pass struct {
	*Graph
	mode    mode
	needed  map[Node]*selection // nil if every instance is
	results map[Node]*result    // nil for a node that failed

	instances   int             // of all the blocks and modules so far
	instancesOf map[*vertex]int // the part of them that each node has
	drafts      []Draft
	stateFailed bool // unreadable state has been reported
}

// result is what a node came to. It does not change once it has been made.
type result struct {
	// values has one for each instance of the module, or one for them all.
	// Whatever is not needed of them is unknown.
	values []cty.Value

	expansions []expansion        // of a block or a call, in each instance of its module
	modules    *moduleInstances   // of an expansionNode
	object     cty.Type           // of a resource's instances, if that is known
	instances  *Instances         // of a Block
	function   *function.Function // of a functionNode
}

// in gives the value in one instance of the node's module.
func (r *result) in(m moduleInstance) cty.Value {
	switch len(r.values) {
	case 0:
		return cty.DynamicVal
	case 1:
		return r.values[0]
	}
	return r.values[m.index]
}

func (g *Graph) newPass(m mode, needed map[Node]*selection) *pass {
	return &pass{Graph: g, mode: m, needed: needed, results: map[Node]*result{}, instancesOf: map[*vertex]int{}}
}

func (p *pass) selected(n Node) *selection {
	if p.needed == nil {
		return everything
	}
	return p.needed[n]
}

// A frame is one evaluation of one node.
type frame struct {
	*pass
	ctx     context.Context
	v       *vertex
	need    *selection
	uses    []use
	deps    map[Node]*result
	modules *moduleInstances // that v is evaluated in
	shared  *syntax.Shared   // nil if that is only one
	secrets *redact.Secrets  // where those that it meets are recorded
	diags   hcl.Diagnostics
}

// newFrame prepares the evaluation of n from the results that resultOf gives for
// its dependencies. It is nil if one of those is.
func (p *pass) newFrame(ctx context.Context, n Node, resultOf func(Node) *result) *frame {
	v := n.common()
	f := &frame{pass: p, ctx: ctx, v: v, need: p.selected(n), uses: v.uses, deps: make(map[Node]*result, len(v.deps))}
	for _, dep := range v.deps {
		res := unknownResult
		if p.selected(dep) != nil {
			res = resultOf(dep)
		}
		if res == nil {
			return nil
		}
		f.deps[dep] = res
	}
	return f.ready()
}

// frameFor prepares a survey's evaluation of only some of v's expressions.
func (p *pass) frameFor(ctx context.Context, v *vertex, exprs []config.Expression) *frame {
	used := map[address]bool{}
	for _, expr := range exprs {
		for _, t := range expr.Variables() {
			if ref, ok := parseReference(t); ok {
				used[ref.address] = true
			}
		}
	}
	f := &frame{pass: p, ctx: ctx, v: v, need: everything, deps: map[Node]*result{}}
	for _, u := range v.usesOf(used) {
		f.uses = append(f.uses, u)
		if u.to != nil {
			f.deps[u.to] = p.resolve(ctx, u.to)
		}
	}
	for _, function := range v.functions {
		f.deps[function] = p.resolve(ctx, function)
	}
	if v.home != nil {
		f.deps[v.home] = p.resolve(ctx, v.home)
	}
	return f.ready()
}

// ready fills in what follows from the results of the dependencies.
func (f *frame) ready() *frame {
	f.secrets, f.modules = f.outside.Secrets, rootModule
	if f.v.home != nil {
		f.modules = f.deps[f.v.home].modules
	}
	if len(f.modules.all) > 1 {
		f.shared = f.sharedCache()
	}
	return f
}

// resolve gives a survey's result for n, which is never nil.
func (p *pass) resolve(ctx context.Context, n Node) *result {
	if res := p.results[n]; res != nil {
		return res
	}
	var f *frame
	if b, ok := n.(*Block); ok { // its arguments do not decide which instances it has
		f = p.frameFor(ctx, &b.vertex, repetitionExprs(b.Resource.Repetition))
	} else {
		f = p.newFrame(ctx, n, func(dep Node) *result { return p.resolve(ctx, dep) })
	}
	res := n.visit(f)
	if res == nil {
		res = unknownResult
	}
	p.results[n] = res
	return res
}

// report keeps diags, and says whether they are free of errors.
func (f *frame) report(diags hcl.Diagnostics) bool {
	if f.mode != surveying {
		f.diags = append(f.diags, diags...)
	}
	return !diags.HasErrors()
}

// accept reports the diagnostics of a value in m. A survey goes on after an error,
// with the value unknown, since the instance that has it may not be needed.
func (f *frame) accept(m moduleInstance, val cty.Value, diags hcl.Diagnostics) (cty.Value, bool) {
	if f.report(inModule(m, diags)) {
		return val, true
	}
	return cty.DynamicVal, f.mode == surveying && f.ctx.Err() == nil
}

// uniform reports whether the node's expressions give the same in every instance
// of its module, so that they need evaluating only once.
func (f *frame) uniform() bool {
	for _, res := range f.deps {
		if len(res.values) > 1 {
			return false
		}
	}
	return !f.v.impure
}

// inEachModule gives a value for each needed instance of the node's module.
func (f *frame) inEachModule(value func(scope) (cty.Value, hcl.Diagnostics)) *result {
	if len(f.modules.all) == 0 && f.mode == validating {
		if _, diags := value(f.blindScope()); !f.report(diags) {
			return nil
		}
	}
	uniform := f.uniform()
	var values []cty.Value
	for _, m := range f.modules.all {
		if !f.need.has(m.keys) {
			values = append(values, cty.DynamicVal)
			continue
		}
		val, diags := value(f.scopeIn(m))
		val, ok := f.accept(m, val, diags)
		if !ok {
			return nil
		}
		if uniform {
			return &result{values: []cty.Value{val}}
		}
		values = append(values, val)
	}
	return &result{values: values}
}
