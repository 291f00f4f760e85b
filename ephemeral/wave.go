package ephemeral

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// ErrClosed is what [Resources.NextWave] returns once [Resources.Close] has begun.
var ErrClosed = errors.New("the tracker is closed")

// A Wave is a set of replacements that a runtime should take up together: leases
// that were ending at about the same time, and all that was opened from them.
//
// [Resources.InstanceValue] gives a successor's value as soon as it is open. The
// lease that it replaced, an old generation, stays open and renewed until
// [Wave.Release], so that its users have time to move on.
type Wave struct {
	// Replaced lists the instances that have a new value, in address order.
	Replaced []addrs.AbsResourceInstance

	tracker *Resources
	number  uint64
}

// NextWave blocks until a wave is complete, and returns it. None is ever missed:
// waves that are completed while nobody is waiting are returned as one. Each
// goes to one caller. The error is the cause of ctx's end, or [ErrClosed].
func (r *Resources) NextWave(ctx context.Context) (*Wave, error) {
	ctx = r.prepare(ctx)
	for x := r.replacer; ; {
		x.mu.Lock()
		stopped, replaced, number, changed := x.stopped, x.replaced, x.wave, x.changed
		x.replaced = nil
		x.mu.Unlock()
		if stopped {
			return nil, ErrClosed
		}
		if len(replaced) > 0 {
			w := &Wave{tracker: r, number: number}
			for l := range replaced {
				w.Replaced = append(w.Replaced, l.addr)
			}
			slices.SortFunc(w.Replaced, addrs.AbsResourceInstance.Compare)
			return w, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Release closes the old generations of this wave and of all earlier ones,
// dependents first. It blocks, treats ctx and returns diagnostics as
// [Resources.CloseInstances] does. A second call finds nothing to close.
//
// An old generation that something still open was opened from is left open until
// that has closed. Its diagnostics then come from the call that closes the
// instance, as do those of generations that reach the drain timeout.
func (w *Wave) Release(ctx context.Context) hcl.Diagnostics {
	if w == nil || w.tracker == nil {
		return nil
	}
	op := w.tracker.newShutdown(w.tracker.prepare(ctx))
	op.takeOld(w.number)
	return op.run()
}

// closeOld closes the old generations that no call of Release is going to.
func (r *Resources) closeOld() {
	op := r.newShutdown(context.Background())
	op.unattended = true
	op.takeOld(0)
	_ = op.run() // An unattended close leaves its diagnostics for a later one to return.
}

// takeOld releases the waves up to the given number, and claims the old
// generations that may close.
func (op *shutdown) takeOld(wave uint64) {
	r := op.tracker
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.replacer.release(wave)
	var resources []*resource
	byResource := map[*resource][]*instance{}
	for _, inst := range old {
		res := inst.resource
		if byResource[res] == nil {
			resources = append(resources, res)
		}
		res.remove(inst)
		inst.position = int32(len(byResource[res]))
		byResource[res] = append(byResource[res], inst)
	}
	op.closings = make([]closing, 0, len(old))
	deps := resolver{index: &r.index}
	for _, res := range resources {
		op.claim(new(claim), res, byResource[res], &deps)
	}
	r.replacer.wake()
}
