package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// pass says what a walk over the graph is for.
type pass int

const (
	validating pass = iota // results are unknown, and nothing will follow
	checking               // results are unknown, and opening follows
	opening
)

// walk evaluates the graph, each node as soon as its dependencies are done.
type walk struct {
	*Engine
	ctx       context.Context
	variables map[*node]cty.Value
	calls     chan struct{} // a slot for each provider call under way

	// These belong to the current pass.
	pass      pass
	results   map[*node]*result
	instances atomic.Int64

	failed atomic.Bool
	lost   atomic.Bool
	mu     sync.Mutex
	diags  hcl.Diagnostics
	seen   map[diagnosticKey]bool
}

// result is what a node came to. Others may read it once done is closed.
type result struct {
	done chan struct{}
	ok   bool

	value    cty.Value
	object   cty.Type           // of a resource's instances
	provider *provider.Provider // of a provider
	// leases are the nearest ephemeral blocks that the result stands on. The
	// tracker follows their dependencies from there.
	leases []*leases
}

func (e *Engine) newWalk(ctx context.Context) *walk {
	return &walk{
		Engine: e, ctx: ctx, variables: map[*node]cty.Value{},
		calls: make(chan struct{}, e.req.Parallelism), seen: map[diagnosticKey]bool{},
	}
}

// readVariables finds a value for each variable in the graph. One that has none
// is an error if required, and otherwise unknown.
func (w *walk) readVariables(required bool) bool {
	for _, n := range w.graph.nodes {
		v := n.variable
		if v == nil {
			continue
		}
		val, diags := w.inputs.Value(v)
		if !w.report(diags) {
			continue
		}
		if val == cty.NilVal {
			val = cty.UnknownVal(v.Type.WithoutOptionalAttributesDeep())
			if required {
				w.report(diag.Errorf(&v.Range, "No value for required variable",
					"var.%s has no default. Set it with -var %[1]s=VALUE, in a .tfvars file, or as TF_VAR_%[1]s.", v.Name))
			}
		}
		if v.Sensitive {
			val = val.Mark(provider.Sensitive)
		}
		if v.Ephemeral {
			val = val.Mark(provider.Ephemeral)
		}
		w.secrets.Add(val, cty.NilVal)
		w.variables[n] = val
	}
	return !w.failed.Load()
}

// run makes one pass, and reports whether all went well.
func (w *walk) run(p pass) bool {
	w.pass, w.results = p, make(map[*node]*result, len(w.graph.nodes))
	w.instances.Store(0)
	for _, n := range w.graph.nodes {
		w.results[n] = &result{done: make(chan struct{})}
	}
	var group sync.WaitGroup
	for n, res := range w.results {
		group.Go(func() {
			defer close(res.done)
			res.ok = w.visit(n, res)
		})
	}
	group.Wait()
	return !w.failed.Load() && w.ctx.Err() == nil
}

// stopped reports that no more work may start. The checks go on after an
// error, to find the others. Calls under way are left to finish, so that their
// leases can be closed and their diagnostics shown.
func (w *walk) stopped() bool {
	return w.ctx.Err() != nil || w.pass == opening && w.failed.Load()
}

func (w *walk) visit(n *node, res *result) bool {
	if n.provider != nil { // a process does not wait for its configuration
		key := n.addr
		if w.pass == validating { // an unconfigured process serves every alias
			key = n.provider.Name
		}
		p, diags := w.start(w.ctx, key, n.provider.Name, n.provider.Range)
		if res.provider = p; !w.report(diags) {
			return false
		}
	}
	for _, dep := range n.deps {
		if <-w.results[dep].done; !w.results[dep].ok {
			return false
		}
	}
	res.leases = w.leasesUnder(n)
	if w.stopped() || !w.checkLive(res.leases) {
		return false
	}

	s := w.scopeOf(n, false)
	if n.resource != nil {
		return w.visitResource(n, res, s)
	}
	if !w.checkAttributes(n) {
		return false
	}
	switch {
	case n.variable != nil:
		res.value = w.variables[n]
		return w.report(s.check(n.variable.Validations, "Invalid value for variable"))
	case n.local != nil:
		return w.evaluate(n, res, s, n.local.Expr)
	case n.output != nil:
		return w.report(s.check(n.output.Preconditions, "Output precondition failed")) && w.evaluate(n, res, s, n.output.Value)
	default:
		return w.visitProvider(n.provider, res.provider, s)
	}
}

// scopeOf binds what n refers to. In a blind scope all of that is unknown.
func (w *walk) scopeOf(n *node, blind bool) scope {
	values := bindings{}
	for _, dep := range n.deps {
		switch {
		case dep.provider != nil:
		case blind:
			values[dep.addr] = cty.DynamicVal
		default:
			values[dep.addr] = w.results[dep].value
		}
	}
	for _, root := range n.foreign {
		values[root] = cty.DynamicVal
	}
	if n.variable != nil {
		values[n.addr] = w.variables[n]
	}
	return w.newScope(w.ctx, values, n.exprs)
}

func (w *walk) checkAttributes(n *node) bool {
	ok := true
	for _, ref := range n.refs {
		if w.pass != opening && ref.to.resource != nil {
			ok = w.report(ref.checkAttribute(w.results[ref.to])) && ok
		}
	}
	return ok
}

func (w *walk) evaluate(n *node, res *result, s scope, expr hcl.Expression) bool {
	val, diags := s.eval(expr)
	if !w.report(diags) {
		return false
	}
	if err := config.CheckSize(val); err != nil {
		return w.report(diag.Errorf(expr.Range().Ptr(), "Value too large", "The value of %s is past the limits: %s.", n.addr, err))
	}
	if w.pass == opening && !val.IsWhollyKnown() {
		return w.report(diag.Errorf(expr.Range().Ptr(), "Value not known", "The value of %s is still unknown with everything open.", n.addr))
	}
	res.value = val
	return true
}

func (w *walk) visitProvider(block *config.Provider, p *provider.Provider, s scope) bool {
	body := block.Arguments.Body
	args, diags := s.decode(body, newDecoder(p.ConfigSchema()))
	if !w.report(diags) {
		return false
	}
	w.secrets.Add(args, cty.NilVal)
	if w.pass == opening {
		diags = p.Configure(w.ctx, args, body)
	} else {
		diags = p.ValidateConfig(w.ctx, args, body)
	}
	return w.report(w.fromProvider(diags, block.Range))
}

// fromProvider makes a provider's diagnostics fit to report about a block.
func (w *walk) fromProvider(diags hcl.Diagnostics, block hcl.Range) hcl.Diagnostics {
	return placed(w.ScrubDiagnostics(diags), block)
}

// placed gives copies of diags that point at a place unless they point elsewhere.
func placed(diags hcl.Diagnostics, at hcl.Range) hcl.Diagnostics {
	var copies hcl.Diagnostics
	for _, d := range diags {
		c := *d
		if c.Subject == nil && at.Filename != "" {
			c.Subject = &at
		}
		copies = append(copies, &c)
	}
	return copies
}

// diagnosticKey is equal for a diagnostic and its repeat in a later pass.
type diagnosticKey struct {
	summary, detail string
	subject         hcl.Range
}

// report keeps diags, and says whether they are free of errors.
func (w *walk) report(diags hcl.Diagnostics) bool {
	if len(diags) == 0 {
		return true
	}
	ok := !diags.HasErrors()
	if !ok {
		w.failed.Store(true)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range diags {
		key := diagnosticKey{d.Summary, d.Detail, subjectOf(d)}
		extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		if w.seen[key] || extra != nil && extra.Kind == ephemeral.FaultCancelled && w.ctx.Err() != nil {
			continue
		}
		if w.pass != opening {
			w.seen[key] = true
		}
		w.diags = append(w.diags, d)
	}
	return ok
}

func subjectOf(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}

// diagnostics gives all that was reported, in source order.
func (w *walk) diagnostics() hcl.Diagnostics {
	slices.SortStableFunc(w.diags, func(a, b *hcl.Diagnostic) int {
		x, y := subjectOf(a), subjectOf(b)
		return cmp.Or(cmp.Compare(x.Filename, y.Filename), cmp.Compare(x.Start.Byte, y.Start.Byte), instanceOf(a).Compare(instanceOf(b)))
	})
	if w.pass != opening { // what a provider says of a lease is never left out
		w.diags = diag.Cap(w.diags)
	}
	if w.ctx.Err() != nil {
		return append(w.diags, diag.Errorf(nil, "Interrupted", "tflease was stopped before it had finished.")...)
	}
	return w.diags
}
