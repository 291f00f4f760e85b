package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// The waits before values that could not be evaluated are tried again.
const (
	firstValuesRetry   = 250 * time.Millisecond
	longestValuesRetry = 15 * time.Second
)

// Replacement is the requested values after some leases have been replaced.
type Replacement struct {
	Values   []Value                     // all of them, as from Open
	Replaced []addrs.AbsResourceInstance // in address order

	engine *Engine
	wave   *ephemeral.Wave
}

// NextValues blocks until leases have been replaced, with all that depends on
// them, and evaluates the requested values anew. It gives nothing once ctx has
// ended or Close has begun. Only one call may be under way, after Open.
//
// If the values cannot be evaluated, as when a data source fails, it gives the
// errors and leaves the old leases open. The next call then keeps trying, and
// does not repeat them.
func (e *Engine) NextValues(ctx context.Context) (*Replacement, hcl.Diagnostics) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.lifetime, cancel)()
	for wait := firstValuesRetry; ; wait = min(2*wait, longestValuesRetry) {
		retrying := e.undelivered != nil
		if !e.awaitWave(ctx, wait) {
			return nil, nil
		}
		values, diags := e.Values(ctx)
		switch {
		case ctx.Err() != nil || e.lifetime.Err() != nil:
			return nil, nil
		case !diags.HasErrors():
			r := e.undelivered
			r.Values, e.undelivered = values, nil
			return r, diags
		case !retrying:
			return nil, diags
		}
	}
}

// catchUp gives the current values after an opening during which leases were
// replaced. It takes the waves that are complete, which would tell NextValues
// nothing new. Their old leases close with the next wave's, or at the drain timeout.
func (e *Engine) catchUp(ctx context.Context) ([]Value, hcl.Diagnostics) {
	noWait, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = e.tracker.NextWave(noWait) // an error means that there is none
	return e.Values(ctx)
}

// awaitWave adds the next wave to e.undelivered. If that has one already, it
// waits only for the given time. It reports whether to go on.
func (e *Engine) awaitWave(ctx context.Context, retryAfter time.Duration) bool {
	waiting := ctx
	if e.undelivered != nil {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, retryAfter)
		defer cancel()
	}
	wave, err := e.tracker.NextWave(waiting)
	if err != nil {
		return ctx.Err() == nil && !errors.Is(err, ephemeral.ErrClosed)
	}
	replaced := wave.Replaced
	if e.undelivered != nil {
		replaced = slices.Concat(e.undelivered.Replaced, replaced)
		slices.SortFunc(replaced, addrs.AbsResourceInstance.Compare)
	}
	e.undelivered = &Replacement{Replaced: slices.Compact(replaced), engine: e, wave: wave}
	return true
}

// Release closes the leases that this replacement and earlier ones have
// replaced. It may be called while NextValues or Close is under way.
func (r *Replacement) Release(ctx context.Context) hcl.Diagnostics {
	return r.engine.ScrubDiagnostics(r.wave.Release(ctx))
}
