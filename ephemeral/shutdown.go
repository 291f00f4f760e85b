package ephemeral

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/renewal"
)

type task = closer.Task[*resource]

// lateSaving is how long a shutdown waits beyond its bound for the diagnostics of
// an unattended one. That began first, so its own bound has passed too, but it
// saves them only afterwards.
const lateSaving = time.Second

// A shutdown is one call that closes instances.
type shutdown struct {
	tracker  *Resources
	ctx      context.Context
	ended    context.Context // already cancelled
	closings []closing       // never grows past its first capacity, since tasks point into it
	tasks    []task
	cleanUps []func() // for when the tasks have ended

	// unattended is set if there is no caller to return diagnostics to.
	unattended bool
	savings    []task // await the unattended claims whose diagnostics it may return
	final      bool   // it is the tracker's first Close

	// Who waits for this shutdown: the instance whose Renew or Reopen called it
	// and, guarded by the tracker's lock, the shutdown whose Close called it and
	// those that await its claims.
	caller    *instance
	reopening *attempt // if it was Reopen
	waiters   []*shutdown
}

// callerKey is the context key for the Renew, Reopen or Close call that a context
// was made for. All three use the supervisor's, so that the innermost is found.
func (r *Resources) callerKey() confine.CallerKey[renewal.Supervisor] {
	return confine.CallerKey[renewal.Supervisor]{Owner: r.supervisor}
}

func (r *Resources) newShutdown(ctx context.Context) *shutdown {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	op := &shutdown{tracker: r, ended: ended}
	op.ctx = context.WithValue(ctx, r.callerKey(), op)
	switch caller := ctx.Value(r.callerKey()).(type) {
	case *instance:
		op.caller = caller
	case *attemptRef:
		if a := caller.Load(); a != nil {
			op.caller, op.reopening = a.inst, a
		}
	case *shutdown:
		op.waiters = []*shutdown{caller}
	}
	return op
}

// waiting returns op and every shutdown that waits for it, however indirectly.
// If op waited for one of these, it would deadlock. It needs the tracker's lock.
func (op *shutdown) waiting() []*shutdown {
	all := []*shutdown{op}
	add := func(o *shutdown) {
		if o != nil && !slices.Contains(all, o) {
			all = append(all, o)
		}
	}
	for i := 0; i < len(all); i++ {
		for _, waiter := range all[i].waiters {
			add(waiter)
		}
		if inst := all[i].caller; inst != nil {
			add(inst.owner())
		}
	}
	return all
}

// take claims the open instances of the given resources, and arranges to wait
// for those that others have claimed. It needs the tracker's lock.
func (op *shutdown) take(resources []*resource) {
	total := 0
	for _, res := range resources {
		total += len(res.open)
	}
	op.closings, op.tasks = make([]closing, 0, total), make([]task, 0, total)
	claims := make([]claim, len(resources))
	deps, waiting := resolver{index: &op.tracker.index}, op.waiting()
	for i, res := range resources {
		for other := res.claims; other != nil; other = other.next {
			t := task{Key: res, DependsOn: deps.ofAll(other.instances)}
			if !slices.Contains(waiting, other.owner) {
				if other.done == nil {
					other.done = make(chan struct{})
				}
				t.Await, other.owner.waiters = other.done, append(other.owner.waiters, op)
				if other.owner.unattended && (op.final || len(res.open) > 0) {
					op.savings = append(op.savings, task{Await: other.done})
				}
			}
			op.tasks = append(op.tasks, t)
		}
		if len(res.open) > 0 {
			op.claim(&claims[i], res, res.open, &deps)
			res.open = nil
		}
	}
	op.tracker.replacer.wake()
}

// claim makes c the claim on some instances of res, and adds their tasks. It
// needs the tracker's lock.
func (op *shutdown) claim(c *claim, res *resource, instances []*instance, deps *resolver) {
	c.owner, c.resource, c.next, c.instances = op, res, res.claims, instances
	c.parts.Store(int32(len(instances)))
	res.claims = c
	op.tracker.claims++
	if op.unattended {
		// Whoever awaits the claim must find the diagnostics saved.
		c.parts.Add(1)
	}
	for _, inst := range instances {
		op.closings = append(op.closings, closing{closeCalls: closeCalls{inst: inst}, op: op, claim: c})
		op.tasks = append(op.tasks, task{Key: res, DependsOn: deps.of(inst), Closer: &op.closings[len(op.closings)-1]})
		if g := inst.generation(); g != nil {
			if a := op.tracker.replacer.claim(g); a != nil && !op.calledBy(a) {
				op.tasks = append(op.tasks, task{Key: res, DependsOn: deps.of(inst), Await: op.awaitAttempt(a, c)})
			}
		}
	}
}

// calledBy reports whether the attempt is waiting for op. It needs the tracker's lock.
func (op *shutdown) calledBy(a *attempt) bool {
	return slices.ContainsFunc(op.waiting(), func(o *shutdown) bool { return o.reopening == a })
}

// run closes what was taken, and returns the diagnostics in address order.
func (op *shutdown) run() hcl.Diagnostics {
	r := op.tracker
	if r.closing.Retries > 0 {
		for i, t := range op.tasks {
			if c, ok := t.Closer.(*closing); ok {
				op.tasks[i].Backend = c.inst.backend()
			}
		}
	}
	_ = closer.Run(op.ctx, r.closing, op.tasks) // each closing has its own outcome
	for _, cleanUp := range op.cleanUps {
		cleanUp()
	}
	_ = closer.Run(op.ctx, closer.Config{Clock: r.closing.Clock, Timeout: lateSaving}, op.savings) // waits have no errors
	return op.report()
}

// An outcome is what there is to say of one generation of an instance.
type outcome struct {
	addr       addrs.AbsResourceInstance
	generation int
	saved      hcl.Diagnostics // by earlier closes of the instance, and already described
	inst       *instance       // nil if those are all there is
	diags      hcl.Diagnostics
}

// report returns the diagnostics of what op has closed, or saves them if op is unattended.
func (op *shutdown) report() (diags hcl.Diagnostics) {
	x := op.tracker.replacer
	var outcomes []outcome
	if op.final {
		outcomes = x.orphaned()
	}
	for i := range op.closings {
		c := &op.closings[i]
		if saved, diags := x.unreported(c.inst), c.diagnostics(); len(saved)+len(diags) > 0 {
			outcomes = append(outcomes, outcome{c.inst.addr(), c.inst.generationNumber(), saved, c.inst, diags})
		}
	}
	slices.SortFunc(outcomes, func(a, b outcome) int {
		return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.generation, b.generation))
	})
	var describer describer
	for _, o := range outcomes {
		described := describer.describe(o.inst, o.diags)
		if op.unattended {
			x.keep(o.inst.generation().lineage, described)
		} else {
			diags = append(append(diags, o.saved...), described...)
		}
	}
	if op.unattended {
		for i := range op.closings {
			if c := &op.closings[i]; c.inst.position == 0 { // once for each claim
				c.claim.partEnded()
			}
		}
	}
	return diags
}
