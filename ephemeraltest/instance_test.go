package ephemeraltest_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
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

// onEveryClock runs test in a bubble on the system's clock, in one on a Mock, and outside on a Mock.
func onEveryClock(t *testing.T, test func(*testing.T, clock.Clock)) {
	t.Run("bubble", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, nil) }) })
	t.Run("mock in a bubble", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, clock.NewMock()) }) })
	t.Run("mock", func(t *testing.T) { test(t, clock.NewMock()) })
}

func TestReleaseEndsWhatIgnoresItsContext(t *testing.T) {
	onEveryClock(t, func(t *testing.T, clk clock.Clock) {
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
		et.Advance(clk, time.Hour)
		if len(results) > 0 {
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

func TestDelayWinsATieWithItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 50 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			noDiags(t, et.NewInstance(nil, et.Script{Close: et.Step{Delay: time.Second}}).Close(ctx, nil))
			cancel()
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
   53.08s  ephemeral.t.a  reopen
   54.08s  ephemeral.t.a  reopened
   54.08s  ephemeral.t.a (generation 1)  opened as "private-0/1"
   58.08s  ephemeral.t.a  close with "private-0"
   58.08s  ephemeral.t.a  closed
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

func TestFinalFailure(t *testing.T) {
	for _, final := range []bool{false, true} {
		step := et.Step{Outcome: et.Fail, Final: final}
		in := et.NewInstance(nil, et.Script{Renew: []et.Step{step}, Reopen: []et.Step{step}, Close: step})
		_, renewed := in.Renew(t.Context(), renewal.Request{})
		_, reopened := in.Registration().Reopen(t.Context())
		for _, diags := range []hcl.Diagnostics{renewed, reopened, in.Close(t.Context(), nil)} {
			extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](diags[0])
			if got := extra != nil && extra.Final; got != final || !diags.HasErrors() {
				t.Errorf("%v is final: %v, want %v", diags, got, final)
			}
		}
	}
}

func TestBackendThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec, start := et.NewRecorder(nil), time.Now()
		time.Sleep(time.Second) // the outage counts from the recorder's start, not the lease's
		steps := []et.Step{{Warning: "first"}, {Warning: "second"}, {Warning: "third"}}
		in := rec.Open(address("a"), et.Script{
			Renew: steps, Reopen: steps, FirstCloses: steps,
			Backend: et.Backend{DownAfter: 2 * time.Second, DownFor: 8 * time.Second},
		})
		for _, tc := range []struct {
			at   time.Duration
			want string
		}{
			{2*time.Second - 1, "first"},
			{2 * time.Second, "The back end is down"},
			{10*time.Second - 1, "The back end is down"},
			{10 * time.Second, "second"},
		} {
			time.Sleep(time.Until(start.Add(tc.at)))
			_, renewed := in.Renew(t.Context(), renewal.Request{})
			_, reopened := in.Registration().Reopen(t.Context())
			for _, diags := range []hcl.Diagnostics{renewed, reopened, in.Close(t.Context(), nil)} {
				if len(diags) != 1 || diags[0].Summary != tc.want {
					t.Errorf("at %v: got %v, want %q", tc.at, diags, tc.want)
				}
			}
		}
	})
}
