package ephemeral_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func TestN1ActorsAreIndependent(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("hung", spec{renewIn: time.Second, renew: w.hangRenew})
		w.open("failing", spec{renewIn: time.Second, renew: replies(failure("no"))})
		w.open("fine", spec{renewIn: time.Second, renew: every(time.Second)})
		w.at(2 * time.Second)
		w.wantCalls("1s renew hung", "1s renew failing", "1s renew fine", "2s renew fine")
		w.wantState("fine", isLive)
		w.wantDiags(w.close(), "error provider failing: no", stillRenewing("hung"))
	})
}

func heapInUse() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestN1IdleInstancesAreCheap(t *testing.T) {
	const n = 5000
	inWorld(t, func(w *world) {
		a, reg := addr("a"), registration{Impl: &stub{w: w}, RenewAt: time.Now().Add(time.Hour)}
		goroutines, heap := runtime.NumGoroutine(), heapInUse()
		for i := range n {
			a.Resource.Key = addrs.IntKey(i)
			w.wantDiags(w.RegisterInstance(w.t.Context(), a, reg))
		}
		w.at(time.Minute)
		// A few may come and go in the runtime.
		if more := runtime.NumGoroutine() - goroutines; more > 10 {
			t.Errorf("%d more goroutines", more)
		}
		if each := (heapInUse() - heap) / n; each > 600 {
			t.Errorf("%d bytes an instance", each)
		}
		w.wantDiags(w.close())
	})
}

func TestN2RenewsOnTimeWithTheLatestRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		second := renewal.Request{RenewAt: w.start.Add(3 * time.Minute), ExpiresAt: w.start.Add(4 * time.Minute), Private: []byte("p1")}
		w.open("a", spec{renewIn: time.Minute, expiry: 2 * time.Minute, private: "p0", renew: inTurn(
			func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
				req.Private[0] = 'X'
				return &second, nil
			},
			func(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
				if !req.RenewAt.Equal(second.RenewAt) || !req.ExpiresAt.Equal(second.ExpiresAt) {
					t.Errorf("got %v", req)
				}
				req.Private[0] = 'X'
				return &renewal.Request{RenewAt: w.start.Add(5 * time.Minute)}, nil
			},
			rotates(0, "final"),
		)})
		w.at(time.Minute - 1)
		w.wantCalls()
		w.at(time.Hour)
		w.wantState("a", isLive)
		w.wantDiags(w.close())
		w.wantCalls("1m0s renew a p0", "3m0s renew a p1", "5m0s renew a p1", "1h0m0s close a final")
	})
}

func TestN2PastTimesRenewAtOnceButNotInALoop(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -time.Hour, renew: every(-time.Hour)})
		w.open("once", spec{renewIn: -time.Hour, expiry: time.Millisecond, private: "p"})
		w.at(250 * time.Millisecond)
		w.wantCalls("0s renew a", "100ms renew a", "0s renew once p")
		w.wantState("once", isLive)
		w.wantDiags(w.close())
		w.wantCalls("250ms close a", "250ms close once p")
	})
}

func TestN2LateSuccessKeepsItsPrivateData(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -1, private: "old", renew: rotates(2*time.Minute, "new")})
		w.at(3 * time.Minute)
		w.wantState("a", isLost)
		w.wantDiags(w.close(), "error timeout a: Renewal timed out")
		w.wantCalls("0s renew a old", "3m0s close a new")
	})
}

func TestN3FailureLosesTheInstance(t *testing.T) {
	for want, renew := range map[string]renewFunc{
		"error provider a: no": func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			return &renewal.Request{RenewAt: time.Now(), Private: []byte("ignored")}, failure("no")
		},
		"error timeout a: Renewal timed out": untilCancelled,
		"error panic a: Renewal crashed":     func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) { panic("boom") },
		"error panic a: Renewal crashed ": func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			runtime.Goexit()
			return nil, nil
		},
	} {
		inCappedWorld(t, func(w *world) {
			w.open("a", spec{renewIn: time.Second, private: "p", body: sampleBody(t), renew: renew})
			w.at(time.Minute + time.Second)
			w.wantState("a", isLost)
			diags := w.CloseInstances(w.t.Context(), block("a"))
			w.wantDiags(diags, strings.TrimSpace(want))
			if at := diags[0].Subject; at == nil || at.Filename != "main.tf" || at.Start.Line != 2 {
				t.Errorf("%s points at %v, not at the block", want, at)
			}
			w.wantDiags(w.close())
			w.wantCalls("1s renew a p", "1m1s close a p")
		})
	}
}

func TestN3Timeout(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		var cause error
		w.open("a", spec{renewIn: -1, renew: func(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			<-ctx.Done()
			cause = context.Cause(ctx)
			return nil, failure("the real reason")
		}})
		w.at(time.Minute - 1)
		w.wantState("a", isLive)
		w.at(time.Minute)
		w.wantState("a", isLost)
		if !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("the cause is %v", cause)
		}
		w.wantDiags(w.close(), "error timeout a: Renewal timed out", "error provider a: the real reason")
	})
	inCappedWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -1, renew: untilCancelled})
		w.at(24 * time.Hour)
		w.wantState("a", isLive)
		w.wantDiags(w.close(), stillRenewing("a"))
	}, ephemeral.WithRenewTimeout(0))
}

func TestN3Expiry(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.open("idle", spec{expiry: time.Second})
		w.open("slow", spec{renewIn: -1, expiry: time.Second, renew: rotates(2*time.Second, "new")})
		w.at(time.Second - 1)
		w.wantState("idle", isLive)
		w.at(time.Second)
		w.wantState("idle", isLost)
		w.at(time.Minute)
		w.wantState("slow", isLost)
		w.wantDiags(w.close(), "error expired idle: Lease expired", "error timeout slow: Renewal timed out", "error expired slow: Lease expired")
		w.wantCalls("0s renew slow", "1m0s close idle", "1m0s close slow new")
	})
}

// retryTimes returns the times of the calls to an instance that always fails.
func retryTimes(t *testing.T, seed uint64, expiry time.Duration) (times []time.Duration) {
	inWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -1, expiry: expiry, renew: func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			times = append(times, time.Since(w.start))
			return nil, failure("no")
		}})
		w.at(time.Hour)
		w.wantState("a", isLost)
		if diags := w.close(); diags[0].Severity != hcl.DiagError || diags[0].Extra.(*ephemeral.DiagnosticExtra).Count != len(times) {
			t.Errorf("got %v after %d calls", diags, len(times))
		}
	}, ephemeral.WithRetries(8), ephemeral.WithJitterSource(rand.NewPCG(seed, 0)))
	return times
}

func TestN4RetriesBackOff(t *testing.T) {
	times := retryTimes(t, 1, 0)
	if len(times) != 9 {
		t.Fatalf("calls at %v, want 9", times)
	}
	for i, most := range []time.Duration{1, 2, 4, 8, 16, 30, 30, 30} {
		if wait := times[i+1] - times[i]; wait < most*time.Second/2 || wait > most*time.Second {
			t.Errorf("wait %d is %v", i, wait)
		}
	}
	if !slices.Equal(times, retryTimes(t, 1, 0)) || slices.Equal(times, retryTimes(t, 2, 0)) {
		t.Error("the waits do not follow the seed")
	}
	if times := retryTimes(t, 1, time.Second); len(times) < 3 || len(times) == 9 || slices.Max(times) >= time.Second {
		t.Errorf("calls at %v, want several before the expiry and none after", times)
	}
}

func TestN4RetryOverlapsOnlyACallThatWasGivenUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("a", spec{renewIn: -1, renew: w.hangRenew})
		w.at(time.Hour)
		w.wantState("a", isLost)
		w.wantCalls("0s renew a", "1m1s renew a", "2m2s renew a")
		w.wantDiags(w.close(), "error timeout a x3: Renewal timed out", stillRenewing("a"))
	}, steadyRetries(ephemeral.WithRetries(2))...)
}

func TestN4FailuresMadeGoodAreWarnings(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		no := replies(failure("no"))
		w.open("good", spec{renewIn: -1, renew: inTurn(no, every(time.Second), no, every(time.Hour))})
		w.open("notyet", spec{renewIn: time.Minute, renew: no})
		w.at(time.Minute)
		w.wantState("good", isLive)
		w.wantState("notyet", isLive)
		w.wantDiags(w.close(), "warning provider good x2: no", "warning provider notyet: no")
	}, ephemeral.WithRetries(1))
}

func TestN5DiagnosticsAreFoldedAndCapped(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		calls := 0
		w.open("a", spec{renewIn: time.Second, renew: func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
			calls++
			if calls > 100 {
				return nil, failure("the end")
			}
			return &renewal.Request{RenewAt: time.Now().Add(time.Second)}, append(warning("same"), warning(fmt.Sprint(calls))...)
		}})
		w.at(time.Hour)
		want := []string{"warning provider a x100: same"}
		for i := range 15 {
			want = append(want, fmt.Sprint("warning provider a: ", i+1))
		}
		diags := w.CloseInstances(w.t.Context(), block("a"))
		w.wantDiags(diags, append(want, "warning provider a x85: Further renewal diagnostics", "error provider a: the end")...)
		if !strings.Contains(diags[0].Detail, "100 times") {
			t.Errorf("the count is not in %q", diags[0].Detail)
		}
		w.wantDiags(w.close())
	})
}

func TestN6Cancellation(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancelCause(w.t.Context())
		w.open("waiting", spec{ctx: ctx, renewIn: time.Minute})
		w.open("calling", spec{ctx: ctx, renewIn: -1, renew: untilCancelled})
		w.open("finished", spec{ctx: ctx, renewIn: -1})
		w.open("never", spec{ctx: ctx})
		w.open("other", spec{renewIn: time.Hour})
		w.at(time.Second)
		cancel(errors.New("interrupted"))
		w.wantState("waiting", isLost)
		w.open("after", spec{ctx: ctx, renewIn: -1})
		w.at(2 * time.Minute)
		for name, want := range map[string]string{"calling": isLost, "after": isLost, "finished": isLive, "never": isLive, "other": isLive} {
			w.wantState(name, want)
		}
		w.wantCalls("0s renew calling", "0s renew finished")
		diags := w.close()
		w.wantDiags(diags, "error cancelled after: Renewal cancelled", "error cancelled calling: Renewal cancelled", "error cancelled waiting: Renewal cancelled")
		if !strings.Contains(diags[0].Detail, "interrupted") {
			t.Errorf("the cause is not in %q", diags[0].Detail)
		}
	})
}

// sleepyClock's wall time jumps while its timers stand still.
type sleepyClock struct {
	clock.Clock
	slept atomic.Int64
}

func (c *sleepyClock) Now() time.Time { return c.Clock.Now().Add(time.Duration(c.slept.Load())) }

func TestN7WallClockJumps(t *testing.T) {
	sleepy := &sleepyClock{Clock: clock.New()}
	inCappedWorld(t, func(w *world) {
		w.open("a", spec{renewIn: 8 * time.Hour})
		w.open("b", spec{expiry: 8 * time.Hour})
		w.at(time.Second)
		sleepy.slept.Store(int64(9 * time.Hour))
		w.at(time.Second + time.Minute)
		if calls := w.takeLines(); len(calls) != 1 {
			t.Errorf("a minute after waking, the calls are %q", calls)
		}
		w.wantState("b", isLost)

		// Set back, the clock makes no renewal early and no timeout late.
		w.open("hung", spec{renewIn: -1, renew: w.hangRenew})
		w.open("c", spec{renewIn: 9*time.Hour + time.Minute})
		synctest.Wait()
		sleepy.slept.Store(int64(8 * time.Hour))
		w.at(2*time.Minute + time.Second)
		w.wantState("hung", isLost)
		w.at(2 * time.Hour)
		w.wantCalls("1m1s renew hung", "1h2m1s renew c")
		w.wantDiags(w.close(), "error expired b: Lease expired", "error timeout hung: Renewal timed out", stillRenewing("hung"))
	}, ephemeral.WithClock(sleepy))
}

func TestN5ACancelledCallLosesNothingOfItsOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancelCause(w.t.Context())
		for name, says := range map[string]string{"a": "stop", "b": "revoke it by hand: context canceled", "c": "the backend was stopped", "d": ""} {
			w.open(name, spec{ctx: ctx, renewIn: -1, renew: func(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
				<-ctx.Done()
				if says == "" {
					panic(ctx.Err())
				}
				return nil, failure(says)
			}})
		}
		w.at(0)
		cancel(errors.New("stop"))
		w.at(0)
		w.wantDiags(w.close(), "error cancelled a: Renewal cancelled",
			"warning provider b: revoke it by hand: context canceled", "error cancelled b: Renewal cancelled",
			"error provider c: the backend was stopped", "error cancelled c: Renewal cancelled",
			"error panic d: Renewal crashed", "error cancelled d: Renewal cancelled")
	})
}

func TestN6CancelsTheCallOfAnExpiredInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.t.Context())
		w.open("a", spec{ctx: ctx, renewIn: -1, expiry: time.Second / 2, renew: untilCancelled})
		w.at(700 * time.Millisecond)
		cancel()
		w.at(700 * time.Millisecond)
		w.wantDiags(w.close(), "error expired a: Lease expired")
		w.wantTime(700 * time.Millisecond)
	})
}
