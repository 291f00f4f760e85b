//go:build integration

package ephemeral_test

import (
	"testing"
	"time"

	"github.com/tflease/tflease/ephemeral"
)

// Virtual time stands still while the tracker computes, so only the real clock
// can show that the bound counts the tracker's own work.
func TestIntegrationC11(t *testing.T) {
	const n, bound = 10_000, time.Second
	r := ephemeral.NewResources(ephemeral.WithShutdownTimeout(bound))
	registerMany(t, r, n, panicking())
	start := time.Now()
	diags := r.Close(t.Context())
	took := time.Since(start)
	t.Logf("Close took %v", took)
	// The margin is for a busy machine and the race detector.
	if took > 4*bound || len(diags) != n {
		t.Errorf("Close took %v, and gave %d diagnostics", took, len(diags))
	}
}
