package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// pass says what a walk over the graph is for.
type pass int

const (
	validating pass = iota // results are unknown, and nothing will follow
	checking               // results are unknown, and opening follows
	opening
	refreshing // what has been opened is read again, for a replacement
)

// opens reports whether the pass works with the real results of providers.
func (p pass) opens() bool { return p >= opening }

// walk evaluates the graph, each node as soon as its dependencies are done.
type walk struct {
	*Engine
	findings
	ctx   context.Context
	slots chan struct{} // one for each provider call under way
	// secrets is the engine's set, or in a refresh a part that can be forgotten.
	secrets *redact.Secrets

	// These belong to the current pass.
	pass      pass
	results   map[node]*result
	instances atomic.Int64
	leaseSets leaseSets
	caches    *memo[*vertex, *syntax.Shared]

	lost        atomic.Bool // a lost lease has been reported
	stateFailed atomic.Bool // unreadable state has been reported
}

// result is what a node came to. Others may read it once done is closed.
type result struct {
	done chan struct{}
	ok   bool

	// values has one for each instance of the module, or one for them all.
	values []cty.Value
	// leases are the nearest ephemeral blocks that the result stands on. The
	// tracker follows their dependencies from there.
	leases *leaseSet

	modules  *moduleInstances  // of an expansionNode
	object   cty.Type          // of a resource's instances, if that is known
	block    *openBlock        // of a resourceNode that has been opened or read
	process  *process          // of a providerNode
	function function.Function // of a functionNode

	revision int     // the number of the refresh that made it, or 0
	previous *result // what it takes the place of, while a refresh makes it
	forget   func()  // drops the secrets that a refresh met in making it; may be nil
}

// in gives the value in one instance of the node's module.
func (r *result) in(m moduleInstance) cty.Value {
	if len(r.values) == 1 {
		return r.values[0]
	}
	return r.values[m.index]
}

func (e *Engine) newWalk(ctx context.Context) *walk {
	return &walk{Engine: e, ctx: ctx, secrets: &e.secrets, slots: make(chan struct{}, e.req.Parallelism)}
}

// check makes a pass that opens nothing over roots and all that they need. It
// returns those nodes, and whether all went well.
func (w *walk) check(p pass, roots []node) ([]node, bool) {
	for {
		nodes := closure(roots...)
		if !w.readVariables(p, nodes) || p == checking && !w.readState(nodes) || !w.run(p, nodes) {
			return nodes, false
		}
		grew := w.graph.linkRepetitions(nodes)
		if !w.report(w.graph.takeDiagnostics()) || !grew {
			return nodes, !w.failed.Load()
		}
	}
}

// readVariables comes before any provider starts, so that a missing value is
// reported at once.
func (w *walk) readVariables(p pass, nodes []node) bool {
	for _, n := range nodes {
		if v, ok := n.(*variableNode); ok && v.input == nil && v.value == cty.NilVal {
			w.report(v.read(p))
			w.markSecret(v.value, v.variable.Sensitive, v.variable.Ephemeral)
		}
	}
	return !w.failed.Load()
}

// run makes one pass, and reports whether all went well.
func (w *walk) run(p pass, nodes []node) bool {
	w.pass, w.results = p, make(map[node]*result, len(nodes))
	w.caches = new(memo[*vertex, *syntax.Shared])
	w.instances.Store(0)
	for _, n := range nodes {
		w.results[n] = &result{done: make(chan struct{})}
	}
	if p == opening {
		w.current.opened = w.results
	}
	var group sync.WaitGroup
	for n, res := range w.results {
		group.Go(func() {
			defer close(res.done)
			res.ok = w.awaitDependencies(n, res) && w.checkAttributes(n.common()) && n.visit(w, res)
		})
	}
	group.Wait()
	return !w.failed.Load() && w.ctx.Err() == nil
}

// awaitDependencies reports whether n may be visited.
func (w *walk) awaitDependencies(n node, res *result) bool {
	// A process does not wait for its configuration to start.
	if p, ok := n.(*providerNode); ok && !p.start(w, res) {
		return false
	}
	for _, dep := range n.common().deps {
		if <-w.results[dep].done; !w.results[dep].ok {
			return false
		}
	}
	res.leases = w.leasesUnder(n.common())
	return !w.stopped() && w.spotCheck(res.leases)
}

// stopped reports that no more work may start. The checks go on after an
// error, to find the others. Calls under way are left to finish, so that their
// leases can be closed and their diagnostics shown.
func (w *walk) stopped() bool {
	return w.ctx.Err() != nil || w.pass.opens() && w.failed.Load()
}

// checkAttributes checks what v takes from other resources against their types.
func (w *walk) checkAttributes(v *vertex) bool {
	if w.pass.opens() {
		return true
	}
	ok := true
	for _, u := range v.uses {
		var diags hcl.Diagnostics
		switch to := u.to.(type) {
		case *resourceNode:
			if !u.self {
				diags = u.checkAttribute(to.resource, w.results[to])
			}
		case *managedNode:
			diags = u.checkAttribute(to.resource, w.results[to])
		}
		ok = w.report(diags) && ok
	}
	return ok
}

// inParallel calls do for 0 to n-1, several at once, until a call fails.
func (w *walk) inParallel(n int, do func(i int) bool) bool {
	var next atomic.Int64
	var failed atomic.Bool
	work := func() {
		for i := int(next.Add(1)) - 1; i < n && !failed.Load(); i = int(next.Add(1)) - 1 {
			w.slots <- struct{}{} // each holder's call is bounded, and ends with the context
			if w.stopped() || !do(i) {
				failed.Store(true)
			}
			<-w.slots
		}
	}
	var group sync.WaitGroup
	for range min(n, w.req.Parallelism) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	return !failed.Load()
}
