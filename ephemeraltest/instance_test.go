package ephemeraltest_test

import (
	"context"
	"slices"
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
	"github.com/tflease/tflease/renewal"
)

func address(name string) addrs.AbsResourceInstance {
	return addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "t", Name: name}.Instance(addrs.NoKey).Absolute(addrs.RootModuleInstance)
}

func noDiags(t *testing.T, diags hcl.Diagnostics) {
	t.Helper()
	if len(diags) > 0 {
		t.Error(diags)
	}
}

// onBothClocks runs test in a bubble on the system's clock, and in one on a Mock.
func onBothClocks(t *testing.T, test func(*testing.T, clock.Clock)) {
	t.Run("system", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, nil) }) })
	t.Run("mock", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, clock.NewMock()) }) })
}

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
      20s  ephemeral.t.a  close with "private-1"
      20s  ephemeral.t.a  close panicked
      20s  ephemeral.t.b  close with "private-0"
      20s  ephemeral.t.b  close failed, error "Denied"
      20s  ephemeral.t.c  renew with "private-0"
      20s  ephemeral.t.c  renew called Goexit
      20s  ephemeral.t.c  lost
      20s  ephemeral.t.c  close with "private-0"
      30s  ephemeral.t.c  close failed, error "The call was interrupted"
`
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk), ephemeral.WithObserver(rec.Observe))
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
		go func() { diags = append(diags, tracker.Close(t.Context())...) }()
		et.Advance(clk, 10*s)

		if diff := cmp.Diff(want[1:], rec.Timeline()); diff != "" {
			t.Error(diff)
		}
		if err := rec.Check(diags); err != nil {
			t.Error(err)
		}
	})
}

func TestAdvanceIsExact(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))
		defer func() { noDiags(t, tracker.Close(t.Context())) }()
		// Each timer is set by the work of the one before.
		script := et.Script{RenewAfter: 59 * time.Second, Renew: []et.Step{{Delay: time.Second}}}
		for _, addr := range []addrs.AbsResourceInstance{address("a"), address("b")} {
			noDiags(t, tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration()))
		}
		for _, step := range []struct {
			by   time.Duration
			want int
		}{{time.Hour - 1, 2 * 59}, {0, 2 * 59}, {-time.Hour, 2 * 59}, {1, 2 * 60}} {
			et.Advance(clk, step.by)
			if got := strings.Count(rec.Timeline(), "renewed"); got != step.want {
				t.Errorf("after Advance(%v): %d renewals, want %d", step.by, got, step.want)
			}
		}
	})
}

func TestReleaseEndsWhatIgnoresItsContext(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		script := et.Script{
			Renew: []et.Step{{Outcome: et.Hang, IgnoreContext: true}},
			Close: et.Step{Delay: 2 * time.Hour, IgnoreContext: true},
		}
		in := rec.Open(address("a"), script)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		results := make(chan hcl.Diagnostics, 3)
		go func() { _, diags := in.Renew(ctx, renewal.Request{}); results <- diags }()
		go func() { results <- in.Close(ctx, nil) }()
		if et.Advance(clk, time.Hour); len(results) > 0 {
			t.Fatal("a call returned before Release")
		}
		rec.Release()
		rec.Release()
		results <- rec.Open(address("b"), script).Close(ctx, nil)
		for range 3 {
			if diags := <-results; !diags.HasErrors() {
				t.Error("a released call succeeded")
			}
		}
	})
}

func TestUnknownOutcome(t *testing.T) {
	diags := et.NewInstance(nil, et.Script{Close: et.Step{Outcome: "explode"}}).Close(t.Context(), nil)
	if !diags.HasErrors() || !strings.Contains(diags.Error(), `"explode"`) {
		t.Errorf("got %v, want an error that names the outcome", diags)
	}
}

// Three calls come at once and give up after 1.5 s. A fourth comes then.
func TestBackend(t *testing.T) {
	for _, tc := range []struct {
		backend et.Backend
		want    []string
	}{
		{et.Backend{Latency: time.Second}, []string{"1s", "1s", "1s", "2.5s"}},
		{et.Backend{Latency: time.Second, Capacity: 2}, []string{"1s", "1s", "0s Too many calls at once", "2.5s"}},
		{et.Backend{Latency: time.Second, Capacity: 1, Queues: true}, []string{
			"1s", "1.5s The call was interrupted", "1.5s The call was interrupted", "4s",
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			rec, start, got := et.NewRecorder(nil), time.Now(), make([]string, 4)
			closeOne := func(ctx context.Context, i int) {
				diags := rec.Open(address("a"), et.Script{Backend: tc.backend}).Close(ctx, nil)
				got[i] = time.Since(start).String()
				for _, d := range diags {
					got[i] += " " + d.Summary
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
			defer cancel()
			for i := range 3 {
				go closeOne(ctx, i)
				synctest.Wait()
			}
			<-ctx.Done()
			closeOne(t.Context(), 3)
			synctest.Wait()
			if !slices.Equal(got, tc.want) {
				t.Errorf("%+v: got %q, want %q", tc.backend, got, tc.want)
			}
		})
	}
}

func TestSuccessors(t *testing.T) {
	const want = `       0s  ephemeral.t.a  opened as "private-0", due at 40s, expires at 1m0s
      40s  ephemeral.t.a  renew with "private-0"
      40s  ephemeral.t.a  renewed, due at 1m20s, expires at 1m15s
      55s  ephemeral.t.a  reopen
      56s  ephemeral.t.a  reopened
      56s  ephemeral.t.a (generation 1)  opened as "private-0/1"
     1m0s  ephemeral.t.a  close with "private-0"
     1m0s  ephemeral.t.a  closed
     2m0s  ephemeral.t.a (generation 1)  close with "private-0/1"
     2m0s  ephemeral.t.a (generation 1)  closed
`
	synctest.Test(t, func(t *testing.T) {
		rec, tracker := et.NewRecorder(nil), ephemeral.NewResources(ephemeral.WithDrainTimeout(4*time.Second))
		first := rec.Open(address("a"), et.Script{
			RenewAfter: 40 * time.Second, TTL: time.Minute, MaxTTL: 75 * time.Second,
			Reopen: []et.Step{{Delay: time.Second, Final: true}},
		}).Registration()
		noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), first))
		et.Advance(nil, 2*time.Minute)
		if value, live := tracker.InstanceValue(address("a")); !live || value.RawEquals(first.Value) {
			t.Errorf("the successor reads as %#v, %v", value, live)
		}
		noDiags(t, tracker.Close(t.Context()))
		if got := rec.Timeline(); got != want || rec.Check(nil) != nil {
			t.Errorf("got %v after\n%s", rec.Check(nil), got)
		}
	})
}
