package run

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
)

// rereadLasts is how long the instances of one block share a reading of their
// files. Reading for each of them would grow with the square of their number.
const rereadLasts = time.Second

// replacement is what an ephemeral block keeps for replacing its instances.
type replacement struct {
	rereadAt  time.Time
	rereadFor map[int]bool // the instances that have used that reading

	mu sync.Mutex
	// successors has the values that reopen has returned and that the block's
	// results lack, by instance. The tracker says whether they count yet.
	successors map[int]cty.Value
}

// reopener gives the Reopen of instance i, which keeps nothing of any one lease.
func (e *Engine) reopener(b *block, i int) func(context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	return func(ctx context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
		reg, diags := e.reopen(ctx, b, i)
		return reg, eval.OfInstance(b.instances.Addr(i), diags)
	}
}

// reopen opens a successor for instance i, with its arguments evaluated anew. If
// a lease comes with an error it is open all the same, for the tracker to close.
func (e *Engine) reopen(ctx context.Context, b *block, i int) (none ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	e.outdated.Store(true)
	t := e.newTask(ctx, Hooks{})
	var from source
	if !t.inTurn(func() bool { return t.rereadSource(b, i, &from) }) {
		return none, t.notReopened()
	}
	defer from.release()
	secrets, forget := e.secrets.Scope()
	inst, ok := t.instance(b, i, from, secrets)
	if !ok {
		forget()
		return none, t.notReopened()
	}
	reg, result, diags := e.openLease(ctx, b, inst, from.process)
	diags = append(t.diags, e.fromProvider(diags, b.Resource.Range)...)
	if reg.Impl == nil {
		forget()
		return none, diags
	}
	reg.Value = result.Value()
	e.keepUntilDone(&reg, from.process, forget)
	e.watch(from.process)
	b.addSuccessor(i, reg.Value)
	return reg, append(diags, result.Postconditions()...)
}

// rereadSource is takeSource, with all that b stands on up to date and its files
// read again. It must be called in the turn.
func (t *task) rereadSource(b *block, i int, into *source) bool {
	needs := t.plan.Dependencies(b.Block)
	if !t.refresh(needs) {
		return false
	}
	if b.Volatile() && (b.rereadFor[i] || time.Since(b.rereadAt) > rereadLasts) {
		if !t.report(t.values.Reread(t.ctx, b.Block)) || !t.refresh(needs) {
			return false
		}
		b.rereadAt, b.rereadFor = time.Now(), map[int]bool{}
	}
	if b.Volatile() {
		b.rereadFor[i] = true
	}
	return t.takeSource(b, into)
}

// notReopened gives the errors of a replacement that has opened nothing.
func (t *task) notReopened() hcl.Diagnostics {
	if t.lifetime.Err() != nil {
		<-t.ctx.Done() // closing has begun, and the tracker is about to cancel this call
	}
	if t.ctx.Err() != nil {
		return eval.Cancelled()
	}
	return t.diagnostics()
}

func (r *replacement) addSuccessor(i int, val cty.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.successors == nil {
		r.successors = map[int]cty.Value{}
	}
	r.successors[i] = val
}

// takeSuccessors gives the evaluator those successors of b's instances that the
// tracker has put in their place. It must be called in the turn.
func (t *task) takeSuccessors(b *block) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := false
	for i, successor := range b.successors {
		val := t.readLease(b.instances.Addr(i))
		if val.IsKnown() && !val.RawEquals(b.results[i]) { // unknown once it closes
			b.results[i], changed = val, true
		}
		if val.RawEquals(successor) {
			delete(b.successors, i)
		}
	}
	if changed {
		t.values.Set(b.instances, b.results)
	}
}
