package ephemeral_test

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// These tests are about closes that no caller makes, whose diagnostics must still reach one.

// A slowStarter delays the close that takes it, as a busy scheduler could.
type slowStarter struct {
	ephemeral.ResourceInstance
	lag time.Duration
}

func (s slowStarter) Backend() string {
	time.Sleep(s.lag)
	return ""
}

// drainsAt45s opens an instance whose first generation reaches the drain timeout
// at 45 s, and hangs in Close.
func (w *world) drainsAt45s(lag time.Duration) {
	reg := w.registration("a0", spec{close: w.hangClose})
	reg.ReplaceAt = w.start.Add(40 * second)
	reg.Impl = slowStarter{reg.Impl, lag}
	reg.Reopen = func(context.Context) (registration, hcl.Diagnostics) { return w.registration("a1", spec{}), nil }
	w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), reg))
}

func TestP3DrainThatEndsAtTheBoundIsReported(t *testing.T) {
	const timedOut = "error timeout a: Close timed out"
	opts := []ephemeral.Option{
		ephemeral.WithDrainTimeout(5 * second), ephemeral.WithCloseRetries(1),
		ephemeral.WithCloseTimeout(minute), ephemeral.WithShutdownTimeout(10 * second),
	}
	for name, closeIt := range map[string]func(*world) hcl.Diagnostics{
		"Close":          (*world).close,
		"CloseInstances": func(w *world) hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("a")) },
	} {
		for _, lag := range []time.Duration{0, time.Millisecond} {
			t.Run(name+"/"+lag.String(), func(t *testing.T) {
				inCappedWorld(t, func(w *world) {
					w.drainsAt45s(lag)
					w.at(45 * second)
					w.wantDiags(closeIt(w), timedOut)
					w.wantTime(55*second + lag)
					w.wantDiags(w.close())
				}, opts...)
			})
		}
	}
	t.Run("stalled", func(t *testing.T) {
		inCappedWorld(t, func(w *world) {
			w.drainsAt45s(minute)
			w.at(45 * second)
			w.wantDiags(w.CloseInstances(w.t.Context(), block("a")))
			w.wantTime(56 * second)
			w.wantDiags(w.CloseInstances(w.t.Context(), block("a"))) // with nothing to report, it keeps to its bound
			w.wantTime(66 * second)
			w.at(time.Hour)
			w.wantDiags(w.close(), timedOut)
		}, opts...)
	})
}

func TestP3DrainThatClosesItsOwnInstanceIsReported(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.replaceable("b", spec{expiry: minute, close: func(ctx context.Context) hcl.Diagnostics {
			w.wantDiags(w.CloseInstances(ctx, block("b")))
			return failure("no")
		}}, lastsForEver)
		w.open("a", spec{close: takes(0, warning("first"))})
		w.open("c", spec{close: takes(0, warning("last"))})
		w.at(minute)
		w.wantCalls("40s reopen b", "45s close b0", "45s close b1")
		w.wantDiags(w.close(), "warning provider a: first", "error provider b: no", "warning provider c: last")
		w.wantDiags(w.close())
	}, ephemeral.WithDrainTimeout(5*second))
}

func TestP6LateSuccessorsThatFailToCloseAreReported(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		for range 3 {
			w.replaceable("a", spec{expiry: minute}, func(_ context.Context, _ int, next *spec) hcl.Diagnostics {
				time.Sleep(minute)
				next.close = takes(0, failure("no"))
				return nil
			})
			time.Sleep(41 * second)
			w.wantDiags(w.CloseInstances(w.t.Context(), block("a")), "warning timeout a: Replacement still running at close")
			time.Sleep(time.Hour)
		}
		w.open("a", spec{close: takes(0, warning("the latest"))})
		w.wantDiags(w.close(), "error provider a x3: no", "warning provider a: the latest")
	})
}
