package run

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// A task is one piece of the engine's work, such as the opening or one
// replacement, and gathers its diagnostics. It is safe for concurrent use.
type task struct {
	*Engine
	ctx   context.Context
	hooks Hooks
	slots chan struct{} // one for each provider call under way

	// checking is set until the task has done its checks, which go on after an
	// error and tell each fault for only one instance.
	checking bool
	failed   atomic.Bool
	lost     atomic.Bool // a lost lease has been reported

	mu    sync.Mutex
	diags hcl.Diagnostics
	seen  map[diagnosticKey]bool
}

// diagnosticKey is equal for a diagnostic and its repeat.
type diagnosticKey struct {
	summary, detail string
	subject         hcl.Range
	instance        addrs.AbsResourceInstance // zero for all
}

func (e *Engine) newTask(ctx context.Context, hooks Hooks) *task {
	return &task{Engine: e, ctx: ctx, hooks: hooks, slots: make(chan struct{}, e.req.Parallelism), seen: map[diagnosticKey]bool{}}
}

// report keeps diags, and says whether they are free of errors.
func (t *task) report(diags hcl.Diagnostics) bool {
	if len(diags) == 0 {
		return true
	}
	ok := !diags.HasErrors()
	if !ok {
		t.failed.Store(true)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range diags {
		forAll := diagnosticKey{summary: d.Summary, detail: d.Detail, subject: subjectOf(d)}
		key := forAll
		if !t.checking {
			key.instance = instanceOf(d)
		}
		extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		cancelled := extra != nil && extra.Kind == ephemeral.FaultCancelled && t.ctx.Err() != nil
		if !t.seen[forAll] && !t.seen[key] && !cancelled {
			t.seen[key], t.diags = true, append(t.diags, d)
		}
	}
	return ok
}

// stopped reports that no more work may start. Calls under way are left to
// finish, so that their leases can be closed and their diagnostics shown.
func (t *task) stopped() bool {
	return t.ctx.Err() != nil || !t.checking && t.failed.Load()
}

// diagnostics gives all that was reported, in source order.
func (t *task) diagnostics() hcl.Diagnostics {
	diags := t.diags
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int {
		x, y := subjectOf(a), subjectOf(b)
		return cmp.Or(cmp.Compare(x.Filename, y.Filename), cmp.Compare(x.Start.Byte, y.Start.Byte), instanceOf(a).Compare(instanceOf(b)))
	})
	if t.checking { // what a provider says of a lease is never left out
		diags = diag.Cap(diags)
	}
	if t.ctx.Err() != nil {
		interrupted := eval.Cancelled()
		interrupted[0].Detail = "tflease was stopped before it had finished."
		return append(diags, interrupted...)
	}
	return diags
}

func subjectOf(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}

func instanceOf(d *hcl.Diagnostic) addrs.AbsResourceInstance {
	if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
		return extra.Addr
	}
	return addrs.AbsResourceInstance{}
}

// inParallel calls do for 0 to n-1, several at once, until a call fails.
func (t *task) inParallel(n int, do func(i int) bool) bool {
	var next atomic.Int64
	var failed atomic.Bool
	work := func() {
		for i := int(next.Add(1)) - 1; i < n && !failed.Load(); i = int(next.Add(1)) - 1 {
			t.slots <- struct{}{} // each holder's call is bounded, and ends with the context
			if t.stopped() || !do(i) {
				failed.Store(true)
			}
			<-t.slots
		}
	}
	var group sync.WaitGroup
	for range min(n, t.req.Parallelism) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	return !failed.Load()
}

// announced makes a provider's call between the hooks Start and End.
func (t *task) announced(addr addrs.AbsResourceInstance, call func() hcl.Diagnostics) hcl.Diagnostics {
	if t.hooks.Start != nil {
		t.hooks.Start(addr)
	}
	began := time.Now()
	diags := call()
	if t.hooks.End != nil {
		t.hooks.End(addr, time.Since(began), diags.HasErrors())
	}
	return diags
}
