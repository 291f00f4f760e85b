package ephemeral_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func TestC1RacingClosesCloseOnceAndAllWait(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("a[0]", spec{renewIn: time.Second, renew: every(time.Second), close: takes(5*time.Second, failure("no"))})
		w.open("a[1]", spec{})
		var (
			racers sync.WaitGroup
			diags  [8]hcl.Diagnostics
		)
		for i := range diags {
			racers.Go(func() {
				if i%2 == 0 {
					diags[i] = w.close()
				} else {
					diags[i] = w.CloseInstances(w.t.Context(), block("a"))
				}
				w.wantTime(5 * time.Second)
			})
		}
		racers.Wait()
		var all hcl.Diagnostics
		for _, d := range diags {
			all = append(all, d...)
		}
		w.wantDiags(all, "error provider a[0]: no")
		w.at(time.Hour)
		w.wantCalls("0s close a[0]", "0s close a[1]")
	})
}

func TestC2C10Grace(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("quick", spec{renewIn: -1, private: "old", renew: rotates(time.Second-1, "new")})
		w.open("hung", spec{renewIn: -1, private: "old", renew: w.hangRenew})
		w.open("polite", spec{renewIn: -1, renew: func(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			defer w.log("cancelled", "polite", nil)
			return untilCancelled(ctx, req)
		}})
		w.takeLines()
		w.wantDiags(w.close(), stillRenewing("hung"), stillRenewing("polite"))
		w.wantCalls("999.999999ms close quick new", "1s close hung old", "1s cancelled polite", "1s close polite")
	})
}

// A hungRenewer notes that Renew was called, and returns from it only once cancelled.
type hungRenewer struct{ called atomic.Bool }

func (h *hungRenewer) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	h.called.Store(true)
	return untilCancelled(ctx, req)
}

func (*hungRenewer) Close(context.Context, []byte) hcl.Diagnostics { return nil }

func TestC10WarnsOnlyOfARenewThatWasCalled(t *testing.T) {
	// Copying this much gives the close time to come between the event and the call.
	private := make([]byte, 8<<20)
	for range 20 {
		var renewing chan struct{} // made in the bubble, so that waiting for it lets time pass
		inWorld(t, func(w *world) {
			renewing = make(chan struct{})
			impl := new(hungRenewer)
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr("a"), registration{Impl: impl, RenewAt: w.start.Add(second), Private: private}))
			<-renewing
			diags := w.close()
			w.at(minute)
			if impl.called.Load() {
				w.wantDiags(diags, stillRenewing("a"))
			} else {
				w.wantDiags(diags)
			}
		}, ephemeral.WithRenewGrace(0), ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
			if e.Kind == ephemeral.EventRenewing {
				close(renewing)
			}
		}))
	}
}

func TestC3CallersContext(t *testing.T) {
	type key struct{}
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithTimeout(context.WithValue(w.t.Context(), key{}, "kept"), 0)
		defer cancel()
		check := func(ctx context.Context) hcl.Diagnostics {
			time.Sleep(time.Second)
			_, hasDeadline := ctx.Deadline()
			return warning(fmt.Sprint(ctx.Value(key{}), ctx.Err(), hasDeadline))
		}
		w.open("a", spec{close: check})
		w.open("b", spec{close: check})
		w.wantDiags(w.CloseInstances(ctx, block("a")), "warning provider a: kept<nil> false")
		w.wantDiags(w.Close(ctx), "warning provider b: kept<nil> false")
	})
}

func TestC4OneBadCallStopsNoOther(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		var cause error
		w.open("a[0]", spec{close: w.hangClose})
		w.open("a[1]", spec{close: func(ctx context.Context) hcl.Diagnostics {
			<-ctx.Done()
			cause = context.Cause(ctx)
			return failure("too late")
		}})
		w.open("a[2]", spec{close: func(context.Context) hcl.Diagnostics { panic("boom") }})
		w.open("a[3]", spec{close: func(context.Context) hcl.Diagnostics { runtime.Goexit(); return nil }})
		w.open("a[4]", spec{close: takes(time.Second, failure("no"))})
		w.open("a[5]", spec{close: takes(2*time.Second, nil)})
		w.open("a[6]", spec{})
		w.wantDiags(w.close(), "error timeout a[0]: Close timed out", "error timeout a[1]: Close timed out",
			"error panic a[2]: Close crashed", "error panic a[3]: Close crashed", "error provider a[4]: no")
		w.wantCalls("0s close a[0]", "0s close a[1]", "10s close a[2]", "10s close a[3]", "10s close a[4]", "10s close a[5]", "11s close a[6]")
		if !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("the cause is %v", cause)
		}
	}, ephemeral.WithCloseConcurrency(2))
}

func TestC5DependentsCloseFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		second := takes(time.Second, nil)
		w.open("tunnel", spec{renewIn: 1500 * time.Millisecond})
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("between"), registration{DependsOn: []addrs.ConfigResource{block("tunnel")}}))
		w.open("login[0]", spec{dependsOn: []string{"between", "unknown"}, close: second})
		w.open("login[1]", spec{dependsOn: []string{"between"}, close: takes(2*time.Second, nil)})
		w.open("x", spec{dependsOn: []string{"y", "x"}, close: second})
		w.open("y", spec{dependsOn: []string{"x", "under"}, close: second})
		w.open("under", spec{})
		result := async(w.close)
		w.at(2*time.Second - 1)
		w.wantState("tunnel", isLive)
		w.wantDiags(result())
		w.wantCalls("0s close login[0]", "0s close login[1]", "1.5s renew tunnel", "2s close tunnel", "0s close x", "0s close y", "1s close under")
	})
}

func TestC5OrderIncludesAnotherCallersClose(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("tunnel", spec{})
		w.open("login", spec{dependsOn: []string{"tunnel"}, close: takes(time.Second, nil)})
		async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("login")) })
		w.wantDiags(w.close())
		w.wantCalls("0s close login", "1s close tunnel")
	})
}

// hung is an Impl that never returns.
type hung struct {
	never  <-chan struct{}
	closes atomic.Int32
}

func (h *hung) Renew(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	<-h.never
	return nil, nil
}

func (h *hung) Close(context.Context, []byte) hcl.Diagnostics {
	h.closes.Add(1)
	<-h.never
	return nil
}

func TestC6TenThousandHungInstances(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		impls, a := make([]hung, 10_000), addr("a")
		for i := range impls {
			impls[i].never, a.Resource.Key = w.never, addrs.IntKey(i)
			w.wantDiags(w.RegisterInstance(w.t.Context(), a, registration{Impl: &impls[i], RenewAt: time.Now()}))
		}
		w.at(0)
		diags := w.close()
		w.wantTime(30 * time.Second)
		if len(diags) != 2*len(impls) {
			t.Fatalf("%d diagnostics", len(diags))
		}
		for i := range impls {
			stale, d := diags[2*i], diags[2*i+1]
			if n := impls[i].closes.Load(); n != 1 || stale.Severity != hcl.DiagWarning || d.Severity != hcl.DiagError || !strings.HasPrefix(d.Detail, fmt.Sprintf("ephemeral.t.a[%d]:", i)) {
				t.Fatalf("instance %d had %d Close calls, and the diagnostic %v", i, n, d)
			}
		}
	})
}

func TestC6OrderAndLimitGiveWay(t *testing.T) {
	for _, tc := range []struct {
		whole, grace time.Duration
		want         []string
	}{
		{30 * time.Second, time.Second, []string{"1s close a", "12s close b", "20s close c", "20s close d"}},
		{4 * time.Second, time.Second, []string{"1s close a", "3s close b", "3s close c", "3s close d"}},
		{4 * time.Second, time.Hour, []string{"3s close a", "3s close b", "3s close c", "3s close d"}},
	} {
		inCappedWorld(t, func(w *world) {
			for name, dependsOn := range map[string]string{"a": "b", "b": "c", "c": "d", "d": "none"} {
				w.open(name, spec{dependsOn: []string{dependsOn}, renewIn: -1, renew: w.hangRenew, close: w.hangClose})
			}
			w.takeLines()
			var want []string
			for _, name := range []string{"a", "b", "c", "d"} {
				want = append(want, stillRenewing(name), "error timeout "+name+": Close timed out")
			}
			w.wantDiags(w.close(), want...)
			w.wantTime(tc.whole)
			w.wantCalls(tc.want...)
		}, ephemeral.WithShutdownTimeout(tc.whole), ephemeral.WithRenewGrace(tc.grace), ephemeral.WithCloseConcurrency(1))
	}
}

// timerClock remembers its timers.
type timerClock struct {
	clock.Clock
	mu     sync.Mutex
	timers []*clock.Timer
}

func (c *timerClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timers = append(c.timers, c.Clock.AfterFunc(d, f))
	return c.timers[len(c.timers)-1]
}

func TestC7NothingRemains(t *testing.T) {
	timers := &timerClock{Clock: clock.New()}
	inCappedWorld(t, func(w *world) {
		w.open("idle", spec{renewIn: time.Hour, expiry: 2 * time.Hour})
		w.open("retrying", spec{renewIn: -1, renew: replies(failure("no"))})
		w.open("calling", spec{renewIn: -1, renew: untilCancelled})
		w.at(0)
		w.wantDiags(w.close(), stillRenewing("calling"), "warning provider retrying: no")
		w.takeLines()
		for _, timer := range timers.timers {
			if timer.Stop() {
				t.Error("a timer is still set")
			}
		}
		stacks := make([]byte, 1<<20)
		stacks = stacks[:runtime.Stack(stacks, true)]
		for _, pkg := range []string{"renewal.", "closer.", "ephemeral.", "internal/core/alarm."} {
			if strings.Contains(string(stacks), "tflease/"+pkg) {
				t.Errorf("a goroutine remains:\n%s", stacks)
			}
		}
		if len(timers.timers) == 0 {
			t.Error("the clock made no timer")
		}
	}, ephemeral.WithClock(timers), ephemeral.WithRetries(1), ephemeral.WithObserver(func(context.Context, ephemeral.Event) {}))
}
