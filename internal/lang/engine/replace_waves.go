package engine

import (
	"context"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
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
// ended or Close has begun. After an error the old leases are still open, and
// the caller may go on using them and call again.
func (e *Engine) NextValues(ctx context.Context) (*Replacement, hcl.Diagnostics) {
	wave, err := e.tracker.NextWave(ctx)
	if err != nil {
		return nil, nil
	}
	return &Replacement{Replaced: wave.Replaced, engine: e, wave: wave}, nil
}

// Release closes the leases that this replacement and earlier ones have
// replaced. It may be called while NextValues or Close is under way.
func (r *Replacement) Release(ctx context.Context) hcl.Diagnostics {
	return r.engine.ScrubDiagnostics(r.wave.Release(ctx))
}
