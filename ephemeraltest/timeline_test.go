package ephemeraltest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	et "github.com/tflease/tflease/ephemeraltest"
)

func TestTimeline(t *testing.T) {
	const s = time.Second
	const want = `
       0s  ephemeral.t.a  opened as "private-0", due at 10s, expires at 1m0s
       0s  ephemeral.t.b  opened as "private-0", due at 10s
       0s  ephemeral.t.c  opened as "private-0", due at 20s
      10s  ephemeral.t.a  renew with "private-0"
      10s  ephemeral.t.b  renew with "private-0"
      10s  ephemeral.t.b  renew failed, error "The lease has expired"
      10s  ephemeral.t.b  lost
      12s  ephemeral.t.a  renewed as "private-1", due at 15s, expires at 1m12s, warning "Slow"
      15s  ephemeral.t.a  renew with "private-1"
      15s  ephemeral.t.a  renewed, expires at 1m15s
      20s  ephemeral.t.c  renew with "private-0"
      20s  ephemeral.t.c  renew called Goexit
      20s  ephemeral.t.c  lost
      20s  ephemeral.t.a  close with "private-1"
      20s  ephemeral.t.a  close panicked
      20s  ephemeral.t.b  close with "private-0"
      20s  ephemeral.t.b  close failed, error "Denied"
      20s  ephemeral.t.c  close with "private-0"
      30s  ephemeral.t.c  close failed, error "The call was interrupted"
`
	onEveryClock(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk), ephemeral.WithObserver(rec.Observe),
			ephemeral.WithRetries(0), ephemeral.WithCloseRetries(0)) // to leave out the jitter
		var diags hcl.Diagnostics
		for name, script := range map[string]et.Script{
			"a": {RenewAfter: 10 * s, TTL: 60 * s, Close: et.Step{Outcome: et.Panic}, Renew: []et.Step{
				{Delay: 2 * s, Rotate: true, Warning: "Slow", RenewAfter: 3 * s}, {Final: true},
			}},
			"b": {RenewAfter: 10 * s, TTL: 10*s - 1, HideTTL: true, Close: et.Step{Outcome: et.Fail, Message: "Denied"}},
			"c": {RenewAfter: 20 * s, Renew: []et.Step{{Outcome: et.Goexit}}, Close: et.Step{Outcome: et.Hang}},
		} {
			addr := address(name)
			diags = append(diags, tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration())...)
		}
		et.Advance(clk, 20*s)
		diags = append(diags, rec.Shutdown(t.Context(), tracker.Close)...)

		if diff := cmp.Diff(want[1:], rec.Timeline()); diff != "" {
			t.Error(diff)
		}
		if err := rec.Check(diags); err != nil {
			t.Error(err)
		}
	})
}

// The tracker gives up on a call by cancelling it, and goes on at once.
func TestTimelineHasTheEndOfACancelledCall(t *testing.T) {
	onEveryClock(t, func(t *testing.T, clk clock.Clock) {
		for range 20 {
			rec := et.NewRecorder(clk)
			in := rec.Open(address("a"), et.Script{Close: et.Step{Outcome: et.Hang}})
			ctx, cancel := context.WithCancel(t.Context())
			go func() { _ = in.Close(ctx, nil) }()
			et.Advance(clk, 0)
			cancel()
			if timeline := rec.Timeline(); !strings.Contains(timeline, "The call was interrupted") {
				t.Fatalf("got\n%s", timeline)
			}
		}
	})
}

func TestTimelineOrdersOneMoment(t *testing.T) {
	const want = `
       0s  ephemeral.t.c  opened as "private-0"
       0s  ephemeral.t.a  opened as "private-0"
       0s  ephemeral.t.b  opened as "private-0"
       0s  ephemeral.t.b  close with "private-0"
       0s  ephemeral.t.b  closed
       0s  ephemeral.t.a  close with "private-0"
       0s  ephemeral.t.a  closed
       0s  ephemeral.t.c  close with "private-0"
       0s  ephemeral.t.c  closed
       0s  ephemeral.t.a  opened as "private-0"
`
	synctest.Test(t, func(t *testing.T) {
		rec, tracker := et.NewRecorder(nil), ephemeral.NewResources()
		var dependsOn []addrs.ConfigResource
		for _, addr := range []addrs.AbsResourceInstance{address("c"), address("a"), address("b")} {
			reg := rec.Open(addr, et.Script{}).Registration()
			reg.DependsOn, dependsOn = dependsOn, []addrs.ConfigResource{addr.ConfigResource()}
			noDiags(t, tracker.RegisterInstance(t.Context(), addr, reg))
		}
		noDiags(t, tracker.Close(t.Context()))
		rec.Open(address("a"), et.Script{})
		if diff := cmp.Diff(want[1:], rec.Timeline()); diff != "" {
			t.Error(diff)
		}
	})
}

// Renew, Reopen and Close are all retried, and the Closes contend for a back end.
func TestEqualRunsGiveEqualTimelines(t *testing.T) {
	for _, queues := range []bool{false, true} {
		failTwice := []et.Step{{Outcome: et.Fail}, {Outcome: et.Fail}, {}}
		script := et.Script{
			RenewAfter: 20 * time.Second, TTL: 30 * time.Second, MaxTTL: time.Minute,
			Renew: failTwice, Reopen: failTwice, FirstCloses: failTwice[1:],
			Backend: et.Backend{Name: "busy", Capacity: 12, Latency: 100 * time.Millisecond, Queues: queues},
		}
		var timelines [10]string
		for i := range timelines {
			synctest.Test(t, func(t *testing.T) {
				rec := et.NewRecorder(nil)
				tracker := ephemeral.NewResources(ephemeral.WithObserver(rec.Observe))
				for n := range 30 {
					addr := address(fmt.Sprint("a", n))
					noDiags(t, tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration()))
				}
				et.Advance(nil, 55*time.Second)
				if err := rec.Check(rec.Shutdown(t.Context(), tracker.Close)); err != nil {
					t.Error(err)
				}
				timelines[i] = rec.Timeline()
			})
			if diff := cmp.Diff(timelines[0], timelines[i]); diff != "" {
				t.Fatalf("with Queues %v, run %d differs:\n%s", queues, i, diff)
			}
		}
		if !strings.Contains(timelines[0], "will be retried") || !strings.Contains(timelines[0], "reopened") || strings.Contains(timelines[0], "Too many") == queues {
			t.Errorf("the run lacks a retry:\n%s", timelines[0])
		}
	}
}

func TestDifferentClocks(t *testing.T) {
	for name, clocks := range map[string][2]clock.Clock{
		"the recorder has a mock": {clock.NewMock(), nil},
		"the tracker has a mock":  {nil, clock.NewMock()},
		"each has its own":        {clock.NewMock(), clock.NewMock()},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec, tracker := et.NewRecorder(clocks[0]), ephemeral.NewResources(ephemeral.WithClock(clocks[1]))
			reg := rec.Open(address("a"), et.Script{RenewAfter: time.Minute}).Registration()
			noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), reg))
			et.Advance(clocks[0], 2*time.Minute)
			err := rec.Check(tracker.Close(t.Context()))
			if err == nil || !strings.Contains(err.Error(), "on different clocks") || !strings.HasPrefix(rec.Timeline(), err.Error()+"\n") {
				t.Errorf("%s: got %v, and the timeline\n%s", name, err, rec.Timeline())
			}
		})
	}
}

func TestObserverNoticesDifferentClocksBeforeAnyCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := et.NewRecorder(nil)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clock.NewMock()), ephemeral.WithObserver(rec.Observe))
		noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), rec.Open(address("a"), et.Script{}).Registration()))
		et.Advance(nil, 0)
		if timeline := rec.Timeline(); !strings.Contains(timeline, "on different clocks") {
			t.Errorf("got\n%s", timeline)
		}
		noDiags(t, tracker.Close(t.Context()))
	})
}
