package ephemeral_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

const minute, second = time.Minute, time.Second

// extends renews every 30 s for a minute, but never past the given time since the start.
func (w *world) extends(limit time.Duration) renewFunc {
	return func(context.Context, renewal.Request) (*renewal.Request, hcl.Diagnostics) {
		return &renewal.Request{RenewAt: time.Now().Add(30 * second), ExpiresAt: w.start.Add(min(time.Since(w.start)+minute, limit))}, nil
	}
}

func TestP1OnlyWhatOptsInIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.open("a", spec{expiry: minute})
		w.wantDiags(w.RegisterInstance(w.t.Context(), addr("b"), registration{Reopen: func(context.Context) (registration, hcl.Diagnostics) {
			panic("a placeholder was reopened")
		}}), "error misuse b: Cannot register ephemeral resource instance")
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Hour)
		defer cancel()
		if wave, err := w.NextWave(ctx); wave != nil || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, %v", wave, err)
		}
		w.wantDiags(w.close(), "error expired a: Lease expired")
	})
}

func TestP1NoWaveIsMissed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, nil)
		w.replaceable("b", spec{expiry: 3 * minute}, lastsForEver)
		w.at(130 * second)
		w.takeLines()
		wave := w.wantWave(130*second, "a b")
		w.wantDiags(w.release(wave))
		w.wantDiags(w.release(wave))
		w.wantCalls("2m10s close a2", "2m10s close b0") // a0 and a1 were closed as they expired

		waiting := async(func() hcl.Diagnostics {
			if _, err := w.NextWave(w.t.Context()); !errors.Is(err, ephemeral.ErrClosed) {
				t.Errorf("NextWave gave %v during Close", err)
			}
			return nil
		})
		w.wantDiags(w.close())
		_ = waiting()
	}, ephemeral.WithObserver(func(context.Context, ephemeral.Event) { panic("every event is dropped") }))
}

func TestP2When(t *testing.T) {
	for name, tc := range map[string]struct {
		spec  func(*world) spec
		at    time.Duration
		diags []string
	}{
		"no renewal":           {spec: func(*world) spec { return spec{expiry: minute} }, at: 40 * second},
		"renewal after expiry": {spec: func(*world) spec { return spec{expiry: minute, renewIn: minute} }, at: 40 * second},
		"renewal stops moving the expiry": {at: 2*minute + 10*second, spec: func(w *world) spec {
			return spec{expiry: minute, renewIn: 30 * second, renew: w.extends(150 * second)}
		}},
		"less than a third is left by then": {at: 90 * second, spec: func(w *world) spec {
			return spec{expiry: minute, renewIn: 30 * second, renew: w.extends(100 * second)}
		}},
		"no expiry, and three retries fail": {
			spec: func(*world) spec { return spec{renewIn: minute, renew: replies(failure("no"))} },
			at:   63 * second, diags: []string{"warning provider a x4: no"},
		},
		"retries fail long before the expiry": {
			spec: func(*world) spec { return spec{expiry: minute, renewIn: 10*second + 1, renew: replies(failure("no"))} },
			at:   40 * second, diags: []string{"warning provider a x30: no"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.replaceable("a", tc.spec(w), lastsForEver)
				wave := w.wantWave(tc.at, "a")
				w.wantValue("a", "a1")
				w.wantDiags(w.release(wave), tc.diags...)
				w.wantDiags(w.close())
			}, steadyRetries()...)
		})
	}
}

func TestP2ExpiredOnArrival(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: -1}, lastsForEver)
		w.wantWave(0, "a")
		w.wantValue("a", "a1")
		w.wantDiags(w.close(), "error expired a: Lease expired")
	})
}

func TestP2NotWhileRenewalWorks(t *testing.T) {
	inWorld(t, func(w *world) {
		fail := replies(failure("no"))
		w.replaceable("a", spec{expiry: minute, renewIn: 10 * second, renew: inTurn(fail, fail, fail, fail, w.extends(48*time.Hour))}, nil)
		w.at(time.Hour)
		w.wantValue("a", "a0")
		w.wantDiags(w.close(), "warning provider a x4: no")
	}, ephemeral.WithRetries(4))
}

func TestP2LostIsReplacedAtOnceUnlessCancelled(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.t.Context())
		w.replaceable("lost", spec{expiry: time.Hour, renewIn: second, renew: replies(failure("no"))}, lastsForEver)
		w.replaceable("pending", spec{ctx: ctx, renewIn: time.Hour}, nil)
		w.replaceable("expiring", spec{ctx: ctx, expiry: minute}, nil)
		cancel()
		diags := w.release(w.wantWave(second, "lost"))
		w.wantDiags(diags, "warning provider lost: no")
		if !strings.HasSuffix(diags[0].Detail, "The lease was replaced afterwards.") {
			t.Errorf("got %q", diags[0].Detail)
		}
		w.at(time.Hour)
		w.wantCalls("1s renew lost0", "1s reopen lost", "1s close lost0")
		w.wantDiags(w.close(), "error expired expiring: Lease expired", "error cancelled pending: Renewal cancelled")
	})
}

func TestP3MakeBeforeBreak(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute, renewIn: 15 * second, private: "p", renew: w.extends(minute)}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
			time.Sleep(2 * second)
			return lastsForEver(ctx, n, next)
		})
		w.at(42*second - 1)
		w.wantValue("a", "a0")
		wave := w.wantWave(42*second, "a")
		w.wantValue("a", "a1")
		w.at(2 * minute)
		w.wantValue("a", "a1")
		w.wantDiags(w.release(wave)) // the old one was closed as it expired, which is no fault
		w.wantValue("a", "a1")
		w.wantCalls("15s renew a0 p", "40s reopen a", "45s renew a0 p", "1m0s close a0 p")
		w.wantDiags(w.close())
	})
}

func TestP3DrainTimeout(t *testing.T) {
	inCappedWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute, close: takes(0, failure("no"))}, nil)
		w.at(100 * second)
		w.wantCalls("40s reopen a", "45s close a0", "1m20s reopen a", "1m25s close a1")
		w.wantDiags(w.release(w.nextWave("a")))
		diags := w.CloseInstances(w.t.Context(), block("a"))
		w.wantDiags(diags, "error provider a x2: no", "error provider a: no")
		if extra := diags[0].Extra.(*ephemeral.DiagnosticExtra); diags[0].Detail != "ephemeral.t.a: This happened 2 times." || extra.Detail != "" {
			t.Errorf("got %q and %q", diags[0].Detail, extra.Detail)
		}
		w.wantState("a", isAbsent)
		w.wantDiags(w.close())
	}, ephemeral.WithDrainTimeout(5*second))
}

func TestP4FailuresAreRetriedAndFolded(t *testing.T) {
	for summary, fail := range map[string]reopenFunc{
		"provider a x2: no":                 failsFirst(2),
		"panic a x2: Replacement crashed":   func(context.Context, int, *spec) hcl.Diagnostics { panic("hunter2") },
		"expired a x2: Invalid successor":   func(_ context.Context, _ int, next *spec) hcl.Diagnostics { next.expiry = -1; return nil },
		"panic a x2: Replacement crashed\n": func(context.Context, int, *spec) hcl.Diagnostics { runtime.Goexit(); return nil },
	} {
		inWorld(t, func(w *world) {
			w.replaceable("a", spec{expiry: minute}, func(ctx context.Context, n int, next *spec) hcl.Diagnostics {
				if n > 2 {
					return nil
				}
				return fail(ctx, n, next)
			})
			diags := w.release(w.wantWave(42*second, "a"))
			w.wantDiags(diags, "warning "+strings.TrimSpace(summary))
			if strings.Contains(diags.Error(), "hunter2") {
				t.Errorf("a panic's message is shown: %v", diags)
			}
			want := []string{"40s reopen a", "41s reopen a", "42s reopen a", "42s close a0"}
			if strings.HasPrefix(summary, "expired") {
				want = append(want, "40s close a1", "41s close a2")
			}
			w.wantCalls(want...)
			w.wantDiags(w.close())
		}, steadyRetries()...)
	}
}

func TestP4FailureNeverMadeGood(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, failsFirst(1000))
		w.at(70 * second)
		w.wantState("a", `cty.StringVal("a0") false`)
		w.wantDiags(w.close(), "error expired a: Lease expired", "error provider a x31: no")
	}, steadyRetries()...)
}

func TestP4Timeout(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: time.Hour}, func(ctx context.Context, n int, _ *spec) hcl.Diagnostics {
			if n == 1 {
				<-ctx.Done()
				return failure(context.Cause(ctx).Error())
			}
			time.Sleep(3 * minute) // a success counts, however late
			return nil
		})
		w.wantDiags(w.release(w.wantWave(44*minute+second, "a")), "warning timeout a x3: Replacement timed out")
		w.wantCalls("40m0s reopen a", "41m1s reopen a", "42m2s reopen a", "43m3s reopen a", "44m1s close a0")
		w.at(time.Hour)
		w.wantValue("a", "a1")
		w.wantCalls("45m2s close a2", "46m3s close a3")
		w.wantDiags(w.close())
	}, steadyRetries()...)
}

func TestP4SuccessorsThatDieAtOnce(t *testing.T) {
	for name, s := range map[string]spec{
		"expire":       {expiry: time.Millisecond},
		"fail renewal": {renewIn: -1, renew: replies(failure("no"))},
	} {
		inWorld(t, func(w *world) {
			w.replaceable("a", s, nil)
			w.at(10 * minute)
			calls := len(slices.DeleteFunc(w.takeLines(), func(line string) bool { return !strings.Contains(line, "reopen") }))
			// The waits grow to between 15 s and 30 s.
			if calls < 20 || calls > 46 {
				t.Errorf("successors that %s: %d in ten minutes", name, calls)
			}
			_ = w.close()
		})
	}
}

func TestP6CloseDuringAReplacement(t *testing.T) {
	polite := func(ctx context.Context, _ int, _ *spec) hcl.Diagnostics {
		<-ctx.Done()
		return failure(ctx.Err().Error())
	}
	for name, tc := range map[string]struct {
		reopen       reopenFunc
		takes        time.Duration
		calls, diags []string
	}{
		"cancelled": {reopen: polite, calls: []string{"41s close a0"}},
		"arrives":   {reopen: opensIn(5 * second), takes: 4 * second, calls: []string{"45s close b1", "45s close a0"}},
		"arrives afterwards": {
			reopen: opensIn(minute), takes: 10 * second, calls: []string{"51s close a0", "1m40s close b1"},
			diags: []string{"warning timeout b: Replacement still running at close"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.replaceable("a", spec{}, nil)
				w.replaceable("b", spec{expiry: minute, dependsOn: []string{"a"}}, tc.reopen)
				w.at(41 * second)
				// The second call must also keep a open for the successor of b.
				first := async(func() hcl.Diagnostics { return w.CloseInstances(w.t.Context(), block("b")) })
				w.wantDiags(w.close())
				w.wantTime(41*second + tc.takes)
				w.wantDiags(first(), tc.diags...)
				w.at(time.Hour)
				w.wantCalls(append(tc.calls, "40s reopen b", "41s close b0")...)
				w.wantState("b", isAbsent)
			})
		})
	}
}

func TestP6CloseClosesEveryGeneration(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, nil)
		w.replaceable("b", spec{dependsOn: []string{"a"}, close: takes(second, nil)}, nil)
		wave := w.wantWave(40*second, "a b")
		w.at(81 * second)
		w.takeLines()
		w.wantDiags(w.close())
		w.wantDiags(w.release(wave))
		w.wantCalls("1m21s close b0", "1m21s close b1", "1m21s close b2", "1m22s close a0", "1m22s close a1", "1m22s close a2")
	})
}

func TestP6ReopenMayClose(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(ctx context.Context, _ int, _ *spec) hcl.Diagnostics {
			w.wantDiags(w.Close(ctx))
			return nil
		})
		w.at(time.Hour)
		w.wantCalls("40s reopen a", "40s close a0", "40s close a1")
	})
}

func TestP6MemoryIsFlat(t *testing.T) {
	inWorld(t, func(w *world) {
		big := strings.Repeat("x", 1024)
		w.replaceable("a", spec{expiry: minute, private: big, dependsOn: []string{"b"}, close: takes(0, warning("odd"))}, nil)
		w.replaceable("b", spec{private: big, dependsOn: []string{"a", "b"}}, nil) // a cycle
		w.replaceable("c", spec{private: big, dependsOn: []string{"a"}}, nil)
		w.open("d", spec{dependsOn: []string{"c"}})
		// The first half is released, and the second left to the drain timeout.
		heapAfter := func(generations int) int {
			for i := range generations {
				if wave := w.nextWave("a c"); i < generations/2 {
					_ = w.release(wave)
				}
				w.takeLines()
			}
			return heapInUse()
		}
		before := heapAfter(40)
		// The runtime's own caches vary by some 40 KB. The smallest record that is
		// kept of a generation would add 256 KB.
		if growth := heapAfter(1000) - before; growth > 128<<10 {
			t.Errorf("1,000 generations took %d bytes", growth)
		}
		w.wantValue("c", "c1040(a1040)")
		_ = w.close()
	})
}

func TestReplacementEvents(t *testing.T) {
	var got []string
	var start time.Time
	since := func(t time.Time) any {
		if t.IsZero() {
			return "-"
		}
		return t.Sub(start)
	}
	inWorld(t, func(w *world) {
		start = w.start
		w.replaceable("a", spec{expiry: minute, renewIn: 30 * second, renew: w.extends(minute)}, failsFirst(1))
		wave := w.wantWave(41*second, "a")
		w.at(61 * second)
		_ = w.release(wave)
		_ = w.close()
	}, steadyRetries(ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) {
		got = append(got, fmt.Sprintf("%v %v %d %v %v %v %d", since(e.Time), e.Kind, e.Generation, e.Old, since(e.RenewAt), since(e.ExpiresAt), len(e.Diagnostics)))
	}))...)
	want := []string{
		"0s registered 0 false 30s 1m0s 0",
		"30s renewing 0 false - - 0",
		"30s renewed 0 false 1m0s 1m0s 0",
		"40s replacing 0 false - - 0",
		"40s replace retrying 0 false 41s - 1",
		"41s replacing 0 false - - 0",
		"41s replaced 1 false 1m11s 1m41s 0",
		"1m0s lost 0 true - - 0",
		"1m0s closing 0 true - - 0",
		"1m0s closed 0 true - - 0",
		"1m1s closing 1 false - - 0",
		"1m1s closed 1 false - - 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("events:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// A stallingClock makes the next reading wait, once stall has been set.
type stallingClock struct {
	clock.Clock
	stall atomic.Int64
}

func (c *stallingClock) Now() time.Time {
	time.Sleep(time.Duration(c.stall.Swap(0)))
	return c.Clock.Now()
}

func TestP3SlowReadFindsNoGap(t *testing.T) {
	c := &stallingClock{Clock: clock.New()}
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, lastsForEver)
		w.at(39 * second)
		// The read finds a0, which is replaced and expires before the read goes on.
		c.stall.Store(int64(30 * second))
		w.wantValue("a", "a1")
		w.wantDiags(w.close())
	}, ephemeral.WithClock(c))
}

func TestD2AReopenThatIsOvertakenOnItsWayBackIsHeardOf(t *testing.T) {
	var events []string
	c := &stallingClock{Clock: clock.New()}
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(_ context.Context, attempt int, _ *spec) hcl.Diagnostics {
			if attempt > 1 {
				return nil
			}
			time.Sleep(second) // until no other goroutine is about to read the clock
			c.stall.Store(int64(11 * second))
			return failure("no")
		})
		w.wantWave(51*second, "a")
		w.at(53 * second)
		w.wantDiags(w.close(), "warning timeout a: Replacement timed out", "warning provider a: no")
	}, steadyRetries(ephemeral.WithClock(c), heard(&events, ephemeral.EventReplacing, ephemeral.EventReplaceRetrying, ephemeral.EventReplaced))...)
	if want := []string{"40s replacing", "50s replace retrying", "51s replacing", "51s replaced"}; !slices.Equal(events, want) {
		t.Errorf("the observer heard %q, want %q", events, want)
	}
}

func TestP6ReopenIsReportedWhileItsSuccessorCloses(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replaceable("a", spec{expiry: minute}, func(_ context.Context, _ int, next *spec) hcl.Diagnostics {
			time.Sleep(2 * second)
			next.close = func(context.Context) hcl.Diagnostics { <-w.never; return nil }
			return hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: "careful"}}
		})
		w.at(41 * second)
		w.wantDiags(w.close(), "warning provider a: careful", "error timeout a: Close timed out")
		w.at(time.Hour)
	}, ephemeral.WithShutdownTimeout(5*second))
}
