package ephemeral

import (
	"context"
	"errors"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// ErrClosed is what [Resources.NextWave] returns once [Resources.Close] has begun.
var ErrClosed = errors.New("the tracker is closed")

// A Wave is a set of replacements that belong together.
type Wave struct {
	// Replaced lists the instances that have a new value, in address order.
	Replaced []addrs.AbsResourceInstance
}

// NextWave blocks until a wave is complete.
func (r *Resources) NextWave(ctx context.Context) (*Wave, error) {
	<-r.prepare(ctx).Done()
	return nil, context.Cause(ctx)
}

// Release closes the old generations.
func (w *Wave) Release(context.Context) hcl.Diagnostics { return nil }
