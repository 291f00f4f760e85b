package ephemeral

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
)

// CloseInstances closes the instances of one resource, in all instances of its
// module, and returns their diagnostics, those of their renewals included, in
// address order.
//
// It never closes them before their dependents. It waits for those that are
// closing, or begin to within a second. If one is still open then, the call returns,
// and the instances stay renewed and readable. They close after their last
// dependent, in the call that closes it, which also returns their diagnostics.
//
// It blocks at most for the shutdown timeout. It keeps the values of ctx and
// ignores its cancellation and deadline. Instances that another call is closing
// are waited for, and their diagnostics left to that call. For an unknown resource
// it does nothing. If the tracker is closing an old generation of the resource by
// itself, the call may wait a second beyond the timeout for its diagnostics.
func (r *Resources) CloseInstances(ctx context.Context, addr addrs.ConfigResource) hcl.Diagnostics {
	op := r.newShutdown(r.prepare(ctx), closeResource)
	r.mu.Lock()
	if res := r.graph.Find(addr); res != nil {
		if r.want(res, op) {
			r.claimWanted(op)
			op.waitForDependents(res)
		}
		op.awaitOthers(res)
	}
	r.unlock()
	return op.run()
}

// want marks the leases of res that op is to close, and reports whether there are any.
func (r *Resources) want(res *resource, op *shutdown) (found bool) {
	for _, m := range res.Members {
		if r.final == nil && m.Lease.open() {
			m.Lease.wanted, found = true, true
		}
	}
	if found {
		op.served = make(chan struct{})
		r.wanted[res] = append(r.wanted[res], op)
	}
	return found
}

// open reports whether CloseInstances has anything to do for l.
func (l *lease) open() bool {
	return l.closing == nil || l.closing.left != nil && l.closing.left.retried
}

// claimWanted claims the wanted leases that no dependent holds open any more. Each
// goes to the call that still waits for it, if there is one, and otherwise to op.
func (r *Resources) claimWanted(op *shutdown) {
	var holders *depends.Search[*lease]
	holders = r.graph.Search(func(l *lease) bool { return l.closing == nil && (!l.wanted || holders.Any(l.Resource)) })
	var free []*resource
	for res := range r.wanted {
		if !holders.Any(res) {
			free = append(free, res)
		}
	}
	slices.SortFunc(free, func(a, b *resource) int { return a.Addr.Compare(b.Addr) })
	takers := map[*shutdown]struct{}{}
	for _, res := range free {
		taker := op
		if waiting := r.wanted[res]; len(waiting) > 0 {
			taker = waiting[0]
		}
		var leases []*lease
		for _, m := range res.Members {
			if m.Lease.wanted && m.Lease.open() {
				leases = append(leases, m.Lease)
			}
		}
		taker.claimAll(leases)
		takers[taker] = struct{}{}
		r.serve(res)
	}
	for taker := range takers {
		taker.awaitDependents()
	}
}

// serve wakes the calls that wait for the wanted leases of res, which have been claimed.
func (r *Resources) serve(res *resource) {
	for _, op := range r.wanted[res] {
		close(op.served)
	}
	delete(r.wanted, res)
}

// waitForDependents waits until the leases of res are claimed, or the grace is
// over. It is entered with the lock held, and releases it meanwhile.
func (op *shutdown) waitForDependents(res *resource) {
	r := op.tracker
	if !slices.Contains(r.wanted[res], op) {
		return
	}
	// Terraform makes its calls side by side, so a second is plenty. A runtime that
	// makes them in turn pays this for each call that comes out of order.
	grace := min(cmp.Or(op.config.Grace, time.Second), op.config.Timeout/2)
	if grace > 0 {
		r.unlock()
		began, over := r.clock.Now(), make(chan struct{})
		stop := alarm.Bound(r.clock, grace, func() { close(over) })
		select {
		case <-op.served:
		case <-over:
		}
		stop()
		op.config.Timeout -= min(max(r.clock.Since(began), 0), grace)
		r.mu.Lock()
	}
	if waiting, ok := r.wanted[res]; ok {
		r.wanted[res] = slices.DeleteFunc(waiting, func(o *shutdown) bool { return o == op })
	}
}

// Close closes every instance, dependents before what they depend on, and whatever
// an earlier close left open. Each instance stays renewed and readable until its
// turn. It returns the diagnostics as [Resources.CloseInstances] does, and also
// those of closes that the tracker made by itself and has not yet reported.
//
// It blocks at most for the shutdown timeout, however many instances hang, and
// skips none: as the time runs out, order and concurrency limit give way. Like
// CloseInstances, it may take a second more for an old generation. It then lets
// the observer catch up. No goroutine or timer remains afterwards, except for
// calls that have not returned. A second call waits for the first and returns
// nothing.
func (r *Resources) Close(ctx context.Context) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	op := r.newShutdown(ctx, closeAll)
	deadline, stop := r.events.after(op.config.Timeout)
	defer stop()
	r.mu.Lock()
	// If another close is waiting for our caller, waiting for that close would
	// deadlock, and waiting for the observer would delay it.
	awaited := len(op.waitingForCaller()) > 0
	switch {
	case r.final == nil:
		op.takeAll()
	case !awaited:
		op.tasks = []task{{Await: r.final.finished}}
		for m := range r.graph.All {
			op.await(m.Lease)
		}
	}
	r.unlock()
	diags := op.run()
	if op.finished != nil {
		close(op.finished) // before the wait for the observer, which may be in a second Close
	}
	if !awaited {
		r.events.catchUp(ctx, deadline, op.config.CallTimeout)
	}
	return diags
}

// takeAll makes op the tracker's final close.
func (op *shutdown) takeAll() {
	r := op.tracker
	r.final, op.finished, r.leftovers = op, make(chan struct{}), nil
	var leases []*lease
	for m := range r.graph.All {
		leases = append(leases, m.Lease)
	}
	op.closings, op.tasks = make([]*closing, 0, len(leases)), make([]task, 0, len(leases))
	for _, l := range sorted(leases) {
		if l.claimable() {
			op.claim(l)
		} else {
			op.inherit(l)
		}
	}
	for res := range r.wanted {
		r.serve(res)
	}
	r.broadcast()
}
