package ephemeral_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// These tests hold the promise for a tracker that was made with no option at all.

func withNoOption(t *testing.T, f func(w *world)) {
	t.Helper()
	inWorld(t, func(w *world) {
		w.Resources = ephemeral.NewResources()
		f(w)
	})
}

// downUntil is a Close that fails before the given time since the start.
func (w *world) downUntil(end time.Duration) closeFunc {
	return func(context.Context) hcl.Diagnostics {
		if time.Since(w.start) < end {
			return failure("503")
		}
		return nil
	}
}

func (w *world) wantNoError(diags hcl.Diagnostics) {
	w.t.Helper()
	if diags.HasErrors() {
		w.t.Errorf("got %v", diags.Errs())
	}
}

func TestDefaultClosesAllAtAThrottle(t *testing.T) {
	withNoOption(t, func(w *world) {
		throttled := &server{capacity: 12}
		registerMany(t, w.Resources, 50, registration{Impl: throttled})
		w.wantNoError(w.close())
		if n := throttled.closed.Load(); n != 50 {
			t.Errorf("closed %d of 50", n)
		}
	})
}

func TestDefaultClosesThroughAnOutage(t *testing.T) {
	withNoOption(t, func(w *world) {
		w.open("a", spec{close: w.downUntil(8 * second)})
		w.wantDiags(w.close(), "warning provider a x7: 503")
		w.wantTime(9750 * time.Millisecond)
	})
}

func TestDefaultKeepsALeaseThroughOneBadRenewal(t *testing.T) {
	for want, bad := range map[string]func(*world) renewFunc{
		"warning provider a: 503":              func(*world) renewFunc { return replies(failure("503")) },
		"warning timeout a: Renewal timed out": func(w *world) renewFunc { return w.hangRenew },
	} {
		withNoOption(t, func(w *world) {
			w.open("a", spec{expiry: minute, renewIn: 30 * second, renew: inTurn(bad(w), w.extends(48*time.Hour))})
			w.at(time.Hour)
			w.wantState("a", isLive)
			w.wantDiags(w.close(), want)
		})
	}
}

func TestDefaultReplacesALeaseWhoseExpiryCreeps(t *testing.T) {
	withNoOption(t, func(w *world) {
		creeps := func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			expiry := req.ExpiresAt.Add(time.Millisecond)
			return &renewal.Request{RenewAt: time.Now().Add(time.Until(expiry) / 2), ExpiresAt: expiry}, nil
		}
		w.replaceable("a", spec{expiry: minute, renewIn: 30 * second, renew: creeps}, lastsForEver)
		w.nextWave("a")
		if left := minute - time.Since(w.start); left < 14*second {
			t.Errorf("replaced with %v left", left)
		}
		w.wantDiags(w.close())
	})
}

func TestDefaultClosesALoginBeforeItsTunnel(t *testing.T) {
	for _, order := range [][]string{{"login", "tunnel"}, {"tunnel", "login"}} {
		withNoOption(t, func(w *world) {
			w.open("tunnel", spec{})
			w.open("login", spec{dependsOn: []string{"tunnel"}, close: takes(second, nil)})
			for _, name := range order {
				w.wantDiags(w.closeInstances(name))
			}
			calls := w.takeLines()
			if len(calls) != 2 || !strings.HasSuffix(calls[0], "login") || calls[1] != fmt.Sprint(time.Since(w.start), " close tunnel") {
				t.Errorf("in the order %v: %q", order, calls)
			}
			w.wantDiags(w.close())
		})
	}
}

// Within synctest, the bubble's time stands for real time.
func TestDefaultBoundHoldsOnAClockThatStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Resources: ephemeral.NewResources(ephemeral.WithClock(clock.NewMock())), t: t, start: time.Now(), never: make(chan struct{})}
		defer close(w.never)
		w.open("tunnel", spec{})
		w.open("hung", spec{dependsOn: []string{"tunnel"}, close: w.hangClose})
		w.open("failing", spec{close: takes(0, failure("no"))})
		w.wantDiags(w.closeInstances("tunnel"))
		w.wantTime(second)
		w.takeLines()
		diags := w.close()
		w.wantTime(31 * second)
		if !diags.HasErrors() || !slices.ContainsFunc(w.takeLines(), func(call string) bool { return strings.HasSuffix(call, "close tunnel") }) {
			t.Errorf("the tunnel was skipped, or there is no error in %v", diags)
		}
	})
}

func TestLimits(t *testing.T) {
	want := ephemeral.Limits{RenewTimeout: minute, CloseTimeout: 10 * second, ShutdownTimeout: 30 * second, CloseConcurrency: 256}
	if got := new(ephemeral.Resources).Limits(); got != want {
		t.Errorf("got %+v", got)
	}
	want.RenewTimeout, want.RenewRetries, want.CloseRetries = -1, -1, 3
	if got := ephemeral.NewResources(ephemeral.WithRenewTimeout(0), ephemeral.WithRetries(0), ephemeral.WithCloseRetries(3)).Limits(); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestDefaultRetriesIgnoreTheOrderOfRegistration(t *testing.T) {
	run := func(names ...string) (calls []string) {
		withNoOption(t, func(w *world) {
			for _, name := range names {
				w.replaceable(name, spec{expiry: minute, renewIn: 10 * second, renew: replies(failure("no"))}, failsFirst(1000))
			}
			w.at(2 * minute)
			calls = slices.Sorted(slices.Values(w.takeLines()))
			_ = w.close()
		})
		return calls
	}
	calls := run("a[0]", "a[1]")
	if reversed := run("a[1]", "a[0]"); !slices.Equal(calls, reversed) {
		t.Errorf("calls:\n%q\nand in the other order:\n%q", calls, reversed)
	}
	for _, call := range []string{"renew a[%d]0", "reopen a[%d]"} {
		only := func(key int) (times []string) {
			for _, line := range calls {
				if at, ok := strings.CutSuffix(line, fmt.Sprintf(call, key)); ok {
					times = append(times, at)
				}
			}
			return times
		}
		if slices.Equal(only(0), only(1)) {
			t.Errorf("both instances retry at %q", only(0))
		}
	}
}
