package run

import (
	"context"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// A block is what the run has of an ephemeral or a data block. After the opening
// is done with it, its fields are guarded by the engine's turn.
type block struct {
	*eval.Block
	configuration *configuration // nil for terraform_remote_state
	under         *leaseSet      // what it stands on

	instances *eval.Instances // that results are numbered by
	results   []cty.Value

	lastRead    read // of a data block
	replacement      // of an ephemeral block
}

// A source is what a block's instances are opened or read from at one time.
type source struct {
	instances *eval.Instances
	process   *process // nil for terraform_remote_state
	release   func()   // lets the process go, which runs at least until then
}

// progress tells how far the opening has come with a node.
type progress struct {
	done chan struct{}
	ok   bool
	// leases are the nearest that the node stands on, or its own. The tracker
	// follows their dependencies from there.
	leases *leaseSet
}

// open does the work of each of nodes as soon as its dependencies are done, and
// reports whether all went well.
func (t *task) open(nodes []eval.Node) (map[eval.Node]*progress, bool) {
	steps := make(map[eval.Node]*progress, len(nodes))
	for _, n := range nodes {
		steps[n] = &progress{done: make(chan struct{})}
	}
	var sets leaseSets
	var group sync.WaitGroup
	for n, step := range steps {
		group.Go(func() {
			defer close(step.done)
			var parts []*leaseSet
			for _, dep := range t.plan.Dependencies(n) {
				<-steps[dep].done
				if !steps[dep].ok {
					return
				}
				parts = append(parts, steps[dep].leases)
			}
			under := sets.union(parts)
			if !t.stopped() && t.spotCheck(under) {
				step.leases, step.ok = t.openNode(n, under, &sets)
			}
		})
	}
	group.Wait()
	return steps, !t.stopped() && t.finishOpening(nodes)
}

// openNode gives the leases that the dependents of n stand on.
func (t *task) openNode(n eval.Node, under *leaseSet, sets *leaseSets) (*leaseSet, bool) {
	switch n := n.(type) {
	case *eval.Provider:
		c := t.configurations[n]
		c.under = under.dependsOn()
		if !t.catchUp(n) || !t.configure(c) {
			return nil, false
		}
		parts := []*leaseSet{under}
		for _, addr := range c.adapter.leases() {
			parts = append(parts, sets.of(leaseGroup{1, func(int) addrs.AbsResourceInstance { return addr }, hcl.Range{}}))
		}
		return sets.union(parts), true
	case *eval.Block:
		b := t.blocks[n]
		b.under = under
		if !t.openBlock(b) {
			return nil, false
		}
		if b.Ephemeral() && b.instances.Len() > 0 {
			return sets.of(b.leases()), true
		}
		return under, true
	}
	return under, t.report(t.values.Evaluate(t.ctx, n))
}

func (b *block) leases() leaseGroup {
	return leaseGroup{b.instances.Len(), b.instances.Addr, b.Resource.Range}
}

// openBlock opens or reads every instance that is needed.
func (t *task) openBlock(b *block) bool {
	from, ok := t.source(b)
	if !ok {
		return false
	}
	defer from.release()
	if t.hooks.Expanded != nil {
		t.hooks.Expanded(b.Addr(), from.instances.Len())
	}
	if !b.Ephemeral() {
		return t.read(b, from)
	}
	b.instances, b.results = from.instances, make([]cty.Value, from.instances.Len())
	if !t.inParallel(len(b.results), func(i int) bool { return t.spotCheck(b.under) && t.openInstance(b, i, from) }) {
		return false
	}
	t.values.Set(b.instances, b.results)
	return true
}

func (t *task) openInstance(b *block, i int, from source) bool {
	if t.outdated.Load() { // a replacement has begun since the block did
		var ok bool
		from, ok = t.source(b)
		if !ok {
			return false
		}
		defer from.release()
	}
	inst, ok := t.instance(b, i, from, &t.secrets)
	if !ok {
		return false
	}
	var result eval.Result
	diags := t.announced(inst.Addr, func() (diags hcl.Diagnostics) {
		var reg ephemeral.ResourceInstanceRegistration
		reg, result, diags = t.openLease(t.ctx, b, inst, from.process)
		if reg.Impl == nil {
			return diags
		}
		if t.replaceable != nil {
			t.keepUntilDone(&reg, from.process, func() {}) // the first secrets are kept for good
		}
		if t.replaceable != nil && t.replaceable(t.uses[b.Addr()]) && !diags.HasErrors() {
			reg.Value, reg.Reopen = result.Value(), t.reopener(b, i) // a successor is compared with all of it
		} else {
			reg.Value = result.Trimmed()
		}
		b.results[i] = reg.Value
		// The tracker gets the lease after an error too, to close it.
		diags = append(diags, t.tracker.RegisterInstance(context.WithoutCancel(t.ctx), inst.Addr, reg)...)
		if t.hooks.Leased != nil && !diags.HasErrors() {
			t.hooks.Leased(inst.Addr, reg.RenewAt, reg.ExpiresAt)
		}
		return diags
	})
	return t.report(eval.OfInstance(inst.Addr, t.fromProvider(diags, b.Resource.Range))) &&
		t.report(eval.OfInstance(inst.Addr, result.Postconditions()))
}

// instance evaluates, from a source, the arguments of what b numbers i.
func (t *task) instance(b *block, i int, from source, secrets *redact.Secrets) (eval.Instance, bool) {
	number, diags := from.instances.Find(b.instances, i)
	if !t.report(diags) {
		return eval.Instance{}, false
	}
	inst, diags := from.instances.Instance(t.ctx, number, secrets)
	return inst, t.report(diags)
}

// finishOpening is the last look at the leases before the values are handed
// over. From then on, the end of a provider that holds any is reported.
func (t *task) finishOpening(nodes []eval.Node) bool {
	for _, n := range nodes {
		if b, ok := n.(*eval.Block); ok && b.Ephemeral() && !t.checkLive(t.blocks[b].leases()) {
			return false
		}
	}
	t.watchProcesses()
	return true
}
