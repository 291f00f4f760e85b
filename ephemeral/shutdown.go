package ephemeral

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/renewal"
)

type task = closer.Task[*resource]

// lateSaving is how long a shutdown waits beyond its bound for the diagnostics of
// an unattended one. That began first, so its own bound has passed too, but it
// may not have saved them yet.
const lateSaving = time.Second

// A role says on whose behalf a shutdown closes leases.
type role uint8

const (
	closeResource role = iota // CloseInstances
	closeAll                  // Close
	refusal                   // RegisterInstance
	release                   // Wave.Release
	unattended                // the tracker itself, which saves the diagnostics for a later call
)

// retries reports whether the tracker keeps trying by itself what such a shutdown
// leaves open. After the others, the provider may be gone, so that is left to Close.
func (r role) retries() bool { return r == release || r == unattended }

// A shutdown is one run of the closer: one call that closes leases, under one bound.
// Until it runs, its methods need the tracker's lock.
type shutdown struct {
	tracker *Resources
	role    role
	ctx     context.Context
	config  closer.Config

	closings []*closing
	tasks    []task
	awaited  map[*closing]struct{} // of other shutdowns
	savings  []task                // await the unattended closings whose diagnostics it may return
	cleanUps []func()              // for when the tasks have ended

	served    chan struct{} // closed when the leases that it wants are claimed
	finished  chan struct{} // closed when the final Close returns
	unclosed  *depends.Search[*lease]
	postponed map[*lease]struct{}
	describer describer // used by Finish calls, which never overlap, and afterwards by report

	// Who waits for this shutdown.
	caller    *lease      // whose Renew or Reopen called it
	reopening *attempt    // if it was Reopen
	parent    *shutdown   // whose Close called it
	waiters   []*shutdown // that await its closings
}

// callerKey is the context key for the Renew, Reopen or Close call that a context
// was made for. All three use the supervisor's, so that the innermost is found.
func (r *Resources) callerKey() confine.CallerKey[renewal.Supervisor] {
	return confine.CallerKey[renewal.Supervisor]{Owner: r.supervisor}
}

func (r *Resources) newShutdown(ctx context.Context, role role) *shutdown {
	op := &shutdown{tracker: r, role: role, config: r.closeConfig}
	op.ctx = context.WithValue(ctx, r.callerKey(), op)
	switch caller := ctx.Value(r.callerKey()).(type) {
	case *lease:
		op.caller = caller
	case *attemptRef:
		if a := caller.Load(); a != nil {
			op.caller, op.reopening = a.lease, a
		}
	case *shutdown:
		op.parent = caller
	}
	return op
}

// waitingForCaller returns the shutdowns that wait, however indirectly, for the
// code that called op. If op waited for one of these, it would deadlock.
func (op *shutdown) waitingForCaller() (all []*shutdown) {
	add := func(o *shutdown) {
		if o != nil && o != op && !slices.Contains(all, o) {
			all = append(all, o)
		}
	}
	addCallers := func(o *shutdown) {
		add(o.parent)
		if o.caller != nil && o.caller.closing.underWay() {
			add(o.caller.closing.op)
		}
	}
	addCallers(op)
	for i := 0; i < len(all); i++ {
		addCallers(all[i])
		for _, waiter := range all[i].waiters {
			add(waiter)
		}
	}
	return all
}

// calledBy reports whether the attempt is waiting for op.
func (op *shutdown) calledBy(a *attempt) bool {
	return op.reopening == a || slices.ContainsFunc(op.waitingForCaller(), func(o *shutdown) bool { return o.reopening == a })
}

// claim takes a lease for op to close, and adds its task. Doing that under the
// tracker's lock is what keeps racing calls from closing a lease twice.
func (op *shutdown) claim(l *lease) {
	c := &closing{lease: l, op: op}
	c.claim()
	op.closings = append(op.closings, c)
	op.tasks = append(op.tasks, task{Key: l.Resource, DependsOn: l.DependsOn(), Closer: c})
	for _, a := range op.tracker.interrupt(l) {
		if !op.calledBy(a) {
			op.tasks = append(op.tasks, task{Key: l.Resource, DependsOn: l.DependsOn(), Await: c.awaitAttempt(a)})
		}
	}
}

func (op *shutdown) claimAll(leases []*lease) {
	op.closings, op.tasks = slices.Grow(op.closings, len(leases)), slices.Grow(op.tasks, len(leases))
	for _, l := range sorted(leases) {
		op.claim(l)
	}
}

// sorted sorts leases by resource, instance and generation, so that equal runs
// make their calls in the same order.
func sorted(leases []*lease) []*lease {
	slices.SortFunc(leases, func(a, b *lease) int {
		if a.Resource != b.Resource {
			return a.Resource.Addr.Compare(b.Resource.Addr)
		}
		return cmp.Or(a.addr().Compare(b.addr()), cmp.Compare(a.generationNumber(), b.generationNumber()))
	})
	return leases
}

// await adds a task that holds the inputs of l open while another shutdown closes
// it, and reports whether it did.
func (op *shutdown) await(l *lease) bool {
	c := l.closing
	if _, known := op.awaited[c]; known || !c.underWay() || c.op == op || slices.Contains(op.waitingForCaller(), c.op) {
		return false
	}
	if op.awaited == nil {
		op.awaited = map[*closing]struct{}{}
	}
	op.awaited[c] = struct{}{}
	if c.over == nil {
		c.over = make(chan struct{})
	}
	if !slices.Contains(c.op.waiters, op) {
		c.op.waiters = append(c.op.waiters, op)
	}
	op.tasks = append(op.tasks, task{Key: l.Resource, DependsOn: l.DependsOn(), Await: c.over})
	return true
}

// awaitOthers waits for the leases of res that other shutdowns are closing.
func (op *shutdown) awaitOthers(res *resource) {
	for _, m := range res.Members {
		if l := m.Lease; op.await(l) && l.closing.op.role == unattended && len(op.closings) > 0 {
			op.savings = append(op.savings, task{Await: l.closing.over})
		}
	}
}

// awaitDependents makes what op has claimed wait for the dependents that other
// shutdowns are closing.
func (op *shutdown) awaitDependents() {
	visit := op.tracker.graph.Search(func(l *lease) bool {
		op.await(l)
		return false
	})
	for _, c := range op.closings {
		visit.Any(c.lease.Resource)
	}
}

// inherit waits for another shutdown's close of l, and then closes l if that has
// left it open.
func (op *shutdown) inherit(l *lease) {
	if !op.await(l) {
		return
	}
	earlier := l.closing
	earlier.hasHeir = true
	if earlier.op.role == unattended {
		op.savings = append(op.savings, task{Await: earlier.over})
	}
	c := &closing{lease: l, op: op, inherits: earlier}
	op.closings = append(op.closings, c)
	// This task stops waiting when order gives way, while the one of await goes on.
	op.tasks = append(op.tasks, task{Key: l.Resource, DependsOn: l.DependsOn(), Await: earlier.over, Closer: c})
}

// run closes what was claimed, and returns the diagnostics in address order. It
// is called without the lock.
func (op *shutdown) run() hcl.Diagnostics {
	for i, t := range op.tasks {
		if c, ok := t.Closer.(*closing); ok {
			op.tasks[i].Backend = c.lease.backend()
		}
	}
	_ = closer.Run(op.ctx, op.config, op.tasks) // each closing keeps its own diagnostics
	for _, cleanUp := range op.cleanUps {
		cleanUp()
	}
	_ = closer.Run(op.ctx, closer.Config{Clock: op.config.Clock, Timeout: lateSaving}, op.savings) // waits have no errors
	diags := op.report()

	// A leftover keeps its shutdown, which must not keep the other leases.
	op.tracker.mu.Lock()
	defer op.tracker.mu.Unlock()
	op.closings, op.tasks, op.awaited, op.cleanUps, op.unclosed, op.postponed = nil, nil, nil, nil, nil, nil
	op.caller, op.reopening, op.parent, op.waiters = nil, nil, nil, nil
	return diags
}
