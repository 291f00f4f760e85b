package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/pacing"
)

// Replacement is the requested values after some leases have been replaced.
type Replacement struct {
	Snapshot
	Replaced []addrs.AbsResourceInstance // in address order
	// ExpiresAt is when the last of the replaced leases expires, or zero if that is not known.
	ExpiresAt time.Time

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
	retrying, floor := e.undelivered != nil, max(2*e.openingTook, time.Second)
	for failures := 1; ; failures++ {
		if !e.awaitWave(ctx, pacing.Brisk.Wait(failures)) {
			return nil, nil
		}
		snapshot, diags, late := e.snapshotInTime(ctx, floor)
		switch {
		case ctx.Err() != nil || e.lifetime.Err() != nil:
			return nil, nil
		case !diags.HasErrors():
			r := e.undelivered
			r.Snapshot, e.undelivered = snapshot, nil
			return r, diags
		case late:
			floor *= 2 // until a provider's own time limit is the shorter, and names the call
		case !retrying:
			return nil, diags
		}
	}
}

// snapshotInTime is Snapshot, but gives up a data source that hangs in time for
// another try: after half of what the old leases have left, and at least floor.
func (e *Engine) snapshotInTime(ctx context.Context, floor time.Duration) (s Snapshot, diags hcl.Diagnostics, late bool) {
	if end := e.undelivered.ExpiresAt; !end.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(end)/2, floor))
		defer cancel()
	}
	s, diags = e.Snapshot(ctx)
	return s, diags, ctx.Err() != nil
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
	next := &Replacement{Replaced: wave.Replaced, ExpiresAt: wave.ExpiresAt, engine: e, wave: wave}
	if earlier := e.undelivered; earlier != nil {
		next.Replaced = slices.Concat(earlier.Replaced, next.Replaced)
		slices.SortFunc(next.Replaced, addrs.AbsResourceInstance.Compare)
		next.Replaced = slices.Compact(next.Replaced)
		if earlier.ExpiresAt.IsZero() || !next.ExpiresAt.IsZero() && earlier.ExpiresAt.After(next.ExpiresAt) {
			next.ExpiresAt = earlier.ExpiresAt
		}
	}
	e.undelivered = next
	return true
}

// takeWave gives the wave that is complete, or nil.
func (e *Engine) takeWave() *ephemeral.Wave {
	if !e.outdated.Load() {
		return nil
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	wave, _ := e.tracker.NextWave(noWait) // an error means that there is none
	return wave
}

// releaseEarly closes the leases that were replaced before anyone had their
// values. The tracker goes on trying where that fails, so it is no reason not to start.
func (e *Engine) releaseEarly(ctx context.Context, wave *ephemeral.Wave) hcl.Diagnostics {
	diags := e.ScrubDiagnostics(wave.Release(ctx))
	for _, d := range diags {
		d.Severity = hcl.DiagWarning
	}
	return diags
}

// Release closes the leases that this replacement and earlier ones have replaced,
// apart from those in use and what they were opened from. A later call may close
// those. It may be called while NextValues or Close is under way.
func (r *Replacement) Release(ctx context.Context, inUse ...Generations) hcl.Diagnostics {
	return r.engine.ScrubDiagnostics(r.wave.ReleaseExcept(ctx, r.engine.leasesAmong(inUse)))
}

// Leases is [ephemeral.Resources.Leases], scrubbed.
func (e *Engine) Leases() []ephemeral.LeaseStatus {
	leases := e.tracker.Leases()
	for i, l := range leases {
		if l.LastError != nil {
			leases[i].LastError = e.ScrubDiagnostics(hcl.Diagnostics{l.LastError})[0]
		}
	}
	return leases
}

// Replace is [ephemeral.Resources.Replace], scrubbed. NextValues gives the new values.
func (e *Engine) Replace(ctx context.Context, instances ...addrs.AbsResourceInstance) hcl.Diagnostics {
	return e.ScrubDiagnostics(e.tracker.Replace(ctx, instances...))
}
