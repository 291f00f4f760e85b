package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// current holds each node's result for the newest generation of every lease. A
// result is brought up to date only when a replacement or Values needs it.
type current struct {
	// opened has the results of the opening pass. Only those of the nodes that
	// an open lease depends on, and its own block's, are ever read.
	opened map[node]*result

	turn     chan struct{} // held by the refresh under way, and guards the next three
	revision int
	results  map[node]*result // where they differ from opened
	plans    map[*resourceNode]revisedPlan

	mu sync.Mutex
	// successors has the values that reopen has returned and that no result has
	// yet, by block and instance. The tracker says whether they count yet.
	successors map[*resourceNode]map[int]cty.Value
}

type revisedPlan struct {
	*plan
	revision int
	forget   func()
}

func newCurrent() *current {
	return &current{
		turn: make(chan struct{}, 1), results: map[node]*result{},
		plans: map[*resourceNode]revisedPlan{}, successors: map[*resourceNode]map[int]cty.Value{},
	}
}

// replacing reports whether any lease has had a successor.
func (c *current) replacing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.successors) > 0
}

func (c *current) result(n node) *result {
	if res := c.results[n]; res != nil {
		return res
	}
	return c.opened[n]
}

// refresh runs do on a walk that may call update. Refreshes take turns.
func (e *Engine) refresh(ctx context.Context, do func(*walk)) hcl.Diagnostics {
	w := e.newWalk(ctx)
	w.pass, w.results, w.caches = refreshing, map[node]*result{}, new(memo[*vertex, *syntax.Shared])
	select {
	case e.current.turn <- struct{}{}:
		defer func() { <-e.current.turn }()
		e.current.revision++
		do(w)
	case <-ctx.Done():
	}
	return w.diagnostics()
}

// update puts the current result of n in the walk, and reports whether it could.
func (w *walk) update(n node) bool {
	if w.results[n] != nil {
		return true
	}
	c, res := w.current, w.current.result(n)
	if block, ok := n.(*resourceNode); ok && block.leases() {
		w.results[n] = w.updateLeases(block, res)
		return true
	}
	revision, ok := w.updateDependencies(n.common())
	if !ok {
		return false
	}
	if res == nil || res.revision < revision || res.process != nil && res.process.ended() {
		previous := res
		res = &result{revision: c.revision, previous: previous}
		w.secrets, res.forget = w.Secrets().Scope()
		if w.stopped() || !n.visit(w, res) {
			res.forget() // the errors have been scrubbed
			return false
		}
		if previous != nil && previous.forget != nil {
			previous.forget()
		}
		res.previous, c.results[n] = nil, res
	}
	w.results[n] = res
	return true
}

// updateDependencies gives the newest revision among them.
func (w *walk) updateDependencies(v *vertex) (revision int, ok bool) {
	for _, dep := range v.deps {
		if !w.update(dep) {
			return 0, false
		}
		revision = max(revision, w.results[dep].revision)
	}
	return revision, true
}

// updateLeases takes in the successors of a block's instances that the tracker
// has put in their place.
func (w *walk) updateLeases(n *resourceNode, res *result) *result {
	c := w.current
	c.mu.Lock()
	defer c.mu.Unlock()
	var values []cty.Value
	for i, successor := range c.successors[n] {
		val, _ := w.tracker.InstanceValue(res.block.addr(i))
		if val.IsKnown() && !val.RawEquals(res.block.values[i]) { // unknown once it closes
			if values == nil {
				values = slices.Clone(res.block.values)
			}
			values[i] = val
		}
		if val.RawEquals(successor) {
			delete(c.successors[n], i)
		}
	}
	if values == nil {
		return res
	}
	return c.setLeases(res.block.plan, values)
}

// setLeases gives the instances of a block new values.
func (c *current) setLeases(p *plan, values []cty.Value) *result {
	c.results[p.node] = &result{revision: c.revision, block: &openBlock{plan: p, values: values}, values: p.gather(values)}
	return c.results[p.node]
}

// updatePlan gives a block's plan for the current values of what it refers to.
func (w *walk) updatePlan(n *resourceNode) (*plan, bool) {
	revision, ok := w.updateDependencies(&n.vertex)
	if !ok {
		return nil, false
	}
	c := w.current
	known := c.plans[n]
	if known.plan != nil && known.revision >= revision {
		return known.plan, true
	}
	next := revisedPlan{revision: c.revision}
	w.secrets, next.forget = w.Secrets().Scope()
	if next.plan, ok = n.plan(w); !ok {
		next.forget()
		return nil, false
	}
	if c.plans[n] = next; known.plan != nil {
		known.forget()
	}
	return next.plan, true
}

// prepare evaluates an instance's arguments from the current generations. With
// no error, the lease's process runs at least until release is called.
func (e *Engine) prepare(ctx context.Context, inst instance, secrets *redact.Secrets) (l *lease, release func(), diags hcl.Diagnostics) {
	diags = e.refresh(ctx, func(w *walk) {
		p, ok := w.updatePlan(inst.block)
		if !ok {
			return
		}
		if inst.number >= p.total || p.addr(inst.number) != inst.addr {
			w.report(instancesChanged(inst.block.name, inst.block.resource.Range))
			return
		}
		w.secrets = secrets
		if s, args, diags := p.arguments(w, inst.number); w.report(diags) {
			addSecrets(secrets, args, p.decoder.schema) // the plan may have decoded them, and be forgotten first
			l, release = &lease{instance: inst, args: args, process: p.process, scope: s}, p.process.hold()
		}
	})
	if l != nil && diags.HasErrors() { // interrupted
		release()
		return nil, nil, diags
	}
	return l, release, diags
}

// reopen opens a successor for inst from the current generations, and registers
// nothing. If a lease comes with an error, it is open all the same, and the
// caller must see that it is closed.
func (e *Engine) reopen(ctx context.Context, inst instance) (*lease, hcl.Diagnostics) {
	secrets, forget := e.secrets.Scope()
	l, release, diags := e.prepare(ctx, inst, secrets)
	if l == nil {
		forget()
		if e.lifetime.Err() != nil {
			<-ctx.Done() // closing has begun, and the tracker is about to cancel this call
		}
		if ctx.Err() != nil {
			diags = notReplaced()
		}
		return nil, ofInstance(inst.addr, diags)
	}
	defer release()
	diags = append(diags, e.fromProvider(l.open(ctx, l.process.provider), inst.block.resource.Range)...)
	if diags.HasErrors() {
		forget()
		return nil, ofInstance(inst.addr, diags)
	}
	l.forget = forget
	e.watch(l.process)
	diags = append(diags, e.adjust(l)...)
	diags = append(diags, inst.block.postconditions(l.scope)...)

	c := e.current
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.successors[inst.block] == nil {
		c.successors[inst.block] = map[int]cty.Value{}
	}
	c.successors[inst.block][inst.number] = l.registration.Value
	return l, ofInstance(inst.addr, diags)
}

// Values gives what a successful Open gave, but from the current generation of
// each lease. It gives no values if there is an error.
func (e *Engine) Values(ctx context.Context) ([]Value, hcl.Diagnostics) {
	return e.currentValues(ctx, func() {})
}

// currentValues is Values, with a change to make first in the same turn.
func (e *Engine) currentValues(ctx context.Context, change func()) (values []Value, diags hcl.Diagnostics) {
	diags = e.refresh(ctx, func(w *walk) {
		change()
		for _, n := range e.wanted {
			if !w.update(n) {
				return
			}
		}
		values = w.wantedValues()
	})
	if diags.HasErrors() {
		return nil, diags
	}
	return values, diags
}
