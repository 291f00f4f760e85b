package ephemeral

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/renewal"
)

type task = closer.Task[*resource]

// A shutdown is one call that closes instances.
type shutdown struct {
	tracker  *Resources
	ctx      context.Context
	ended    context.Context // already cancelled
	closings []closing
	tasks    []task

	// Who waits for this shutdown: the Renew that called it, and, guarded by
	// the tracker's lock, the shutdown whose Close called it and those that
	// await its claims.
	renewing *instance
	waiters  []*shutdown
}

func (r *Resources) newShutdown(ctx context.Context) *shutdown {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	op := &shutdown{tracker: r, ended: ended}
	// The supervisor names the instance being renewed under the same key, so
	// the innermost of the two is found.
	key := confine.CallerKey[renewal.Supervisor]{Owner: r.supervisor}
	op.ctx = context.WithValue(ctx, key, op)
	switch caller := ctx.Value(key).(type) {
	case *instance:
		op.renewing = caller
	case *shutdown:
		op.waiters = []*shutdown{caller}
	}
	return op
}

// waiting returns op and every shutdown that waits for it, however indirectly.
// To wait for one of these would be to wait for itself. It needs the tracker's lock.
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
		if inst := all[i].renewing; inst != nil {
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
			}
			op.tasks = append(op.tasks, t)
		}
		if len(res.open) == 0 {
			continue
		}
		c := &claims[i]
		*c = claim{owner: op, resource: res, next: res.claims, instances: res.open, left: len(res.open)}
		res.open, res.claims = nil, c
		op.tracker.claims++
		for _, inst := range c.instances {
			op.closings = append(op.closings, closing{op: op, claim: c, inst: inst})
			op.tasks = append(op.tasks, task{Key: res, DependsOn: deps.of(inst), Closer: &op.closings[len(op.closings)-1]})
		}
	}
}

// run closes what was taken, and returns the diagnostics in address order.
func (op *shutdown) run() hcl.Diagnostics {
	_ = closer.Run(op.ctx, op.tracker.closing, op.tasks) // each closing has its own outcome
	var failed []*closing
	for i := range op.closings {
		if c := &op.closings[i]; len(c.diags) > 0 {
			failed = append(failed, c)
		}
	}
	slices.SortFunc(failed, func(a, b *closing) int { return a.inst.addr().Compare(b.inst.addr()) })
	var diags hcl.Diagnostics
	for _, c := range failed {
		diags = append(diags, c.inst.describe(c.diags)...)
	}
	return diags
}

// refuse closes an instance that will not be tracked.
func (r *Resources) refuse(ctx context.Context, inst *instance, private []byte, reason string) hcl.Diagnostics {
	diags := hcl.Diagnostics{fault(FaultMisuse, "Cannot register ephemeral resource instance", reason)}
	if inst.impl != nil {
		c := &closing{inst: inst, private: private}
		// As a Func it has no stages, so the observer hears nothing of it.
		err := closer.Run(ctx, r.closing, []task{{Closer: closer.Func(c.Close)}})
		diags = append(diags, c.outcome(err)...)
	}
	return inst.describe(diags)
}

// A closing takes one instance through the stages of [closer.Staged].
type closing struct {
	op      *shutdown
	claim   *claim
	inst    *instance
	private []byte
	diags   hcl.Diagnostics
	began   time.Time // if there is an observer
}

func (c *closing) Prepare(wait func(idle <-chan struct{})) {
	c.inst.closing.Store(true)
	lease := c.inst.lease.Load()
	if idle := lease.Halt(c.op.ctx); idle != nil {
		wait(idle)
	}
	c.private, c.diags = lease.Stop(c.op.ended)
	c.began = c.op.tracker.events.closing(c.inst)
}

func (c *closing) Close(ctx context.Context) error {
	if c.inst.impl == nil {
		return nil
	}
	// A copy, because the original is needed to redact a panic.
	if diags := c.inst.locate(c.inst.impl.Close(ctx, slices.Clone(c.private))); len(diags) > 0 {
		return diags
	}
	return nil
}

func (c *closing) Finish(err error) {
	diags := c.outcome(err)
	c.diags = append(c.diags, diags...)
	c.op.tracker.events.closed(c.inst, c.began, diags)
	if c.claim.left--; c.claim.left == 0 {
		c.op.tracker.settle(c.claim)
	}
}
