package faketime

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
)

// A runtime stands for the embedder's own code: what it must get right is to
// hand every lease to the tracker with its dependencies, and to keep every diagnostic.
type runtime struct {
	tracker ephemeral.Resources
	diags   hcl.Diagnostics
}

func (r *runtime) open(ctx context.Context, addr addrs.AbsResourceInstance, reg ephemeral.ResourceInstanceRegistration, dependsOn []addrs.ConfigResource) {
	reg.DependsOn = dependsOn
	r.diags = append(r.diags, r.tracker.RegisterInstance(ctx, addr, reg)...)
}

func (r *runtime) release(ctx context.Context, addr addrs.ConfigResource) {
	r.diags = append(r.diags, r.tracker.CloseInstances(ctx, addr)...)
}

func (r *runtime) finish(ctx context.Context) hcl.Diagnostics {
	return append(r.diags, r.tracker.Close(ctx)...)
}

func FuzzRuntime(f *testing.F) {
	f.Add([]byte("Any bytes are a schedule, and more bytes are a longer one."))
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			rec := ephemeraltest.NewRecorder(nil)
			defer rec.Release()
			var rt runtime // your code
			for _, op := range ephemeraltest.DecodeSchedule(data) {
				ephemeraltest.Advance(nil, op.After)
				switch op.Kind {
				case ephemeraltest.OpOpen:
					op.Script.DependsOn = op.DependsOn
					rt.open(t.Context(), op.Addr, rec.Open(op.Addr, op.Script).Registration(), op.DependsOn)
				case ephemeraltest.OpCloseInstances:
					rt.release(t.Context(), op.Addr.ConfigResource())
				}
			}
			if err := rec.Check(rec.Shutdown(t.Context(), rt.finish)); err != nil {
				t.Fatal(err)
			}
		})
	})
}
