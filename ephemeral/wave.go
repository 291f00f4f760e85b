package ephemeral

import (
	"context"
	"errors"
	"slices"
	"time"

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
// [Wave.Release], the drain timeout or its expiry, so that its users have time to move on.
type Wave struct {
	// Replaced lists the instances that have a new value, in address order.
	Replaced []addrs.AbsResourceInstance
	// ExpiresAt is when the last of its old generations expires. It is zero if
	// none of them has a known expiry.
	ExpiresAt time.Time

	tracker *Resources
	number  uint64
}

// waves has the complete waves that NextWave has not returned.
type waves struct {
	latest    uint64
	replaced  map[*series]struct{}
	expiresAt time.Time
}

// announce hands a complete wave to NextWave. It needs the lock.
func (r *Resources) announce(number uint64, old []*lease) {
	w := &r.waves
	if len(w.replaced) == 0 {
		*w = waves{replaced: map[*series]struct{}{}}
	}
	w.latest = number
	for _, l := range old {
		w.replaced[l.gen.series] = struct{}{}
		if l.gen.expiresAt.After(w.expiresAt) {
			w.expiresAt = l.gen.expiresAt
		}
	}
	r.broadcast()
}

// NextWave blocks until a wave is complete, and returns it. None is ever missed:
// waves that are completed while nobody is waiting are returned as one. Each
// goes to one caller. The error is the cause of ctx's end, or [ErrClosed].
func (r *Resources) NextWave(ctx context.Context) (*Wave, error) {
	var wave *Wave
	err := r.waitUntil(r.prepare(ctx), func() bool {
		if len(r.waves.replaced) == 0 {
			return false
		}
		wave = &Wave{ExpiresAt: r.waves.expiresAt, tracker: r, number: r.waves.latest}
		for s := range r.waves.replaced {
			wave.Replaced = append(wave.Replaced, s.current.addr())
		}
		r.waves.replaced = nil
		return true
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(wave.Replaced, addrs.AbsResourceInstance.Compare)
	return wave, nil
}

// waitUntil calls ready under the lock, now and after each broadcast, until it is true.
func (r *Resources) waitUntil(ctx context.Context, ready func() bool) error {
	for {
		r.mu.Lock()
		closed, changed := r.final != nil, r.changed
		done := !closed && ready()
		r.mu.Unlock()
		switch {
		case closed:
			return ErrClosed
		case done:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Release closes the old generations of this wave and of all earlier ones,
// dependents first. It blocks, treats ctx and returns diagnostics as
// [Resources.CloseInstances] does. A second call finds nothing to close.
//
// If a Close still fails at the bound, the tracker keeps trying by itself, so
// that is a warning here. An old generation that something still open was opened
// from is left open until that has closed. The diagnostics of such later closes
// come from the call that closes the instance, as do those of generations that
// expire or reach the drain timeout.
func (w *Wave) Release(ctx context.Context) hcl.Diagnostics { return w.ReleaseExcept(ctx, nil) }

// ReleaseExcept is [Wave.Release] for a runtime that still uses some old generations.
// keep has their numbers, as in [LeaseStatus]. They stay open, with what they were
// opened from, until a later release leaves them out, the drain timeout or their expiry.
func (w *Wave) ReleaseExcept(ctx context.Context, keep map[addrs.AbsResourceInstance][]int) hcl.Diagnostics {
	if w == nil || w.tracker == nil {
		return nil
	}
	r := w.tracker
	op := r.newShutdown(r.prepare(ctx), release)
	r.mu.Lock()
	if r.final == nil {
		op.claimAll(r.planner.Release(w.number, func(l *lease) bool { return l.among(keep[l.addr()]) }))
	}
	r.unlock()
	return op.run()
}

// among reports whether l is one of the numbered generations of its instance, or the
// same lease at the server as one of them. It needs the lock.
func (l *lease) among(numbers []int) bool {
	return len(numbers) > 0 && slices.ContainsFunc(l.gen.series.open, func(other *lease) bool {
		same := other == l || l.gen.id != "" && other.gen.id == l.gen.id
		return same && !other.discarded && slices.Contains(numbers, other.gen.number)
	})
}
