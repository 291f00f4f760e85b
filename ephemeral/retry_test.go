package ephemeral_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// failsToClose fails the first n calls.
func failsToClose(n int32) closeFunc {
	var calls atomic.Int32
	return func(context.Context) hcl.Diagnostics {
		if calls.Add(1) <= n {
			return failure("503")
		}
		return nil
	}
}

func failsOnceWith(diags hcl.Diagnostics) closeFunc {
	var called atomic.Bool
	return func(context.Context) hcl.Diagnostics {
		if called.Swap(true) {
			return nil
		}
		return diags
	}
}

func TestC4Retries(t *testing.T) {
	var events []string
	inWorld(t, func(w *world) {
		w.open("a", spec{})
		w.open("b", spec{private: "p", dependsOn: []string{"a"}, close: failsToClose(2)})
		diags := w.close()
		w.wantDiags(diags, "warning provider b x2: 503")
		if want := "ephemeral.t.b: This happened 2 times. The lease was closed afterwards."; diags[0].Detail != want {
			t.Errorf("got %q", diags[0].Detail)
		}
		w.wantCalls("0s close b p", "250ms close b p", "750ms close b p", "750ms close a")
	}, ephemeral.WithCloseRetries(2), ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
		if e.Addr == addr("b") {
			events = append(events, fmt.Sprint(e.Kind, " ", len(e.Diagnostics)))
		}
	}))
	if want := []string{"registered 0", "closing 0", "close retrying 1", "close retrying 1", "closed 0"}; !slices.Equal(events, want) {
		t.Errorf("events %q, want %q", events, want)
	}
}

func TestC4WhatIsNotMadeGood(t *testing.T) {
	for _, tc := range []struct {
		close closeFunc
		want  string
		calls int
	}{
		{failsToClose(3), "error provider a x3: 503", 3},
		{takes(0, warning("odd")), "warning provider a: odd", 1},
		{func(context.Context) hcl.Diagnostics { panic("no") }, "error panic a: Close crashed", 1},
	} {
		inWorld(t, func(w *world) {
			w.open("a", spec{close: tc.close})
			w.wantDiags(w.close(), tc.want)
			if calls := w.takeLines(); len(calls) != tc.calls {
				t.Errorf("%s: %q", tc.want, calls)
			}
		}, ephemeral.WithCloseRetries(2))
	}
}

func TestC4RefusedRegistration(t *testing.T) {
	inWorld(t, func(w *world) {
		w.wantDiags(w.close())
		w.wantDiags(w.try("a", spec{close: failsToClose(1)}), "error misuse a: Cannot register ephemeral resource instance", "warning provider a: 503")
	}, ephemeral.WithCloseRetries(1))
}

// A server is an Impl whose back end refuses calls beyond a number at once.
type server struct {
	ephemeral.ResourceInstance
	name         string
	capacity     int32
	busy, closed atomic.Int32
	lastClose    atomic.Int64
}

func (s *server) Backend() string { return s.name }

func (s *server) Close(context.Context, []byte) hcl.Diagnostics {
	defer s.busy.Add(-1)
	if s.busy.Add(1) > s.capacity {
		return failure("429")
	}
	time.Sleep(100 * time.Millisecond)
	s.closed.Add(1)
	s.lastClose.Store(time.Now().UnixNano())
	return nil
}

func TestC9BackEndsNarrowApart(t *testing.T) {
	inWorld(t, func(w *world) {
		throttled, healthy := &server{name: "throttled", capacity: 3}, &server{name: "healthy", capacity: 1000}
		for i := range 50 {
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr(fmt.Sprintf("a[%d]", i)), registration{Impl: throttled}))
			w.wantDiags(w.RegisterInstance(w.t.Context(), addr(fmt.Sprintf("b[%d]", i)), registration{Impl: healthy}))
		}
		diags := w.close()
		took := time.Unix(0, healthy.lastClose.Load()).Sub(w.start)
		if diags.HasErrors() || throttled.closed.Load() != 50 || healthy.closed.Load() != 50 || took != 100*time.Millisecond {
			t.Errorf("closed %d, and %d in %v: %v", throttled.closed.Load(), healthy.closed.Load(), took, diags)
		}
	}, ephemeral.WithCloseRetries(1))
}

func TestN3RenewalOutlastsAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		downUntil := func(end time.Duration) renewFunc {
			return func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
				if time.Since(w.start) < end {
					return nil, failure("503")
				}
				return nil, nil
			}
		}
		w.open("expiring", spec{renewIn: minute, expiry: time.Hour, renew: downUntil(59 * minute)})
		w.open("expired", spec{renewIn: minute, expiry: time.Hour, renew: downUntil(2 * time.Hour)})
		w.open("recovers", spec{renewIn: minute, renew: downUntil(6 * minute)})
		w.open("stays_down", spec{renewIn: minute, renew: downUntil(6*minute + 1)})
		w.at(6*minute - 1)
		w.wantState("stays_down", isLive)
		w.at(6*minute + 100*time.Millisecond)
		w.wantState("stays_down", isLost)
		w.at(time.Hour - 1)
		w.wantState("expired", isLive)
		w.at(time.Hour)
		w.wantState("expired", isLost)
		w.wantState("expiring", isLive)
		w.wantState("recovers", isLive)
		if calls := len(w.takeLines()); calls > 600 {
			t.Errorf("%d calls: the backoff does not grow", calls)
		}
		for _, d := range w.close() {
			if lost := strings.Contains(d.Detail, "expired") || strings.Contains(d.Detail, "stays_down"); lost != (d.Severity == hcl.DiagError) {
				t.Errorf("severity %d for %v", d.Severity, d)
			}
		}
	}, ephemeral.WithJitterSource(seed(1)))
}

func TestN8TimesInThePast(t *testing.T) {
	inWorld(t, func(w *world) {
		past := every(-time.Hour)
		w.open("a", spec{renewIn: -1, renew: inTurn(past, past, past, past, past, past, every(second), past, past, past, replies(nil))})
		w.at(minute)
		var want []string
		for _, at := range strings.Fields("0s 100ms 300ms 700ms 1.5s 2.5s 3.5s 4.5s 4.6s 4.8s 5.2s") {
			want = append(want, at+" renew a")
		}
		w.wantCalls(want...)
		w.wantDiags(w.close(), "warning provider a: Renewal time in the past")
	}, ephemeral.WithRetryBackoff(second, second))
}
